/* The engine fills rounds (see round.h): it finds which samples come next, reads their tokens, and
 * stages them in the output. Under the collective engine, one rank reads for all the tensor- and
 * context-parallel ranks of its replica, its "siblings", and broadcasts each round to them.
 *
 * The trainer's thread opens it, the read-ahead thread fills rounds, and the trainer's thread
 * watches for a stall. It owns its communicators, its open files, its buffers, and a stream of its
 * own that runs ahead of the trainer's. */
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

static inline uint64_t exchange_group_count(const job_settings *job, uint64_t replicas,
                                            bool is_collective) {
    return is_collective ? ceil_div(replicas, job->group_size) : replicas;
}

/* The members of the job's smallest exchange group. */
static inline uint64_t exchange_group_members(const job_settings *job, uint64_t replicas,
                                              bool is_collective) {
    return replicas / exchange_group_count(job, replicas, is_collective);
}

/* The size and number of rounds, when `members` replicas read together. */
round_shape engine_shape_for(const catalog *catalog, uint64_t members);

/* About the most host memory that a reading rank takes in such a group, besides MPI's own. */
uint64_t engine_memory(const catalog *catalog, uint64_t members);

/* Collective over `comm`, which may include ranks that get no batches. A failure sets *out only if
 * the engine has stalled. */
riffle_status engine_open(const engine_spec *spec, communicator *comm, engine **out,
                          riffle_error *err);

/* Whether a thread is stuck in opening its files. Then the engine and the catalog must be leaked.
 * False for NULL. */
bool engine_has_stalled(const engine *self);

/* These four are for one thread at a time. Filling and ending are collective over the exchange
 * group and the siblings. engine_set_state says where the next round begins. */
riffle_status engine_fill(engine *self, read_round *round, riffle_error *err);
riffle_status engine_end(engine *self, riffle_error *err);
void engine_set_state(engine *self, const stream_state *state);
void engine_destroy(engine *self); /* accepts NULL */

/* Local, and only while no round is being filled. Fails if a file that was read has changed since
 * it was last checked. */
riffle_status engine_check_files(engine *self, riffle_error *err);

const round_shape *engine_shape(const engine *self);

/* False under the collective engine if some rank lacks MPI_THREAD_MULTIPLE. */
bool engine_allows_thread(const engine *self);

/* False on a rank that gets its rows from a sibling, or none. */
bool engine_reads(const engine *self);

/* The `read_by` of riffle_source_info. */
const char *engine_reads_source_by(const engine *self, uint32_t source);

/* The rest is for the trainer's thread, while the read-ahead thread may be filling a round. */

uint64_t engine_cached_bytes(const engine *self);

/* Gives a notice, once, if this rank's cache has had a fault. */
void engine_warn_of_cache(engine *self, const notifier *notices);

/* Fails if another rank has sent a fault message, and passes it on to the ranks that wait for this
 * one. */
riffle_status engine_check_fault(engine *self, riffle_error *err);

/* Sends a fault message to the ranks that would otherwise wait for this one until they time out. */
void engine_send_fault(engine *self, const riffle_error *fault);

/* Goes up with each group of documents that is counted, and with each answer from other ranks. */
uint64_t engine_progress(const engine *self);

bool engine_waits_for_ranks(const engine *self);

/* After it has waited for ranks for `seconds`; see comm_name_absent. */
riffle_status engine_name_absent(engine *self, double seconds, riffle_error *err);

/* See comm_receive_heartbeats. */
uint64_t engine_receive_heartbeats(engine *self);

/* Returns a timeout that names what the read-ahead thread is stuck in on this rank. */
riffle_status engine_explain_stall(const engine *self, double seconds, riffle_error *err);

/* Makes a few of the reads under way on the calling thread: see corpus_reader_help. */
help_result engine_help(const engine *self);

/* Makes a wait for other ranks give up. The engine must then be leaked. */
void engine_abandon(engine *self);

#endif
