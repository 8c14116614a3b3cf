/* Turns states and the journal's events into JSON and back. Only this and past_json.c name a
 * key, and docs/checkpoints.md lists them all. It keeps nothing, so any thread may call it.
 *
 * Decoding checks that each field is there and in range. Whether the sources fit today's is for
 * resume.h and change.h to say. */
#ifndef RUNTIME_HISTORY_STATE_JSON_H
#define RUNTIME_HISTORY_STATE_JSON_H

#include "runtime/history/event.h"

/* By event_kind. */
extern const char *const event_names[];

/* The `state` of a checkpoint; NULL when out of memory. */
json_t *state_encode(const run_state *self);

/* Fills a zeroed state. Clear it even after a failure. */
riffle_status state_decode(const json_t *all, run_state *out, riffle_error *err);

/* Sets `links.id`, which is a hash of the event's encoding and of its parent. */
riffle_status event_assign_id(event *self, riffle_error *err);

/* The event's line, with its line break; the caller frees it. `settings` goes into a line that has
 * a state, and is from config_export_sources. */
riffle_status event_encode(const event *self, uint64_t generation, json_t *settings, char **line,
                           riffle_error *err);

/* Fills a zeroed event. Clear it even after a failure. */
riffle_status event_decode(const char *line, size_t bytes, event *out, riffle_error *err);

/* Settings that open just `source` as it was when `line`, which has a state, was written. */
riffle_status event_decode_settings(const char *line, size_t bytes, const source_state *source,
                                    riffle_config **out, riffle_error *err);

/* Whether a journal's text has a resume that changed the stream. It decodes nothing, so it is fast.
 */
bool events_have_changing_resume(const char *text);

#endif
