/* Builds the catalog: lists each source's files, probes them, and takes its fingerprint.
 *
 * The thread that opens the loader calls this on every rank. The file-system work runs under a
 * watchdog and is divided among the ranks, which then exchange the results. */
#ifndef RUNTIME_CATALOG_OPEN_H
#define RUNTIME_CATALOG_OPEN_H

#include "runtime/catalog/catalog.h"

/* Collective. Every rank lists the files, to check that all see the same ones; they share the work
 * of looking inside. `retired` may be NULL. Clear `self` even after a failure. */
riffle_status catalog_open(catalog *self, const riffle_config *config,
                           const retired_sources *retired, communicator *comm, riffle_error *err);

/* Collective. For catalogs that each rank has opened on its own: checks that they are the same. */
riffle_status catalog_check_together(const catalog *self, communicator *comm, riffle_error *err);

#endif
