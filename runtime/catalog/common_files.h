/* Files may be added to a growing source while it is listed. If several ranks list it, as with a
 * disk on each node, each may find a different number. This ends such a source where the ranks'
 * listings begin to differ.
 *
 * It runs on the thread that opens the loader, between listing and probing, and keeps nothing. */
#ifndef RUNTIME_CATALOG_COMMON_FILES_H
#define RUNTIME_CATALOG_COMMON_FILES_H

#include "io/corpus.h"
#include "runtime/mpi/comm.h"

/* Collective. A source whose listings differ from the first file on is left as it is, for the
 * caller to refuse. */
riffle_status common_files_keep(corpus *corpus, communicator *comm, riffle_error *err);

#endif
