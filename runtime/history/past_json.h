/* The JSON of what a source's order depends on, beside its identity: its ranges, its repeats, the
 * size of its groups and its changes in mid-epoch. A source that has none of these adds no key, so
 * its state stays as earlier releases wrote it. It keeps nothing, so any thread may call it. */
#ifndef RUNTIME_HISTORY_PAST_JSON_H
#define RUNTIME_HISTORY_PAST_JSON_H

#include "runtime/history/state.h"

/* Adds the keys to a source's `content`. False when out of memory. */
bool past_encode(const source_state *source, json_t *content);

/* How many keys of `content` are these. */
size_t past_count_keys(const json_t *content);

/* For a source that has its identity already. */
riffle_status past_decode(const json_t *content, arena *memory, source_state *out,
                          riffle_error *err);

#endif
