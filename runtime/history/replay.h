/* Turns a journal's text into the entries of a timeline: for a replay, for a fresh start that
 * follows its journal, and for a seek back. The trainer's thread calls it. A `replay` owns the text
 * and its events, until replay_link hands the events on. */
#ifndef RUNTIME_HISTORY_REPLAY_H
#define RUNTIME_HISTORY_REPLAY_H

#include "runtime/history/change.h"

/* Zeroed is empty. */
typedef struct replay {
    char *text;
    line_list lines; /* of one history, oldest first */
    event *events;   /* one for each line */
} replay;

typedef ARRAY_OF(entry *) entry_list;

void replay_clear(replay *self);

/* Decodes the lines of `text` that lead to `head`, as journal_history finds them. */
riffle_status replay_decode(replay *self, uint64_t head, riffle_error *err);

/* Reads what tells whether the sources of its states have only grown. With `comm`, it is
 * collective.
 */
riffle_status replay_read_prefixes(const replay *self, catalog *catalog, communicator *comm,
                                   riffle_error *err);

/* Makes a linked list of the events from the first segment on, and adds its entries to `owned`.
 * Both ends are NULL if there is no segment. */
riffle_status replay_link(replay *self, const catalog *catalog, entry_list *owned, entry **first,
                          entry **last, riffle_error *err);

#endif
