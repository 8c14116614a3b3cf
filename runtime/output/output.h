/* The last step of a batch: from the engine's compact rows to the trainer's buffers. There is one
 * table of functions for the CPU and one for a GPU, so no other code asks which device is in use.
 *
 * The read-ahead thread calls `stage`, and the trainer's thread all the others. The loader owns the
 * output, and the output owns whatever it allocates on its device. */
#ifndef RUNTIME_OUTPUT_OUTPUT_H
#define RUNTIME_OUTPUT_OUTPUT_H

#include "runtime/catalog/catalog.h"
#include "runtime/mpi/layout.h"
#include "runtime/output/expand.h"

typedef struct output output;

/* What an output must make room for, and whom it works with. `catalog` must outlive it. */
typedef struct output_spec {
    const riffle_config *config;
    const catalog *catalog;
    const rank_place *place;
    uint32_t round_batches; /* the most that one call of `stage` is given */
    uint32_t rounds;        /* the most that are staged and not yet delivered */
    /* Under `fanout: nccl`, the tensor- and context-parallel ranks that get the same rows. Only the
     * first of them stages, and the others get each batch from its GPU. Otherwise NULL. */
    communicator *nccl_siblings;
} output_spec;

/* What `stage` tells `deliver` about one batch, so that the host never has to ask a GPU. */
typedef struct staged_batch {
    uint64_t offset; /* in bytes, within what was staged for its round */
    int32_t sequence_count, max_seqlen;
} staged_batch;

typedef struct output_ops {
    bool follows_places; /* see compact_rows */

    /* Allocates all that the output will need. Collective over the spec's `nccl_siblings`. */
    riffle_status (*open)(output *self, const output_spec *spec, riffle_error *err);

    /* Starts the `rows` of round number `round`, which are whole batches, on their way to the
     * device. Fills in one item of `staged` for each batch. */
    riffle_status (*stage)(output *self, uint64_t round, const compact_rows *rows,
                           staged_batch *staged, riffle_error *err);

    /* Refuses buffers or a stream that the device cannot use. A failure changes nothing. */
    riffle_status (*check)(output *self, const riffle_batch *batch, riffle_error *err);

    /* Fills the buffers with one batch of a staged round, and sets the batch's counts. On a GPU it
     * only queues that work on the batch's stream. It never allocates or waits. */
    riffle_status (*deliver)(output *self, uint64_t round, const compact_rows *rows,
                             const staged_batch *staged, riffle_batch *batch, riffle_error *err);

    /* Waits for queued work, and frees what `open` made. After a failure the device may still use
     * that memory, so it is leaked. NULL if `open` makes nothing. */
    riffle_status (*close)(output *self, riffle_error *err);
} output_ops;

struct output {
    const output_ops *ops;
    expander expander;
    int gpu;                     /* CUDA's number of the GPU that gets the batches, or -1 */
    atomic_bool waits_for_gpu;   /* `stage` is blocked, so a timeout should blame the GPU */
    struct gpu_state *gpu_state; /* private to gpu.c */
};

extern const output_ops cpu_output, gpu_output;

/* Opens a zeroed output for the device that the settings name. Close it even after a failure. */
riffle_status output_open(output *self, const output_spec *spec, riffle_error *err);

/* Does nothing to an output that is zeroed, or closed already. */
riffle_status output_close(output *self, riffle_error *err);

#endif
