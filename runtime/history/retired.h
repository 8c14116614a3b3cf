/* Opens the sources that a journal's run once used, but that today's settings no longer list. The
 * journal has their paths. The thread that opens the loader calls this on every rank, and it keeps
 * nothing. */
#ifndef RUNTIME_HISTORY_RETIRED_H
#define RUNTIME_HISTORY_RETIRED_H

#include "runtime/history/replay.h"

/* Collective. Opens `catalog` again with those that are still where and as they were. The others
 * get a notice, and the stream will stop where it needs them. */
riffle_status retired_sources_add(catalog *catalog, const riffle_config *config,
                                  const replay *journal, communicator *comm, riffle_error *err);

#endif
