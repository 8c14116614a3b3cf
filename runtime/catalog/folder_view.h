/* Tells, with a few calls, whether two ranks see the same folders. Ranks that do need only one
 * listing between them. A disk on each node, or another working folder, gives each its own view.
 *
 * It runs on the thread that lists the files, and keeps nothing. */
#ifndef RUNTIME_CATALOG_FOLDER_VIEW_H
#define RUNTIME_CATALOG_FOLDER_VIEW_H

#include "runtime/catalog/catalog.h"

enum { VIEWED_FOLDERS_MAX = 16 };

/* Plain data, which one rank chooses for all. */
typedef struct viewed_folders {
    uint64_t count;
    char paths[VIEWED_FOLDERS_MAX][PATH_MAX];
} viewed_folders;

/* Chooses among the folders at which the sources' paths begin: the first few, and one of each other
 * file system. It leaves a path that leads nowhere for the listing to refuse. */
void folder_view_choose(const catalog *catalog, viewed_folders *out);

/* A hash of the sources' paths as this rank resolves them, and of each folder's inode number and
 * time of last change, which no copy can keep. */
uint64_t folder_view_take(const catalog *catalog, const viewed_folders *folders);

#endif
