/* Gets packets to the GPU ahead of time, so that riffle_next only has to queue a kernel. The ring
 * owns slots of pinned and of GPU memory, a stream for the copies, and two events for each slot.
 *
 * The read-ahead thread fills a slot (acquire, write, send), and the trainer's thread then delivers
 * the packets in it. The caller must keep the two apart: a slot is sent before its first delivery,
 * and acquired again only after its last. The ring orders what happens on the GPU.
 *
 * Every call needs the ring's GPU to be the thread's current one: see context.h. */
#ifndef CUDA_RING_H
#define CUDA_RING_H

#include "cuda/expand_job.h"
#include "cuda/fanout.h"

#include <stdbool.h>

typedef struct ring ring;

typedef struct ring_spec {
    int device;
    uint32_t slots;
    size_t slot_bytes;
    bool only_receives; /* its slots are filled by a fanout, and never sent */
} ring_spec;

/* The only call that allocates. */
riffle_status ring_create(const ring_spec *spec, ring **out, riffle_error *err);

/* Before any use, or after a successful drain. Accepts NULL. */
void ring_destroy(ring *self);

/* Sleeps until the slot's last copy has left its pinned memory. */
riffle_status ring_acquire(ring *self, uint32_t slot, char **pinned, riffle_error *err);

/* Queues the copy on the ring's own stream, behind the kernels that read the slot before. */
riffle_status ring_send(ring *self, uint32_t slot, size_t bytes, riffle_error *err);

/* Refuses buffers or a stream that would make a delivery fail later, with an error that names no
 * cause. */
riffle_status ring_check_request(ring *self, const expand_outputs *out, void *stream,
                                 riffle_error *err);

typedef struct ring_delivery {
    uint32_t slot;
    size_t offset;  /* of the packet */
    expand_job job; /* whose `packet` the ring sets */
    fanout *fanout; /* that broadcasts the packet first, or NULL */
    void *stream;   /* a cudaStream_t */
} ring_delivery;

/* Queues the expand kernel on the stream, behind the slot's copy. It never waits. */
riffle_status ring_deliver(ring *self, const ring_delivery *work, riffle_error *err);

/* Waits until the GPU has finished with every slot, for at most `timeout` nanoseconds. */
riffle_status ring_drain(ring *self, uint64_t timeout, riffle_error *err);

#endif
