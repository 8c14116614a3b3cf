/* The rules by which one source goes on at a resume: with a new length, with more files, or from
 * its start. resume.c applies them. They are pure functions, which keep nothing. */
#ifndef RUNTIME_HISTORY_RESUME_SOURCE_H
#define RUNTIME_HISTORY_RESUME_SOURCE_H

#include "runtime/history/state.h"

/* What both values of `carry_over` would cost a source that has that choice. */
typedef struct carry_over_choice {
    uint32_t source;
    carry_over_costs costs;
} carry_over_choice;

typedef ARRAY_OF(carry_over_choice) choice_list;

typedef struct source_resume {
    const catalog *catalog;
    uint32_t number; /* in the catalog */
    const source_state *saved;
    source_state *own; /* begins as the state of today's settings */
    arena *memory;     /* for `own` */
    string_list *notices;
    choice_list *choices;

    /* What resume_source_continue found. */
    uint64_t saved_tokens; /* in its ranges, at the save */
    bool has_grown;
} source_resume;

/* Gives `own` the saved cursor and past, and adds the changes that today's settings and files
 * bring. A refusal names the source. */
riffle_status resume_source_continue(source_resume *self, riffle_error *err);

/* Keeps only the counts of what the source has given. */
riffle_status resume_source_restart(source_resume *self, riffle_error *err);

#endif
