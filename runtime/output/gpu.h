/* From rounds to the trainer's buffers on a GPU, through cuda/. A build without CUDA has
 * runtime/gpu_absent.c in its place.
 *
 * Opening and connecting need the GPU to be the thread's current one. All later calls work on a
 * thread with any current GPU or none, and leave it so. */
#ifndef RUNTIME_OUTPUT_GPU_H
#define RUNTIME_OUTPUT_GPU_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/round.h"
#include "runtime/output/expand.h"

typedef struct gpu_feed gpu_feed;

typedef struct gpu_feed_spec {
    const catalog *catalog;
    const expander *expander;
    round_shape shape;
    int device;         /* the calling thread's current one */
    bool only_receives; /* from its first sibling, over NCCL */
} gpu_feed_spec;

/* Allocates all that will be needed. */
riffle_status gpu_feed_open(const gpu_feed_spec *spec, gpu_feed **out, riffle_error *err);

/* Collective over `siblings`. From now on the first one's batches reach all over NCCL: over the
 * trainer's `comm`, or for NULL over a new one. */
riffle_status gpu_feed_connect(gpu_feed *self, communicator *siblings, void *comm,
                               riffle_error *err);

/* On the filling thread: starts a round on its way to the GPU, and fills in its notes. */
riffle_status gpu_feed_stage(gpu_feed *self, read_round *round, riffle_error *err);

/* The rest is for the trainer's thread. */

/* Refuses buffers or a stream that the GPU cannot use. A failure changes nothing. */
riffle_status gpu_feed_check(gpu_feed *self, const riffle_batch *batch, riffle_error *err);

/* Queues the work that fills the buffers on the batch's stream, and sets its counts. */
riffle_status gpu_feed_hand_over(gpu_feed *self, const read_round *round, uint32_t call,
                                 riffle_batch *batch, riffle_error *err);

int gpu_feed_device(const gpu_feed *self);

/* Whether the filling thread waits for the GPU. */
bool gpu_feed_is_waiting(const gpu_feed *self);

/* Waits for the queued work, and ends Riffle's own NCCL communicator. After a failure the feed must
 * be leaked. */
riffle_status gpu_feed_end(gpu_feed *self, riffle_error *err);

/* Before the first round, or after a successful end. */
void gpu_feed_destroy(gpu_feed *self);

#endif
