/* Finds the files of all sources, once for the job. Rank 0 lists them, and sends the list to the
 * others. Only if some ranks see other folders (see folder_view.h) does the lowest of each such set
 * list too, so that the caller can compare the lists.
 *
 * It runs on the thread that opens the loader, and on a watchdog's. A source_lists owns its arrays,
 * and must be leaked after a timeout. */
#ifndef RUNTIME_CATALOG_SOURCE_LISTS_H
#define RUNTIME_CATALOG_SOURCE_LISTS_H

#include "io/packed_listing.h"
#include "runtime/catalog/folder_view.h"

/* Zero it, and set `catalog`. */
typedef struct source_lists {
    catalog *catalog;
    bool is_first, lists; /* this rank is rank 0; it lists for itself */
    viewed_folders folders;
    uint64_t view;
    packed_listing packed;
} source_lists;

/* Collective. Adds the sources and their files to the catalog's corpus. See rank_task_run for
 * *has_stalled. */
riffle_status source_lists_fill(source_lists *self, communicator *comm, bool *has_stalled,
                                riffle_error *err);

#endif
