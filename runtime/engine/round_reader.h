/* Fills a round from storage in three steps: plan the exchange group's samples, read the tokens
 * that this rank owns, and exchange them. The direct engine is the case of a group of one, which
 * owns all its samples and needs no MPI.
 *
 * It runs on the read-ahead thread, and owns the parts below. */
#ifndef RUNTIME_ENGINE_ROUND_READER_H
#define RUNTIME_ENGINE_ROUND_READER_H

#include "runtime/engine/block_cache.h"
#include "runtime/engine/collective.h"
#include "runtime/engine/exchange.h"
#include "runtime/engine/row_builder.h"
#include "runtime/engine/sample_cursor.h"

/* Zeroed on a rank that reads nothing. */
typedef struct round_reader {
    const catalog *catalog;
    round_shape shape;
    plan plan;
    domains domains;
    row_builder row_builder;
    gather *reads;
    block_cache *blocks;
    exchange *exchange;
    bool *with_group;   /* by source: whether it is read through MPI-IO */
    bool may_borrow;    /* whether rows may stay in the cache, which only this CPU can see */
    bool avoids_mpi_io; /* in the round that is being filled */
} round_reader;

/* Sets it up as a group of one. Clear `self` even after a failure. */
riffle_status round_reader_init(round_reader *self, const catalog *catalog, const timeline *run,
                                const rank_place *rank_place, const round_shape *shape,
                                riffle_error *err);

/* Allocates the parts whose size depends on the group. Call it once `plan.group` is final.
 * `is_cached` says that the job's caches hold tokens. */
riffle_status round_reader_init_buffers(round_reader *self, const mpi_io_files *shared,
                                        bool is_cached, riffle_error *err);

/* The first step of filling: decides who reads each of the group's samples for whom. Sets *hash
 * from that plan, for the members to compare. */
riffle_status round_reader_route(round_reader *self, sample_cursor *sample_cursor,
                                 read_round *round, uint64_t *hash, riffle_error *err);

/* Collective over the exchange group, if there is one. Moves the cursor to the round's end. */
riffle_status round_reader_fill(round_reader *self, sample_cursor *sample_cursor,
                                collective *collective, read_round *round, riffle_error *err);

/* MPI may still write to the buffers of a communicator that `is_broken`, so those are leaked. */
void round_reader_clear(round_reader *self, bool is_broken);

#endif
