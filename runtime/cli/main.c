/* The `riffle` command: finds the subcommand, runs it on every rank, and prints rank 0's report.
 *
 * All of the command runs on the main thread. It drives a loader through the public API alone, as a
 * trainer does; only bench/ looks inside one. `pack`, `verify` and `inspect` have no loader, and
 * read their files through io/. */
#include "io/read/descriptors.h"
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"
#include "runtime/cli/version.h"
#include "runtime/settings/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const command *const commands[] = {&pack_command,       &run_command,    &status_command,
                                   &plan_command,       &show_command,   &locate_command,
                                   &inspect_command,    &verify_command, &bench_command,
                                   &completion_command, &manual_command, NULL};

const char riffle_summary[] =
    "Riffle streams globally shuffled token batches to the ranks of a training job.";

const char riffle_examples[] = "Examples:\n"
                               "  riffle pack web.h5 web.bin --dtype uint16\n"
                               "  riffle inspect web.h5\n"
                               "  mpirun -n 4 riffle run train.yaml --samples 1e6 --ckpt ckpt\n";

static void print_overview(void) {
    printf("%s\n\nUsage: riffle COMMAND ...    alone, or under mpirun or srun\n"
           "       riffle --version [--json]\n\n",
           riffle_summary);
    for (size_t i = 0; commands[i]; i++)
        printf("  %-11s %s\n", commands[i]->syntax.name, commands[i]->summary);
    printf("\n%s\n`riffle COMMAND --help` has the flags. Exit status: 0 done, 1 failed, 2 bad "
           "usage or "
           "settings.\n",
           riffle_examples);
}

static void print_keys(const char *title, const option *table) {
    printf("\n%s:\n", title);
    for (; table->name; table++) {
        printf("  %-14s %s", table->name, table->help);
        if (table->initial)
            printf(" (default: %s)", table->initial);
        putchar('\n');
    }
}

static void print_help(const command *chosen) {
    printf("Usage: riffle %s %s [FLAGS]\n\n%s\nFlags:\n", chosen->syntax.name,
           chosen->syntax.operands, chosen->details);
    arguments_print_flags(&chosen->syntax);
    if (chosen->takes_settings) {
        print_keys("Settings", job_options);
        print_keys("Settings of a source (--set sources.NAME.KEY=VALUE)", source_options);
        print_keys("Settings of the layout (--set layout.KEY=VALUE)", layout_options);
    }
}

static riffle_status find_command(const char *name, const command **found, riffle_error *err) {
    nearest best = {.typed = name};
    for (size_t i = 0; commands[i]; i++) {
        *found = commands[i];
        if (strcmp((*found)->syntax.name, name) == 0)
            return RIFFLE_OK;
        nearest_offer(&best, (*found)->syntax.name);
    }
    if (best.word)
        return FAIL(err, RIFFLE_ERR_USAGE, "unknown command `%.80s`; did you mean `%s`?", name,
                    best.word);
    return FAIL(err, RIFFLE_ERR_USAGE, "unknown command `%.80s`; see `riffle --help`", name);
}

static riffle_status perform(job *job, const command *chosen, const arguments *given,
                             riffle_error *err) {
    if (given->help) {
        if (job->rank == 0)
            print_help(chosen);
        return RIFFLE_OK;
    }
    json_t *report = NULL;
    riffle_status status = chosen->run(job, given, &report, err);
    if (status == RIFFLE_OK && job->rank == 0) {
        if (!report)
            status = FAIL_MEMORY(err);
        else if (given->json)
            report_print_json("", report);
        else
            chosen->print(report);
        if (report && chosen->judge && fflush(stdout) == 0)
            status = chosen->judge(report, err);
    }
    json_decref(report);
    return status;
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static riffle_status dispatch(job *job, int argc, char **argv, riffle_error *err) {
    if (argc == 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "name a command; see `riffle --help`");
    if (is_help(argv[0])) {
        if (job->rank == 0)
            print_overview();
        return RIFFLE_OK;
    }
    if (strcmp(argv[0], "--version") == 0) {
        const bool as_json = argc == 2 && strcmp(argv[1], "--json") == 0;
        if (argc > 1 && !as_json)
            return FAIL(err, RIFFLE_ERR_USAGE, "usage: riffle --version [--json]");
        return job->rank == 0 ? version_print(as_json, err) : RIFFLE_OK;
    }
    const command *chosen;
    TRY(find_command(argv[0], &chosen, err));
    arguments given;
    riffle_status status =
        comm_agree(job->comm, arguments_parse(&given, &chosen->syntax, argc, argv, err), err);
    if (status == RIFFLE_OK)
        status = perform(job, chosen, &given, err);
    arguments_clear(&given);
    return status;
}

int main(int argc, char **argv) {
    /* `fanout: nccl` needs this. Only a program can set it safely: before it has other threads. */
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", false);
    descriptors_raise_limit();
    job job;
    riffle_error err;
    const command *chosen;
    const bool runs_alone =
        argc > 1 && find_command(argv[1], &chosen, &err) == RIFFLE_OK && chosen->runs_alone;
    riffle_status status = runs_alone ? job_start_alone(&job, &err) : job_start(&job, &err);
    if (status == RIFFLE_OK)
        status = dispatch(&job, argc - 1, argv + 1, &err);
    if (status == RIFFLE_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL_ERRNO(&err, "cannot write the result");
    return job_end(&job, status, &err);
}
