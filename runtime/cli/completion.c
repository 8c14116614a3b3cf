/* `riffle completion`: prints a script that completes the command in bash or zsh, from the tables
 * that also drive parsing and --help. The script holds all that it offers, so pressing Tab starts
 * no program, which would load MPI from a shared file system. */
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"
#include "runtime/settings/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHELL_BASH, SHELL_ZSH };
static const char *const shells[] = {"bash", "zsh", NULL};

typedef enum value_kind {
    VALUE_OTHER,
    VALUE_FILE,
    VALUE_FOLDER,
    VALUE_CHOICE,
    VALUE_SETTING
} value_kind;

/* What may be typed for a flag's value, or as an operand. */
typedef struct value {
    value_kind kind;
    const char *const *choices;
} value;

static value value_of_flag(const flag *of) {
    const char *name = of->value_name;
    if (of->choices)
        return (value){VALUE_CHOICE, of->choices};
    if (strcmp(name, "FILE") == 0 || strcmp(name, "PATH") == 0 || strcmp(name, "PREFIX") == 0)
        return (value){VALUE_FILE, NULL};
    if (strcmp(name, "DIR") == 0)
        return (value){VALUE_FOLDER, NULL};
    return (value){strcmp(name, "KEY=VALUE") == 0 ? VALUE_SETTING : VALUE_OTHER, NULL};
}

static value value_of_operands(const syntax *of) {
    if (strcmp(of->operands, "SHELL") == 0)
        return (value){VALUE_CHOICE, shells};
    return (value){strcmp(of->operands, "DIR") == 0 ? VALUE_FOLDER : VALUE_FILE, NULL};
}

static void put_choices(FILE *script, const char *const *choices) {
    for (size_t i = 0; choices[i]; i++)
        fprintf(script, "%s%s", i ? " " : "", choices[i]);
}

static void put_keys(FILE *script, const option *table) {
    for (size_t i = 0; table[i].name; i++)
        fprintf(script, "%s%s=", i ? " " : "", table[i].name);
}

/* For each key that has choices: `opening`, a pattern for "KEY=", `middle`, them, and `closing`. */
static void put_key_choices(FILE *script, const char *opening, const char *middle,
                            const char *closing) {
    static const char *const booleans[] = {"true", "false", NULL};
    const option *const tables[] = {job_options, source_options, layout_options};
    const char *const prefixes[] = {"", "sources.*.", "layout."};
    for (int t = 0; t < 3; t++)
        for (const option *key = tables[t]; key->name; key++) {
            if (!key->choices && key->kind != OPTION_FLAG)
                continue;
            fprintf(script, "%s%s%s=%s", opening, prefixes[t], key->name, middle);
            put_choices(script, key->choices ? key->choices : booleans);
            fputs(closing, script);
        }
}

/* Bash ---------------------------------------------------------------------------------------- */

static void put_bash_value(FILE *script, value offered) {
    static const char *const offers[] = {[VALUE_OTHER] = "''",
                                         [VALUE_FILE] = ":files",
                                         [VALUE_FOLDER] = ":folders",
                                         [VALUE_SETTING] = ":setting"};
    if (offered.kind == VALUE_CHOICE) {
        fputs("offer='", script);
        put_choices(script, offered.choices);
        fputc('\'', script);
    } else {
        fprintf(script, "offer=%s", offers[offered.kind]);
    }
}

static void put_bash_settings(FILE *script) {
    fputs("_riffle_setting() {\n    case $typed in\n", script);
    put_key_choices(script, "    ", "*) offer='", "' ;;\n");
    fputs("    *=*) offer=:files ;;\n    sources.*.*) prefix=${typed%.*}. offer='", script);
    put_keys(script, source_options);
    fputs("' ;;\n    layout.*) prefix=layout. offer='", script);
    put_keys(script, layout_options);
    fputs("' ;;\n    *) offer='", script);
    put_keys(script, job_options);
    fputs("' ;;\n    esac\n"
          "    [[ $typed == *=* ]] || compopt -o nospace\n"
          "    typed=${typed#\"$prefix\"}\n"
          "    typed=${typed##*=}\n}\n\n",
          script);
}

static void put_bash_commands(FILE *script) {
    fputs("    case ${words[1]} in\n", script);
    for (size_t i = 0; commands[i]; i++) {
        const syntax *syntax = &commands[i]->syntax;
        fprintf(script, "    %s) flags='", syntax->name);
        for (const flag *each = NULL; (each = arguments_next_flag(syntax, each));)
            fprintf(script, " --%s", each->name);
        fputs("' ", script);
        put_bash_value(script, value_of_operands(syntax));
        fputs(" ;;\n", script);
    }
    fputs("    esac\n    [[ $typed != -* ]] || offer=$flags\n"
          "    ((${#words[@]} > 2)) || offer='--help --version",
          script);
    for (size_t i = 0; commands[i]; i++)
        fprintf(script, " %s", commands[i]->syntax.name);
    fputs("'\n", script);
}

static void put_bash(FILE *script) {
    fputs("# shellcheck shell=bash\n# Made by `riffle completion bash`.\n", script);
    put_bash_settings(script);
    fputs("_riffle() {\n"
          "    local words typed flag flags='' offer='' prefix=''\n"
          "    # COMP_WORDS is cut at each =, so the line is split here. The dot keeps an empty "
          "word.\n"
          "    IFS=$' \\t' read -ra words <<<\"${COMP_LINE:0:COMP_POINT}.\"\n"
          "    typed=${words[-1]%.} flag=${words[-2]}\n"
          "    [[ $typed != --*=* ]] || flag=${typed%%=*} typed=${typed#*=}\n",
          script);
    put_bash_commands(script);
    fputs("    case $flag in\n", script);
    for (const flag *each = NULL; (each = arguments_next_flag(NULL, each));) {
        if (each->kind == FLAG_SWITCH)
            continue;
        fprintf(script, "    --%s) ", each->name);
        put_bash_value(script, value_of_flag(each));
        fputs(" ;;\n", script);
    }
    fputs("    esac\n"
          "    [[ $offer != :setting ]] || _riffle_setting\n"
          "    COMPREPLY=()\n"
          "    case $offer in\n"
          "    :files) compopt -o default ;;\n"
          "    :folders) compopt -o dirnames ;;\n"
          "    *) mapfile -t COMPREPLY < <(compgen -P \"$prefix\" -W \"$offer\" -- \"$typed\") ;;\n"
          "    esac\n}\n\ncomplete -F _riffle riffle\n",
          script);
}

/* Zsh ----------------------------------------------------------------------------------------- */

/* Within single quotes, as a description for _arguments or _describe. */
static void put_zsh_text(FILE *script, const char *text) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", script);
        else
            fprintf(script, "%s%c", strchr("[]:\\$`", *text) ? "\\" : "", *text);
    }
}

static void put_zsh_value(FILE *script, const char *name, value offered) {
    static const char *const actions[] = {[VALUE_OTHER] = " ",
                                          [VALUE_FILE] = "_files",
                                          [VALUE_FOLDER] = "_files -/",
                                          [VALUE_SETTING] = "_riffle_setting"};
    fputc(':', script);
    put_zsh_text(script, name);
    if (offered.kind == VALUE_CHOICE) {
        fputs(":(", script);
        put_choices(script, offered.choices);
        fputc(')', script);
    } else {
        fprintf(script, ":%s", actions[offered.kind]);
    }
}

static void put_zsh_settings(FILE *script) {
    fputs("_riffle_setting() {\n    if", script);
    put_key_choices(script, " compset -P '", "'; then compadd ", "\n    elif");
    fputs(" compset -P '*='; then _files\n    elif compset -P 'sources.*.'; then compadd -S '' ",
          script);
    put_keys(script, source_options);
    fputs("\n    elif compset -P layout.; then compadd -S '' ", script);
    put_keys(script, layout_options);
    fputs("\n    else compadd -S '' ", script);
    put_keys(script, job_options);
    fputs("\n    fi\n}\n\n", script);
}

static void put_zsh_command(FILE *script, const syntax *syntax) {
    fprintf(script, "    %s) _arguments \\\n", syntax->name);
    for (const flag *each = NULL; (each = arguments_next_flag(syntax, each));) {
        fprintf(script, "        '%s--%s%s[", each->kind == FLAG_LIST ? "*" : "", each->name,
                each->kind == FLAG_SWITCH ? "" : "=");
        put_zsh_text(script, each->help);
        fputc(']', script);
        if (each->kind != FLAG_SWITCH)
            put_zsh_value(script, each->value_name, value_of_flag(each));
        fputs("' \\\n", script);
    }
    fputs(syntax->operands_max > 1 ? "        '*" : "        '1", script);
    put_zsh_value(script, syntax->operands, value_of_operands(syntax));
    fputs("' ;;\n", script);
}

static void put_zsh(FILE *script) {
    fputs("#compdef riffle\n# Made by `riffle completion zsh`.\n", script);
    put_zsh_settings(script);
    fputs("_riffle() {\n    local -a subcommands=(\n", script);
    for (size_t i = 0; commands[i]; i++) {
        fprintf(script, "        '%s:", commands[i]->syntax.name);
        put_zsh_text(script, commands[i]->summary);
        fputs("'\n", script);
    }
    fputs("    )\n"
          "    if ((CURRENT == 2)); then\n"
          "        if [[ $PREFIX == -* ]]; then compadd -- --help --version\n"
          "        else _describe command subcommands\n"
          "        fi\n"
          "        return\n"
          "    fi\n"
          "    shift words\n"
          "    ((CURRENT--))\n"
          "    case $words[1] in\n",
          script);
    for (size_t i = 0; commands[i]; i++)
        put_zsh_command(script, &commands[i]->syntax);
    fputs(
        "    esac\n}\n\n# It is either loaded from fpath, to complete at once, or sourced.\n"
        "if [[ $funcstack[1] == _riffle ]]; then _riffle \"$@\"; else compdef _riffle riffle; fi\n",
        script);
}

/* The command --------------------------------------------------------------------------------- */

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    (void)job;
    int shell;
    if (value_choice(given->operands[0], shells, &shell, err) != RIFFLE_OK) {
        error_prepend(err, "SHELL: ");
        return err->status;
    }
    char *text = NULL;
    size_t length;
    FILE *script = open_memstream(&text, &length);
    if (!script)
        return FAIL_MEMORY(err);
    (shell == SHELL_BASH ? put_bash : put_zsh)(script);
    const bool has_failed = ferror(script);
    if (fclose(script) == 0 && !has_failed)
        *report = json_pack("{ss}", "script", text);
    free(text);
    return RIFFLE_OK;
}

static void print(const json_t *report) {
    fputs(report_string(report, "script"), stdout);
}

static const char *const flags[] = {NULL};

const command completion_command = {
    .syntax = {"completion", "SHELL", 1, 1, flags},
    .summary = "print the script that completes this command in bash or zsh",
    .details = "Prints a script with which Tab completes commands, flags, their values, and the\n"
               "keys of --set. SHELL is bash or zsh. In zsh, run compinit first.\n\n"
               "Examples:\n"
               "  source <(riffle completion bash)\n"
               "  riffle completion zsh > ~/.zfunc/_riffle\n",
    .runs_alone = true,
    .run = run,
    .print = print};
