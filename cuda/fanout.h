/* `fanout: nccl`: broadcasts each batch from one GPU to those of its tensor- and context-parallel
 * ranks, so that it crosses the host's bus only once. A fanout owns its NCCL communicator, unless
 * it adopts the trainer's.
 *
 * Every call is for the trainer's thread: NCCL needs one order of launches on all ranks, and only
 * that thread has one. */
#ifndef CUDA_FANOUT_H
#define CUDA_FANOUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct fanout fanout;

typedef struct fanout_id {
    char bytes[128];
} fanout_id;

/* Loads NCCL. With `to_adopt`, it finds the copy that the trainer has loaded instead. It refuses an
 * NCCL that would not keep launches in the order of the calls. No later call polls for longer than
 * `timeout` nanoseconds. */
riffle_status fanout_create(uint64_t timeout, bool to_adopt, fanout **out, riffle_error *err);

/* Collective, once the GPU has done all broadcasts; accepts NULL. If one may never end, leak the
 * fanout instead: even aborting a communicator waits for the GPU. */
riffle_status fanout_destroy(fanout *self, riffle_error *err);

/* One rank makes an id, and then all join with it, each on its current GPU. */
riffle_status fanout_make_id(fanout *self, fanout_id *id, riffle_error *err);
riffle_status fanout_join(fanout *self, const fanout_id *id, int rank, int size, riffle_error *err);

/* Instead of those: uses an ncclComm_t that stays the trainer's. */
riffle_status fanout_adopt(fanout *self, void *comm, int size, riffle_error *err);

int fanout_rank(const fanout *self);

/* Collective. Sets the rank that sends. It also broadcasts `group_id`, a number that only the ranks
 * of one group share. That sets up NCCL's connections, and fails on some rank if the communicator
 * joins the wrong ones. */
riffle_status fanout_set_root(fanout *self, int root, int group_id, riffle_error *err);

/* Collective. Queues a broadcast, in place. Not on cudaStreamPerThread: a nonblocking communicator
 * launches from a thread of its own, where that is another stream. */
riffle_status fanout_broadcast(fanout *self, void *memory, size_t bytes, void *stream,
                               riffle_error *err);

#endif
