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
    /* On every rank. Rank 0's *report is what --json prints. */
    riffle_status (*run)(job *job, const arguments *given, json_t **report, riffle_error *err);
    void (*print)(const json_t *report);
    /* Optional, on rank 0. Fails if the report that has been printed calls for that. */
    riffle_status (*judge)(const json_t *report, riffle_error *err);
} command;

extern const command pack_command, run_command, plan_command, show_command, locate_command,
    inspect_command, verify_command, bench_command;

#endif
