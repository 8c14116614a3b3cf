#include "runtime/loader/open_loaders.h"

#include "runtime/catalog/overlap.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct listed_loader {
    const catalog *catalog;
    struct listed_loader *next;
} listed_loader;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static listed_loader *newest;

static riffle_status add_under_lock(const catalog *added, riffle_error *err) {
    for (const listed_loader *other = newest; other; other = other->next)
        TRY(overlap_check_loaders(added, other->catalog, err));
    listed_loader *own = malloc(sizeof *own);
    if (!own)
        return FAIL_MEMORY(err);
    *own = (listed_loader){added, newest};
    newest = own;
    return RIFFLE_OK;
}

riffle_status open_loaders_add(const catalog *added, riffle_error *err) {
    pthread_mutex_lock(&lock);
    const riffle_status status = add_under_lock(added, err);
    pthread_mutex_unlock(&lock);
    return status;
}

void open_loaders_remove(const catalog *removed) {
    pthread_mutex_lock(&lock);
    listed_loader **link = &newest;
    while (*link && (*link)->catalog != removed)
        link = &(*link)->next;
    listed_loader *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    free(found);
}
