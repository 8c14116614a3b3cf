/* Fills rounds. A rank reads its rows or gets them from its first sibling, and may then send them
 * on to its GPU. */
#ifndef RUNTIME_ENGINE_ENGINE_H
#define RUNTIME_ENGINE_ENGINE_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/round.h"
#include "runtime/mpi/layout.h"
#include "shuffle/stream.h"

typedef struct engine engine;

/* All that it points to, but `config`, must outlive the engine. */
typedef struct engine_spec {
    const riffle_config *config;
    const catalog *catalog;
    const timeline *run;
    const rank_place *rank_place;
    output *output; /* zeroed; the engine opens it, and the caller closes it in any case */
    bool is_collective;
} engine_spec;

/* For exchange groups of `members`. */
round_shape engine_shape_for(const catalog *catalog, uint64_t members);

/* About the most bytes that a reading rank then takes on the host, besides MPI's own. */
uint64_t engine_memory(const catalog *catalog, uint64_t members);

/* Collective over `world`, whose ranks need not all load. A failure sets *out only if the engine
 * has stalled. */
riffle_status engine_open(const engine_spec *spec, communicator *comm, engine **out,
                          riffle_error *err);

/* Whether a thread is stuck in opening its files. Then the engine and the catalog must be leaked.
 * False for NULL. */
bool engine_has_stalled(const engine *self);

/* These four are for one thread at a time. Filling and ending are collective over its
 * communicators. */
riffle_status engine_fill(engine *self, read_round *round, riffle_error *err);
riffle_status engine_end(engine *self, riffle_error *err);
void engine_set_state(engine *self, const stream_state *state);
void engine_destroy(engine *self); /* accepts NULL */

const round_shape *engine_shape(const engine *self);
bool engine_allows_thread(const engine *self);
const char *engine_reads_source_by(const engine *self, uint32_t source);

/* The rest is for a thread that watches the one that fills. */

/* Fails with the fault of a rank that cannot reach the next meeting, and passes it on. */
riffle_status engine_check_fault(engine *self, riffle_error *err);

/* Tells the ranks that will wait for this one of a fault that keeps it from them. */
void engine_send_fault(engine *self, const riffle_error *fault);

/* Goes up with each group of documents that is counted, and with each answer from other ranks. */
uint64_t engine_progress(const engine *self);

bool engine_waits_for_ranks(const engine *self);

/* See comm_receive_heartbeats. */
uint64_t engine_receive_heartbeats(engine *self);

/* Returns a timeout that names what the filling thread is stuck in on this rank. */
riffle_status engine_explain_stall(const engine *self, double seconds, riffle_error *err);

/* Makes a few of the reads under way on the calling thread: see corpus_reader_help. */
help_result engine_help(const engine *self);

/* Makes a wait for other ranks give up. The engine must then be leaked. */
void engine_abandon(engine *self);

#endif
