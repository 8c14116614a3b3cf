/* Planning a sample reads about twenty cache lines of its source's records, one after another. In a
 * mixture of many sources, the tokens that were copied since that source's last turn have pushed
 * them all out of the CPU's cache. So this walks the plan a few samples ahead, and prefetches them.
 *
 * It runs on the read-ahead thread, owns no memory, and has no effect on the stream. */
#ifndef RUNTIME_ENGINE_SOURCE_PREFETCH_H
#define RUNTIME_ENGINE_SOURCE_PREFETCH_H

#include "runtime/engine/plan.h"
#include "runtime/engine/sample_cursor.h"

typedef struct source_prefetch {
    const sample_cursor *cursor; /* NULL if the sources are too few for this to pay */
    plan ahead;
    uint32_t source; /* of the sample that `ahead` listed last */
} source_prefetch;

/* `begun` has just had its plan_begin. */
void source_prefetch_begin(source_prefetch *self, const sample_cursor *cursor, const plan *begun);

/* Call it before each sample is planned. */
void source_prefetch_next(source_prefetch *self);

#endif
