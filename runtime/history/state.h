/* A stream's state as JSON: what a checkpoint holds, and each segment of the journal. */
#ifndef RUNTIME_HISTORY_STATE_H
#define RUNTIME_HISTORY_STATE_H

#include "runtime/history/change.h"

#define STATE_MALFORMED(err)                                                                       \
    FAIL(err, RIFFLE_ERR_CHECKPOINT, "a field of the saved state is missing or out of range")

/* A source's keys for one of the two points in a state. */
typedef struct moment {
    const char *cursor, *place, *weight;
} moment;

extern const moment state_now, state_origin;

/* The functions that give JSON or text give NULL when out of memory. */

/* At position 0, for the listed sources. */
json_t *state_of_settings(const catalog *catalog, const riffle_config *config);

/* Any thread may call it. */
json_t *state_render(const catalog *catalog, const stream_state *at);

riffle_status state_check_version(const json_t *state, riffle_error *err);

bool state_count(const json_t *value, uint64_t max, uint64_t *count);
bool state_count_at(const json_t *object, const char *key, uint64_t max, uint64_t *count);
bool state_read_cursor(const stream_source *source, const json_t *saved, const moment *when,
                       cursor *out);

/* Such a source keeps its cursor, for when it comes back. */
bool state_is_absent(const json_t *saved);

/* Those that are not 0, by name, from each source's `key`. */
json_t *state_weights(const json_t *state, const char *key);

/* Those that the settings alone give at the state's position, and how many entries of the schedule
 * have passed. */
json_t *state_weights_by_settings(const json_t *state, size_t *passed);

/* See identity.h. */
char *state_identity(const json_t *state, const char *name);
bool state_has_labelling(const json_t *saved, const char *labelling);

/* Finds the catalog's source that is the state's source `name`; the source count if none is. */
riffle_status state_match_source(const catalog *catalog, const json_t *state, const char *name,
                                 uint32_t *source, riffle_error *err);

#endif
