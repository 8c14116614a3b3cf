/* Filling a round from storage: plan, read, exchange. The direct engine is the case of a rank that
 * is alone, and so owns all its samples and needs no MPI. */
#ifndef RUNTIME_ENGINE_ROUND_READER_H
#define RUNTIME_ENGINE_ROUND_READER_H

#include "runtime/engine/block_cache.h"
#include "runtime/engine/collective.h"
#include "runtime/engine/exchange.h"
#include "runtime/engine/row_builder.h"
#include "runtime/engine/sample_cursor.h"

/* Zeroed on a rank that reads nothing. */
typedef struct reading {
    const catalog *catalog;
    round_shape shape;
    plan plan;
    domains domains;
    builder builder;
    gather *reads;
    block_cache *blocks;
    exchange *exchange;
    bool *with_group; /* by source */
} reading;

/* As a group of one. Clear `self` even after a failure. */
riffle_status reading_init(reading *self, const catalog *catalog, const timeline *run,
                           const seat *seat, const round_shape *shape, riffle_error *err);

/* The parts that depend on the group, once that is in the plan. */
riffle_status reading_equip(reading *self, const shared_files *shared, riffle_error *err);

/* The first step of filling: routes all the group's samples, and hashes them for it to compare. */
riffle_status reading_route(reading *self, walker *walker, read_round *round, uint64_t *hash,
                            riffle_error *err);

/* Collective over the readers, if there are any. Takes the walker to the round's end. */
riffle_status reading_fill(reading *self, walker *walker, collective *collective, read_round *round,
                           riffle_error *err);

/* MPI may still write to the buffers of a team that `is_broken`, so those are leaked. */
void reading_clear(reading *self, bool is_broken);

#endif
