/* How a loader's timeline begins: from the settings, or as the journal that they name. The
 * trainer's thread calls it, and all that it makes belongs to the `history`.
 *
 * A replay follows its journal. So does a fresh start, but a resume does not, and opening cannot
 * know which of those two will come. So it leaves a long journal unread, and a fresh start reads it
 * at its first use. */
#ifndef RUNTIME_HISTORY_HISTORY_OPEN_H
#define RUNTIME_HISTORY_HISTORY_OPEN_H

#include "runtime/history/history.h"

/* Collective. Opens the catalog too, since a journal may add sources to it. `writer` is the job's
 * id on the rank that writes the journal, and 0 on the others. Clear both even after a failure. */
riffle_status history_open(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, uint64_t writer, riffle_error *err);

/* Local, for `unread_bytes`. Makes the timeline the journal's, or sets `refusal`. After a failure,
 * it can be tried again. */
riffle_status history_follow_unread(history *self, riffle_error *err);

#endif
