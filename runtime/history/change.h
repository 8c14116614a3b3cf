/* Turns an event, which names its sources, into a change of the timeline, which numbers them as
 * the catalog does. An entry holds both, and owns their memory.
 *
 * The trainer's thread makes entries. After that only `change.next` and `is_reachable` are written,
 * so the saver's thread may read the rest. */
#ifndef RUNTIME_HISTORY_CHANGE_H
#define RUNTIME_HISTORY_CHANGE_H

#include "runtime/history/event.h"

enum { SKIPS_WAITING_MAX = 1024 };

typedef struct entry {
    change change;
    event event;
    struct entry *segment;      /* whose event has the state that this one goes on from */
    size_t since_segment;       /* changes */
    const char *missing_source; /* of a segment that lacks sources: the name of one */
    bool is_reachable;          /* scratch for history_collect */
} entry;

static inline entry *entry_of(const change *change) {
    return (entry *)change;
}

/* Takes over what `given` owns, even on failure. `previous` is NULL for the first of a history. */
riffle_status entry_create(const catalog *catalog, event *given, const entry *previous, entry **out,
                           riffle_error *err);

/* For a segment at the head of a timeline. Its state also holds the point of the last change, and
 * this gives an entry that begins there and leads to `segment`, so that a seek can go back so far.
 * *out stays NULL if the two points are the same. */
riffle_status entry_create_at_last_change(entry *segment, entry **out, riffle_error *err);

/* Accepts NULL. The other entries of its segment share its memory, so they must go too. */
void entry_destroy(entry *self);

/* Where a stream stands, with the ids of the journal's lines. Clear `out` even after a failure. */
riffle_status entry_state_at(const catalog *catalog, const stream_state *at, run_state *out,
                             riffle_error *err);

#endif
