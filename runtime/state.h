/* A stream's state as the JSON that a checkpoint holds, and whether saved JSON fits today's
 * settings and data. */
#ifndef RUNTIME_STATE_H
#define RUNTIME_STATE_H

#include "runtime/catalog.h"

/* What a loader carries on from the checkpoint that it restored. */
typedef struct state_history {
    stream_state origin;    /* at the last change of the mixture; see stream_origin */
    json_t *absent_sources; /* the saved entries of sources that are not listed now, or NULL */
} state_history;

/* At position 0, with no past. */
riffle_status state_history_init(state_history *self, const catalog *catalog, riffle_error *err);
void state_history_clear(state_history *self);

/* NULL when out of memory. Any thread may call it while `history` does not change. */
json_t *state_render(const catalog *catalog, const state_history *history, const stream_state *now);

/* Fills in `now` and a fresh `history`, or says by name what does not fit. A change of weights,
 * epochs or the set of sources fits, and gets a notice. */
riffle_status state_parse(const catalog *catalog, json_t *saved, const notifier *notices,
                          state_history *history, stream_state *now, riffle_error *err);

#endif
