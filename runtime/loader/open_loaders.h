/* The catalogs of this process's open loaders, so that a new loader can be compared with them. The
 * list borrows the catalogs. It is behind a lock, so any thread may open or close a loader. */
#ifndef RUNTIME_LOADER_OPEN_LOADERS_H
#define RUNTIME_LOADER_OPEN_LOADERS_H

#include "runtime/catalog/catalog.h"

/* Refuses a catalog that overlaps a listed one by mistake; see overlap_check_loaders. */
riffle_status open_loaders_add(const catalog *added, riffle_error *err);

/* Accepts one that is not listed. */
void open_loaders_remove(const catalog *removed);

#endif
