/* One line of the journal, as a struct. A call such as riffle_set_weights makes one, and so does
 * reading the journal, so a live run and its replay take the same path from here on. An event is
 * plain data that owns what it points at, and any thread may read it. */
#ifndef RUNTIME_HISTORY_EVENT_H
#define RUNTIME_HISTORY_EVENT_H

#include "ckpt/journal.h"
#include "runtime/history/state.h"

/* The first three begin a segment, and hold a whole state. */
typedef enum event_kind {
    EVENT_START,
    EVENT_RESUME,
    EVENT_SUMMARY,
    EVENT_WEIGHTS,
    EVENT_SKIP
} event_kind;

/* Zeroed is empty. */
typedef struct event {
    event_kind kind;
    uint64_t position;
    journal_links links;
    journal_stamp stamp; /* set only in a line that is being written, or has been read */
    bool changes; /* whether the stream differs from here on; a resume may leave it as it is */
    run_state state;
    weight_table weights;
    span skip;
    arena memory;
} event;

static inline bool event_has_state(const event *self) {
    return self->kind <= EVENT_SUMMARY;
}

/* The id of the last line that changed the stream, which may be this one. */
static inline uint64_t event_change_id(const event *self) {
    return self->changes ? self->links.id : self->links.last_change;
}

static inline void event_clear(event *self) {
    state_clear(&self->state);
    arena_clear(&self->memory);
    *self = (event){0};
}

#endif
