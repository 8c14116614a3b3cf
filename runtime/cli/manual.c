/* `riffle manual`: writes the man pages, from the tables that also drive parsing and --help. So a
 * new subcommand, flag or setting is in them with no further step. */
#include "base/arithmetic.h"
#include "base/files.h"
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"
#include "runtime/settings/options.h"

#include <stdio.h>
#include <string.h>

#define EXAMPLES_TITLE "Examples:\n"

/* Roff would take these for commands, or set them in a form that a shell does not understand. */
static const char *escape_of(char c) {
    static const char *const escapes[] = {['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
                                          ['"'] = "\\(dq", ['^'] = "\\(ha", ['~'] = "\\(ti"};
    const unsigned char code = (unsigned char)c;
    return code < LENGTH_OF(escapes) ? escapes[code] : NULL;
}

/* Writes text so that it stays text. What stands between backquotes is bold, and an empty line
 * begins a paragraph. */
static void put_part(FILE *page, const char *text, size_t length) {
    bool is_bold = false;
    for (size_t i = 0; i < length; i++) {
        const bool begins_line = i == 0 || text[i - 1] == '\n';
        if (begins_line && text[i] == '.')
            fputs("\\&", page);
        if (begins_line && text[i] == '\n' && i > 0) {
            fputs(".PP\n", page);
        } else if (text[i] == '`') {
            is_bold = !is_bold;
            fputs(is_bold ? "\\fB" : "\\fR", page);
        } else if (escape_of(text[i])) {
            fputs(escape_of(text[i]), page);
        } else {
            fputc(text[i], page);
        }
    }
}

static void put(FILE *page, const char *before, const char *text, const char *after) {
    fputs(before, page);
    put_part(page, text, strlen(text));
    fputs(after, page);
}

/* It has no date, so that a build gives the same bytes on any day. */
static void put_head(FILE *page, const char *name, int section, const char *summary) {
    fprintf(page, ".TH %s %d \"\" \"Riffle %s\" \"Riffle Manual\"\n.nh\n.ad l\n", name, section,
            riffle_version());
    put(page, ".SH NAME\n", name, " \\- ");
    put(page, "", summary, "\n");
}

static void put_examples(FILE *page, const char *titled) {
    fputs(".SH EXAMPLES\n.EX\n", page);
    for (const char *line = titled + strlen(EXAMPLES_TITLE); *line;) {
        line += strspn(line, " ");
        const size_t length = strcspn(line, "\n");
        put_part(page, line, length);
        fputc('\n', page);
        line += length + strspn(line + length, "\n");
    }
    fputs(".EE\n", page);
}

static void put_overview(FILE *page, const command *unused) {
    (void)unused;
    put_head(page, "riffle", 1, "prepare, check and stream token files for training");
    fputs(".SH SYNOPSIS\n\\fBriffle\\fR \\fICOMMAND\\fR ...\n.br\n"
          "\\fBriffle \\-\\-version\\fR [\\fB\\-\\-json\\fR]\n",
          page);
    put(page, ".SH DESCRIPTION\n", riffle_summary, "\n");
    put(page, "",
        "The command runs alone, or under `mpirun` or `srun`.\n"
        "`--version` names the MPI, HDF5, CUDA and vector kernels in use.\n",
        ".SH COMMANDS\n");
    for (size_t i = 0; commands[i]; i++) {
        put(page, ".TP\n\\fBriffle\\-", commands[i]->syntax.name, "\\fR(1)\n");
        put(page, "", commands[i]->summary, "\n");
    }
    fprintf(page,
            ".SH EXIT STATUS\n.TP\n0\ndone\n.TP\n1\nfailed\n.TP\n%d\nbad usage or settings\n"
            ".TP\n%d\nstopped on a signal, with everything saved\n",
            EXIT_BAD_USAGE, EXIT_REQUEUE);
    put_examples(page, riffle_examples);
    fputs(".SH SEE ALSO\n\\fBriffle\\-settings\\fR(5)\n", page);
}

static void put_command(FILE *page, const command *chosen) {
    const syntax *syntax = &chosen->syntax;
    char name[64];
    snprintf(name, sizeof name, "riffle-%s", syntax->name);
    put_head(page, name, 1, chosen->summary);
    put(page, ".SH SYNOPSIS\n\\fBriffle ", syntax->name, "\\fR ");
    put(page, "\\fI", syntax->operands, "\\fR [\\fIFLAGS\\fR]\n.SH DESCRIPTION\n");
    const char *examples = strstr(chosen->details, "\n" EXAMPLES_TITLE);
    put_part(page, chosen->details,
             examples ? (size_t)(examples - chosen->details) : strlen(chosen->details));
    fputs(".SH FLAGS\n", page);
    for (const flag *each = NULL; (each = arguments_next_flag(syntax, each));) {
        put(page, ".TP\n\\fB\\-\\-", each->name, "\\fR");
        if (*each->value_name)
            put(page, " \\fI", each->value_name, "\\fR");
        put(page, "\n", each->help, "\n");
    }
    if (examples)
        put_examples(page, examples + 1);
    fputs(".SH SEE ALSO\n\\fBriffle\\fR(1), \\fBriffle\\-settings\\fR(5)\n", page);
}

static void put_keys(FILE *page, const char *title, const option *table) {
    fprintf(page, ".SH %s\n", title);
    for (; table->name; table++) {
        put(page, ".TP\n\\fB", table->name, "\\fR\n");
        put(page, "", table->help, "");
        if (table->initial)
            put(page, " (default: ", table->initial, ")");
        fputc('\n', page);
    }
}

static void put_settings(FILE *page, const command *unused) {
    (void)unused;
    put_head(page, "riffle-settings", 5, "the keys of Riffle's settings file");
    put(page, ".SH DESCRIPTION\n",
        "The settings are a YAML or JSON file, whose relative paths start at its folder.\n"
        "`--set KEY=VALUE` overrides a key of the job, `--set sources.NAME.KEY=VALUE` one of a\n"
        "source, and `--set layout.KEY=VALUE` one of the layout.",
        "\n");
    put_keys(page, "KEYS OF THE JOB", job_options);
    put_keys(page, "KEYS OF A SOURCE", source_options);
    put_keys(page, "KEYS OF THE LAYOUT", layout_options);
    fputs(".SH SEE ALSO\n\\fBriffle\\fR(1)\n", page);
}

typedef struct page_plan {
    int section;
    const char *suffix; /* of its name, after "riffle-"; NULL for riffle(1) */
    void (*put)(FILE *page, const command *chosen);
    const command *chosen;
} page_plan;

static riffle_status write_page(const char *top, page_plan plan, json_t *written,
                                riffle_error *err) {
    char folder[PATH_MAX], path[PATH_MAX];
    TRY(path_format(folder, err, "%s/man%d", top, plan.section));
    TRY(folder_make(folder, err));
    TRY(path_format(path, err, "%s/riffle%s%s.%d", folder, plan.suffix ? "-" : "",
                    plan.suffix ? plan.suffix : "", plan.section));
    FILE *page = fopen(path, "w");
    if (!page)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    plan.put(page, plan.chosen);
    const bool has_failed = ferror(page);
    if (fclose(page) != 0 || has_failed)
        return FAIL_ERRNO(err, "%s: cannot write", path);
    return json_array_append_new(written, report_text(path)) == 0 ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    (void)job;
    const char *top = given->operands[0];
    if (!*top)
        return FAIL(err, RIFFLE_ERR_USAGE, "the folder's name is empty");
    *report = json_pack("{s[]}", "pages");
    json_t *written = json_object_get(*report, "pages");
    TRY(write_page(top, (page_plan){1, NULL, put_overview, NULL}, written, err));
    for (const command *const *each = commands; *each; each++)
        TRY(write_page(top, (page_plan){1, (*each)->syntax.name, put_command, *each}, written,
                       err));
    return write_page(top, (page_plan){5, "settings", put_settings, NULL}, written, err);
}

static void print(const json_t *report) {
    printf("Wrote %zu man pages.\n", json_array_size(json_object_get(report, "pages")));
}

static const char *const flags[] = {NULL};

const command manual_command = {
    .syntax = {"manual", "DIR", 1, 1, flags},
    .summary = "write the man pages into a folder",
    .details = "Writes a man page for each command, and one for the settings, into DIR/man1 and\n"
               "DIR/man5. It replaces pages of the same names. Installing Riffle does this too.\n\n"
               "Examples:\n"
               "  riffle manual ~/.local/share/man\n",
    .runs_alone = true,
    .run = run,
    .print = print};
