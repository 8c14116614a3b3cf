/* What main.c needs from a subcommand. Each defines one constant of this type, in the file or
 * folder of its name. It returns its result as JSON, which main.c owns, and prints as it is or
 * through `print`. */
#ifndef RUNTIME_CLI_COMMAND_H
#define RUNTIME_CLI_COMMAND_H

#include "runtime/cli/arguments.h"
#include "runtime/cli/job.h"

#include <jansson.h>

typedef struct command {
    syntax syntax;
    const char *summary, *details; /* a line, and the rest of its help with examples */
    bool takes_settings;
    bool runs_alone; /* it never starts MPI, since a build runs it, perhaps in a job step */
    /* On every rank. Rank 0's *report is what --json prints. */
    riffle_status (*run)(job *job, const arguments *given, json_t **report, riffle_error *err);
    void (*print)(const json_t *report);
    /* Optional, on rank 0. Fails if the report that has been printed calls for that. */
    riffle_status (*judge)(const json_t *report, riffle_error *err);
} command;

extern const command pack_command, run_command, plan_command, show_command, locate_command,
    status_command, inspect_command, verify_command, bench_command;
extern const command completion_command, manual_command;

/* All of them, in the order of the help, and then NULL. */
extern const command *const commands[];

/* What Riffle is, in a sentence; and the examples that follow the list of subcommands. */
extern const char riffle_summary[], riffle_examples[];

#endif
