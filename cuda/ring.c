#include "cuda/ring.h"

#include "base/arithmetic.h"
#include "cuda/device.h"
#include "cuda/expand.h"
#include "cuda/status.h"

#include <stdlib.h>

typedef struct slot_state {
    cudaEvent_t copied, consumed;
    bool is_fresh;                  /* sent, and not delivered from since */
    unsigned long long last_stream; /* the id of the one that recorded `consumed` */
    bool was_consumed;
} slot_state;

enum { OUTPUT_COUNT = 9 };

/* Asking CUDA about a buffer takes as long as half a kernel launch. A trainer that allocates each
 * batch anew, as torch does, gets the same few addresses in turn. */
enum { BUFFERS_REMEMBERED = 3 * OUTPUT_COUNT };

struct ring {
    ring_spec spec;
    char *pinned, *on_device;
    cudaStream_t copies;
    const void *checked[BUFFERS_REMEMBERED]; /* the last buffers that passed the check */
    size_t checks_passed;
    slot_state slots[];
};

static riffle_status allocate(ring *self, riffle_error *err) {
    const size_t bytes = self->spec.slots * self->spec.slot_bytes;
    const char *const action = "allocate the ring; is `read_ahead` too large?";
    TRY_CUDA(expand_load(),
             "load Riffle's kernel; build it for this GPU, with CMAKE_CUDA_ARCHITECTURES", err);
    TRY_CUDA(cudaMalloc((void **)&self->on_device, bytes), action, err);
    if (!self->spec.only_receives)
        TRY_CUDA(cudaHostAlloc((void **)&self->pinned, bytes, cudaHostAllocDefault), action, err);
    /* With a blocking stream, each copy would wait for all work on the default stream. */
    TRY_CUDA(cudaStreamCreateWithFlags(&self->copies, cudaStreamNonBlocking), "make a stream", err);
    for (slot_state *slot = self->slots; slot < self->slots + self->spec.slots; slot++) {
        /* Without BlockingSync, a wait on the host spins. */
        TRY_CUDA(
            cudaEventCreateWithFlags(&slot->copied, cudaEventDisableTiming | cudaEventBlockingSync),
            "make an event", err);
        TRY_CUDA(cudaEventCreateWithFlags(&slot->consumed, cudaEventDisableTiming), "make an event",
                 err);
    }
    return RIFFLE_OK;
}

riffle_status ring_create(const ring_spec *spec, ring **out, riffle_error *err) {
    ring *self = calloc(1, sizeof *self + spec->slots * sizeof(slot_state));
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    const riffle_status status = allocate(self, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        ring_destroy(self);
    return status;
}

void ring_destroy(ring *self) {
    if (!self)
        return;
    for (slot_state *slot = self->slots; slot < self->slots + self->spec.slots; slot++) {
        if (slot->copied)
            cudaEventDestroy(slot->copied);
        if (slot->consumed)
            cudaEventDestroy(slot->consumed);
    }
    if (self->copies)
        cudaStreamDestroy(self->copies);
    if (self->pinned)
        cudaFreeHost(self->pinned);
    device_free(self->on_device);
    free(self);
}

riffle_status ring_acquire(ring *self, uint32_t slot, char **pinned, riffle_error *err) {
    *pinned = self->pinned + slot * self->spec.slot_bytes;
    return cuda_status(cudaEventSynchronize(self->slots[slot].copied), "finish a copy to the GPU",
                       err);
}

riffle_status ring_send(ring *self, uint32_t slot, size_t bytes, riffle_error *err) {
    const char *const action = "copy tokens to the GPU";
    const size_t start = slot * self->spec.slot_bytes;
    slot_state *state = &self->slots[slot];
    assert(bytes <= self->spec.slot_bytes);
    TRY_CUDA(cudaStreamWaitEvent(self->copies, state->consumed, 0), action, err);
    TRY_CUDA(cudaMemcpyAsync(self->on_device + start, self->pinned + start, bytes,
                             cudaMemcpyHostToDevice, self->copies),
             action, err);
    TRY_CUDA(cudaEventRecord(state->copied, self->copies), action, err);
    state->is_fresh = true;
    return RIFFLE_OK;
}

static riffle_status check_buffer(const ring *self, const void *buffer, const char *name,
                                  riffle_error *err) {
    struct cudaPointerAttributes about;
    TRY_CUDA(cudaPointerGetAttributes(&about, buffer), "look at a buffer", err);
    if (about.type == cudaMemoryTypeUnregistered || about.type == cudaMemoryTypeHost)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `%s` is host memory; under `device: cuda` every buffer must be "
                    "on the GPU",
                    name);
    if (about.type == cudaMemoryTypeDevice && about.device != self->spec.device)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `%s` is on GPU %d, and the loader on GPU %d; to choose the GPU "
                    "yourself, set `gpu: current`",
                    name, about.device, self->spec.device);
    return RIFFLE_OK;
}

static bool was_checked(const ring *self, const void *buffer) {
    for (size_t i = 0; i < BUFFERS_REMEMBERED; i++)
        if (self->checked[i] == buffer)
            return true;
    return false;
}

riffle_status ring_check_request(ring *self, const expand_outputs *out, void *stream,
                                 riffle_error *err) {
    static const char *const names[OUTPUT_COUNT] = {
        "input_ids", "labels",  "position_ids", "loss_mask",        "cu_seqlens",
        "samples",   "sources", "padding_mask", "cu_seqlens_padded"};
    const void *const buffers[OUTPUT_COUNT] = {
        out->input_ids, out->labels,  out->position_ids, out->loss_mask,        out->cu_seqlens,
        out->samples,   out->sources, out->padding_mask, out->cu_seqlens_padded};
    enum cudaStreamCaptureStatus capture;
    TRY_CUDA(cudaStreamIsCapturing(stream, &capture), "look at the batch's stream", err);
    if (capture != cudaStreamCaptureStatusNone)
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "riffle_next: the batch's stream is capturing a graph, which would give one batch over "
            "and over; call riffle_next outside the graph");
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        if (!buffers[i] || was_checked(self, buffers[i]))
            continue;
        TRY(check_buffer(self, buffers[i], names[i], err));
        self->checked[self->checks_passed++ % BUFFERS_REMEMBERED] = buffers[i];
    }
    return RIFFLE_OK;
}

/* Makes this use of a slot follow the one before, so that the last `consumed` event stands for them
 * all. Uses on one stream are in order already, and need no wait. */
static riffle_status order_after_last_use(slot_state *slot, cudaStream_t stream,
                                          riffle_error *err) {
    unsigned long long id;
    TRY_CUDA(cudaStreamGetId(stream, &id), "look at the batch's stream", err);
    if (slot->is_fresh || (slot->was_consumed && id != slot->last_stream))
        TRY_CUDA(cudaStreamWaitEvent(stream, slot->is_fresh ? slot->copied : slot->consumed, 0),
                 "make the batch's stream wait for its tokens", err);
    slot->is_fresh = false;
    slot->was_consumed = true;
    slot->last_stream = id;
    return RIFFLE_OK;
}

riffle_status ring_deliver(ring *self, const ring_delivery *work, riffle_error *err) {
    slot_state *slot = &self->slots[work->slot];
    char *packet = self->on_device + work->slot * self->spec.slot_bytes + work->offset;
    expand_job job = work->job;
    job.packet = packet;
    TRY(order_after_last_use(slot, work->stream, err));
    if (work->fanout)
        TRY(fanout_broadcast(work->fanout, packet, packet_bytes(&job.shape, job.sequences),
                             work->stream, err));
    TRY_CUDA(expand_launch(&job, work->stream), "launch the expand kernel", err);
    return cuda_status(cudaEventRecord(slot->consumed, work->stream), "record an event", err);
}

riffle_status ring_drain(ring *self, uint64_t timeout, riffle_error *err) {
    for (uint32_t slot = 0; slot < self->spec.slots; slot++)
        TRY_CUDA(cudaStreamWaitEvent(self->copies, self->slots[slot].consumed, 0),
                 "wait for an event", err);
    return device_await(self->copies, timeout, err);
}
