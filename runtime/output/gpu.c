#include "runtime/output/gpu.h"

#include "cuda/context.h"
#include "cuda/ring.h"
#include "runtime/mpi/at_exit.h"

#include <stdlib.h>

struct gpu_feed {
    gpu_feed_spec spec;
    uint64_t timeout;
    packet_shape packet;
    gpu_context context; /* which each call after opening enters, whatever its thread */
    ring *ring;
    fanout *fanout; /* or NULL */
    atomic_bool is_waiting;
    bool may_hang; /* the first broadcast failed, and freeing GPU memory would wait for it */
};

/* With no marks and no `eos` anywhere, each row is one sequence. */
static uint32_t most_sequences(const gpu_feed_spec *spec) {
    bool has_bounds = spec->shape.format.mark_words > 0;
    for (uint32_t s = 0; s < spec->catalog->spec.source_count; s++)
        has_bounds |= spec->catalog->eos[s] != COUNT_WORD;
    return spec->shape.batch * (has_bounds ? spec->shape.format.seq_len : 1);
}

static riffle_status equip(gpu_feed *self, riffle_error *err) {
    const gpu_feed_spec *spec = &self->spec;
    self->packet = (packet_shape){spec->shape.batch, spec->shape.format};
    const size_t largest = packet_bytes(&self->packet, most_sequences(spec));
    const ring_spec ring = {.device = spec->device,
                            .slots = spec->only_receives ? 1 : spec->shape.depth,
                            .slot_bytes = largest * (spec->only_receives ? 1 : spec->shape.calls),
                            .only_receives = spec->only_receives};
    TRY(context_find(&self->context, err));
    TRY(ring_create(&ring, &self->ring, err));
    at_exit_precede_cuda();
    return RIFFLE_OK;
}

riffle_status gpu_feed_open(const gpu_feed_spec *spec, gpu_feed **out, riffle_error *err) {
    gpu_feed *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    self->timeout = settings_timeout(&spec->catalog->job);
    const riffle_status status = equip(self, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        free(self);
    return status;
}

static riffle_status join_new(gpu_feed *self, communicator *siblings, riffle_error *err) {
    fanout_id id = {0};
    TRY(comm_agree(siblings,
                   siblings->rank == 0 ? fanout_make_id(self->fanout, &id, err) : RIFFLE_OK, err));
    TRY(comm_broadcast(siblings, &id, sizeof id, 0, err));
    return fanout_join(self->fanout, &id, siblings->rank, siblings->size, err);
}

static riffle_status connect(gpu_feed *self, communicator *siblings, void *comm,
                             riffle_error *err) {
    uint64_t gave[] = {comm != NULL, comm == NULL};
    TRY(comm_agree_with_maxima(
        siblings, fanout_create(self->timeout, comm != NULL, &self->fanout, err), gave, 2, err));
    if (gave[0] && gave[1])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "only some ranks gave an NCCL communicator; give one on all or on none");
    TRY(comm_agree(siblings,
                   comm ? fanout_adopt(self->fanout, comm, siblings->size, err)
                        : join_new(self, siblings, err),
                   err));
    int first[] = {fanout_rank(self->fanout), siblings->job_rank};
    TRY(comm_broadcast(siblings, first, sizeof first, 0, err));
    const riffle_status status = fanout_set_root(self->fanout, first[0], first[1], err);
    self->may_hang = status != RIFFLE_OK && status != RIFFLE_ERR_USAGE;
    return status;
}

riffle_status gpu_feed_connect(gpu_feed *self, communicator *siblings, void *comm,
                               riffle_error *err) {
    const riffle_status status = connect(self, siblings, comm, err);
    if (status != RIFFLE_OK)
        error_append(err, " (for `fanout: nccl`; `fanout: host` needs no NCCL)");
    return status;
}

static uint32_t slot_of(const gpu_feed *self, const read_round *round) {
    return self->spec.only_receives ? 0 : (uint32_t)(round->number % self->spec.shape.depth);
}

static riffle_status stage(gpu_feed *self, read_round *round, riffle_error *err) {
    char *pinned;
    self->is_waiting = true;
    const riffle_status status = ring_acquire(self->ring, slot_of(self, round), &pinned, err);
    self->is_waiting = false;
    TRY(status);
    size_t used = 0;
    for (uint32_t call = 0; call < round->calls; call++) {
        const compact_rows rows = round_rows_of(round, &self->spec.shape, call);
        riffle_batch bounds = {.cu_seqlens =
                                   packet_write_rows(&self->packet, &rows, pinned + used)};
        expand_batch(self->spec.expander, &rows, &bounds);
        round->notes[call] = (packet_note){used, bounds.sequence_count, bounds.max_seqlen};
        used += packet_bytes(&self->packet, (uint32_t)bounds.sequence_count);
    }
    return ring_send(self->ring, slot_of(self, round), used, err);
}

riffle_status gpu_feed_stage(gpu_feed *self, read_round *round, riffle_error *err) {
    thread_state before;
    TRY(context_enter(&self->context, &before, err));
    return context_leave(&self->context, before, stage(self, round, err), err);
}

static expand_outputs outputs_of(const riffle_batch *batch) {
    return (expand_outputs){.id_bytes = batch->id_type == RIFFLE_INT64 ? 8 : 4,
                            .input_ids = batch->input_ids,
                            .labels = batch->labels,
                            .position_ids = batch->position_ids,
                            .loss_mask = batch->loss_mask,
                            .cu_seqlens = batch->cu_seqlens,
                            .samples = batch->samples,
                            .sources = batch->sources};
}

riffle_status gpu_feed_check(gpu_feed *self, const riffle_batch *batch, riffle_error *err) {
    if (self->fanout && batch->stream == cudaStreamPerThread)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: NCCL may mistake cudaStreamPerThread for another thread's "
                    "stream; create a stream");
    const expand_outputs outputs = outputs_of(batch);
    thread_state before;
    TRY(context_enter(&self->context, &before, err));
    return context_leave(&self->context, before,
                         ring_check_request(self->ring, &outputs, batch->stream, err), err);
}

riffle_status gpu_feed_hand_over(gpu_feed *self, const read_round *round, uint32_t call,
                                 riffle_batch *batch, riffle_error *err) {
    const packet_note *note = &round->notes[call];
    const hand_over work = {.slot = slot_of(self, round),
                            .offset = self->spec.only_receives ? 0 : note->offset,
                            .job = {.shape = self->packet,
                                    .part = self->spec.expander->part,
                                    .sequences = (uint32_t)note->sequence_count,
                                    .out = outputs_of(batch)},
                            .fanout = self->fanout,
                            .stream = batch->stream};
    thread_state before;
    TRY(context_enter(&self->context, &before, err));
    TRY(context_leave(&self->context, before, ring_hand_over(self->ring, &work, err), err));
    const compact_rows rows = round_rows_of(round, &self->spec.shape, call);
    expand_count(self->spec.expander, &rows, batch);
    batch->sequence_count = batch->cu_seqlens ? note->sequence_count : 0;
    batch->max_seqlen = batch->cu_seqlens ? note->max_seqlen : 0;
    return RIFFLE_OK;
}

int gpu_feed_device(const gpu_feed *self) {
    return self->spec.device;
}

bool gpu_feed_is_waiting(const gpu_feed *self) {
    return self->is_waiting;
}

static riffle_status end(gpu_feed *self, riffle_error *err) {
    TRY(ring_drain(self->ring, self->timeout, err));
    fanout *idle = self->fanout;
    self->fanout = NULL;
    return fanout_destroy(idle, err);
}

riffle_status gpu_feed_end(gpu_feed *self, riffle_error *err) {
    thread_state before;
    TRY(context_enter(&self->context, &before, err));
    return context_leave(&self->context, before, end(self, err), err);
}

void gpu_feed_destroy(gpu_feed *self) {
    thread_state before;
    riffle_error ignored;
    if (self->may_hang || context_enter(&self->context, &before, &ignored) != RIFFLE_OK)
        return;
    fanout_destroy(self->fanout, &ignored);
    ring_destroy(self->ring);
    context_leave(&self->context, before, RIFFLE_OK, &ignored);
    free(self);
}
