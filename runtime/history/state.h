/* The state of a run, as structs: all that decides the stream from one position on. A checkpoint
 * holds one, and so does each start and resume in the journal.
 *
 * A state knows its sources by name, so it outlives the settings that it was made under. It owns
 * all that it points at, and any thread may read it. */
#ifndef RUNTIME_HISTORY_STATE_H
#define RUNTIME_HISTORY_STATE_H

#include "base/arena.h"
#include "runtime/catalog/prefix.h"
#include "shuffle/stream.h"

#define STATE_MALFORMED(err)                                                                       \
    FAIL(err, RIFFLE_ERR_CHECKPOINT, "a field of the saved state is missing or out of range")

/* Whole weights that are not 0, sorted by name. */
typedef struct weight_table {
    size_t count;
    struct whole_weight {
        const char *name;
        uint64_t weight;
    } * items;
} weight_table;

typedef struct schedule_step {
    uint64_t at_tokens;
    weight_table weights;
} schedule_step;

/* A state holds two points of the stream. With the second, a seek can go back as far as the last
 * change without the journal. */
typedef enum state_point { AT_NOW, AT_LAST_CHANGE, STATE_POINTS } state_point;

typedef struct source_state {
    const char *name;
    source_identity identity;
    char labelling[LABELLING_SIZE];
    file_order files;
    uint64_t held_out;        /* see source_fingerprint */
    uint64_t group_documents; /* 0 without groups */
    uint64_t pad_documents_to;
    source_past past;
    uint64_t grown_tokens; /* those in its ranges, once it has grown; 0 until then */
    decimal repeat;
    bool is_absent; /* the settings no longer list it, and it keeps its cursor for its return */
    uint64_t epochs, restart, weight; /* by the settings; 0 epochs is endless */
    uint64_t weight_in_force;         /* that of AT_NOW, without the sources that have run out */
    struct source_point {
        cursor cursor;
        bool has_group;  /* whether `cursor.next` is set: only under the document packings */
        uint64_t weight; /* after the schedule, and changes at run time */
    } at[STATE_POINTS];
} source_state;

/* A `restart` acts only when its number is new, so it can stay in the settings through later
 * resumes. */
static inline bool source_state_restarts(const source_state *saved, uint64_t restart) {
    return restart != 0 && restart != saved->restart;
}

/* Zeroed is empty. */
typedef struct run_state {
    struct run_point {
        uint64_t position, phase;
    } at[STATE_POINTS];
    uint64_t tokens; /* given or skipped by AT_NOW */
    bool stops_when_exhausted;
    size_t schedule_count, skip_count;
    schedule_step *schedule;
    span *skips;
    /* The listed sources come first, and then the absent ones. Each part is sorted by name. */
    size_t listed, source_count;
    source_state *sources;
    /* Only in a checkpoint: the ids of the journal's line in force and of the last line that
     * changed the stream, and the hash of the control file that was applied last. 0 is none. */
    uint64_t line_id, change_id, control;
    arena memory;
} run_state;

void state_clear(run_state *self);

/* These three fill a zeroed state. Clear it even after a failure. */

/* At position 0. */
riffle_status state_of_settings(const catalog *catalog, const schedule_list *schedule,
                                run_state *out, riffle_error *err);

/* With room for `more_sources`. */
riffle_status state_copy(const run_state *self, size_t more_sources, run_state *out,
                         riffle_error *err);

/* Where a stream stands, given the state with which its segment began. */
riffle_status state_of_stream(const catalog *catalog, const run_state *segment,
                              const stream_state *at, run_state *out, riffle_error *err);

/* Listed or absent; NULL if there is none. */
source_state *state_find(const run_state *self, const char *name);

/* Puts `sources` in their order, and counts the listed ones. */
void state_sort_sources(run_state *self);

/* Makes a source point at copies of its name and its arrays. */
riffle_status source_state_copy_into(source_state *self, arena *memory, riffle_error *err);

/* `today` gives the settings that a state does not hold. */
riffle_status source_state_plan(const source_state *self, const stream_source *today, arena *memory,
                                source_plan *out, riffle_error *err);

/* The same without the catalog. Such a plan serves for counting, and not for reading. */
riffle_status source_state_plan_alone(const source_state *self, arena *memory, source_plan *out,
                                      riffle_error *err);

/* What the source has given by AT_NOW. It need not be in the catalog. */
riffle_status source_state_totals(const source_state *self, source_totals *out, riffle_error *err);

/* Adds to `wanted` what must be read before the next two can tell that a source has only grown. A
 * replay `keeps_lists`: its catalog has a source for each `exclude` list, and only the one with the
 * state's list is compared. */
riffle_status state_want_prefixes(const catalog *catalog, const run_state *self, bool keeps_lists,
                                  prefix_list *wanted, riffle_error *err);

/* What the catalog's source `s` has of the tokens that `source` had: their fingerprint and their
 * span. NULL if it has other tokens, or settings that give another order. */
const source_fingerprint *state_find_content(const catalog *catalog, uint32_t s,
                                             const source_state *source);

/* The catalog's source that has the name, content and labelling of `source`; or the source count.
 */
uint32_t state_match_source(const catalog *catalog, const source_state *source);

/* Gives the listed sources the `weight` of their settings. Without one, that follows the tokens in
 * their ranges, which are `tokens`, or the catalog's if that is NULL. */
riffle_status state_weigh_sources(const catalog *catalog, run_state *self, const uint64_t *tokens,
                                  riffle_error *err);

/* How many entries of the schedule have passed at the state's position. */
size_t state_schedule_passed(const run_state *self);

/* The weight that the settings alone give a source there. `source` may be NULL. */
uint64_t state_weight_by_settings(const run_state *self, size_t passed, const source_state *source);

riffle_status weight_table_of_list(const weight_list *weights, arena *memory, weight_table *out,
                                   riffle_error *err);

#endif
