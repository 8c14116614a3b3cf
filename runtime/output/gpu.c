/* The output for buffers on a GPU, built on cuda/. Staging packs a round into pinned memory and
 * copies it over, and delivering queues a kernel that expands one batch of it.
 *
 * Opening makes the chosen GPU the calling thread's current one. All later calls work on a thread
 * with any current GPU or none, and leave it so. */
#include "cuda/context.h"
#include "cuda/device.h"
#include "cuda/ring.h"
#include "runtime/mpi/at_exit.h"
#include "runtime/output/output.h"

#include <stdlib.h>

typedef struct gpu_state {
    uint64_t timeout;
    packet_shape packet; /* with marks */
    ring_spec ring_spec;
    gpu_context *context; /* which each call after opening enters, whatever its thread */
    ring *ring;
    fanout *fanout; /* or NULL */
    bool may_hang;  /* the first broadcast failed, and freeing GPU memory would wait for it */
} gpu_state;

static int wanted_gpu(const riffle_config *config) {
    if (config->job.gpu == CHOICE_UNSET && config->default_gpu >= 0)
        return config->default_gpu;
    return config->job.gpu == GPU_CURRENT ? DEVICE_CURRENT : DEVICE_OF_LOCAL_RANK;
}

/* The packets of rows that have no marks leave no room for them. */
static packet_shape packet_for(const gpu_state *gpu, const compact_rows *rows) {
    packet_shape shape = gpu->packet;
    if (!rows->marks)
        shape.format.mark_words = 0;
    return shape;
}

static riffle_status create_ring(output *self, const output_spec *spec, riffle_error *err) {
    int device;
    TRY(device_choose(wanted_gpu(spec->config), &device, err));
    /* A stage that does not load has no batches to send. It still gets its GPU chosen, since the
     * trainer may count on that. */
    if (!spec->place->loads) {
        self->ops = &cpu_output;
        return RIFFLE_OK;
    }
    gpu_state *gpu = self->gpu_state = calloc(1, sizeof *gpu);
    if (!gpu)
        return FAIL_MEMORY(err);
    self->gpu = device;
    gpu->timeout = settings_timeout(&spec->catalog->job);
    gpu->packet = (packet_shape){(uint32_t)spec->catalog->job.batch, self->expander.format};
    /* Any round may turn out to have marks, and those may begin a sequence in every column. */
    const size_t largest =
        packet_bytes(&gpu->packet, gpu->packet.rows * gpu->packet.format.seq_len);
    const bool only_receives = spec->nccl_siblings && spec->nccl_siblings->rank != 0;
    gpu->ring_spec = (ring_spec){.device = device,
                                 .slots = only_receives ? 1 : spec->rounds,
                                 .slot_bytes = largest * (only_receives ? 1 : spec->round_batches),
                                 .only_receives = only_receives};
    TRY(context_find(&gpu->context, err));
    TRY(ring_create(&gpu->ring_spec, &gpu->ring, err));
    at_exit_precede_cuda();
    return RIFFLE_OK;
}

static riffle_status create_nccl_comm(fanout *fanout, communicator *siblings, riffle_error *err) {
    fanout_id id = {0};
    TRY(comm_agree(siblings, siblings->rank == 0 ? fanout_make_id(fanout, &id, err) : RIFFLE_OK,
                   err));
    TRY(comm_broadcast(siblings, &id, sizeof id, 0, err));
    return fanout_join(fanout, &id, siblings->rank, siblings->size, err);
}

/* Collective. Uses the trainer's `nccl_comm`, or a new one if that is NULL. */
static riffle_status connect_siblings(gpu_state *gpu, communicator *siblings, void *nccl_comm,
                                      riffle_error *err) {
    uint64_t gave[] = {nccl_comm != NULL, nccl_comm == NULL};
    TRY(comm_agree_with_maxima(
        siblings, fanout_create(gpu->timeout, nccl_comm != NULL, &gpu->fanout, err), gave, 2, err));
    if (gave[0] && gave[1])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "only some ranks gave an NCCL communicator; give one on all or on none");
    TRY(comm_agree(siblings,
                   nccl_comm ? fanout_adopt(gpu->fanout, nccl_comm, siblings->size, err)
                             : create_nccl_comm(gpu->fanout, siblings, err),
                   err));
    int first[] = {fanout_rank(gpu->fanout), siblings->job_rank};
    TRY(comm_broadcast(siblings, first, sizeof first, 0, err));
    const riffle_status status = fanout_set_root(gpu->fanout, first[0], first[1], err);
    gpu->may_hang = status != RIFFLE_OK && status != RIFFLE_ERR_USAGE;
    return status;
}

static riffle_status gpu_open(output *self, const output_spec *spec, riffle_error *err) {
    riffle_status status = create_ring(self, spec, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "`device: cuda`: ");
    if (!spec->nccl_siblings)
        return status;
    TRY(comm_agree(spec->nccl_siblings, status, err));
    status = connect_siblings(self->gpu_state, spec->nccl_siblings, spec->config->nccl_comm, err);
    if (status != RIFFLE_OK)
        error_append(err, " (for `fanout: nccl`; `fanout: host` needs no NCCL)");
    return status;
}

static uint32_t slot_of(const gpu_state *gpu, uint64_t round) {
    return (uint32_t)(round % gpu->ring_spec.slots);
}

static riffle_status pack_and_send(output *self, uint32_t slot, const compact_rows *all,
                                   staged_batch *staged, riffle_error *err) {
    const gpu_state *gpu = self->gpu_state;
    const packet_shape shape = packet_for(gpu, all), *packet = &shape;
    char *pinned;
    self->waits_for_gpu = true;
    const riffle_status status = ring_acquire(gpu->ring, slot, &pinned, err);
    self->waits_for_gpu = false;
    TRY(status);
    size_t used = 0;
    for (uint32_t first = 0; first < all->count; first += packet->rows) {
        const compact_rows rows = compact_rows_slice(all, &packet->format, first, packet->rows);
        riffle_batch bounds = {.cu_seqlens = packet_write_rows(packet, &rows, pinned + used)};
        expand_batch(&self->expander, &rows, &bounds);
        expand_real_bounds(&self->expander, &rows, bounds.cu_seqlens,
                           bounds.cu_seqlens + bounds.sequence_count + 1);
        *staged++ = (staged_batch){used, bounds.sequence_count, bounds.max_seqlen};
        used += packet_bytes(packet, (uint32_t)bounds.sequence_count);
    }
    return ring_send(gpu->ring, slot, used, err);
}

static riffle_status gpu_stage(output *self, uint64_t round, const compact_rows *rows,
                               staged_batch *staged, riffle_error *err) {
    const gpu_state *gpu = self->gpu_state;
    thread_state before;
    TRY(context_enter(gpu->context, &before, err));
    return context_leave(gpu->context, before,
                         pack_and_send(self, slot_of(gpu, round), rows, staged, err), err);
}

static expand_outputs outputs_of(const riffle_batch *batch) {
    return (expand_outputs){.id_bytes = batch->id_type == RIFFLE_INT64 ? 8 : 4,
                            .input_ids = batch->input_ids,
                            .labels = batch->labels,
                            .position_ids = batch->position_ids,
                            .loss_mask = batch->loss_mask,
                            .cu_seqlens = batch->cu_seqlens,
                            .samples = batch->samples,
                            .sources = batch->sources,
                            .padding_mask = batch->padding_mask,
                            .cu_seqlens_padded = batch->cu_seqlens_padded};
}

static riffle_status gpu_check(output *self, const riffle_batch *batch, riffle_error *err) {
    const gpu_state *gpu = self->gpu_state;
    if (gpu->fanout && device_is_per_thread_stream(batch->stream))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: NCCL may mistake cudaStreamPerThread for another thread's "
                    "stream; create a stream");
    const expand_outputs outputs = outputs_of(batch);
    thread_state before;
    TRY(context_enter(gpu->context, &before, err));
    return context_leave(gpu->context, before,
                         ring_check_request(gpu->ring, &outputs, batch->stream, err), err);
}

static riffle_status gpu_deliver(output *self, uint64_t round, const compact_rows *rows,
                                 const staged_batch *staged, riffle_batch *batch,
                                 riffle_error *err) {
    const gpu_state *gpu = self->gpu_state;
    const ring_delivery work = {.slot = slot_of(gpu, round),
                                .offset = gpu->ring_spec.only_receives ? 0 : staged->offset,
                                .job = {.shape = packet_for(gpu, rows),
                                        .part = self->expander.part,
                                        .sequences = (uint32_t)staged->sequence_count,
                                        .out = outputs_of(batch)},
                                .fanout = gpu->fanout,
                                .stream = batch->stream};
    thread_state before;
    TRY(context_enter(gpu->context, &before, err));
    TRY(context_leave(gpu->context, before, ring_deliver(gpu->ring, &work, err), err));
    expand_count(&self->expander, rows, batch);
    const bool has_bounds = batch->cu_seqlens || batch->cu_seqlens_padded;
    batch->sequence_count = has_bounds ? staged->sequence_count : 0;
    batch->max_seqlen = has_bounds ? staged->max_seqlen : 0;
    return RIFFLE_OK;
}

static riffle_status drain_and_free(gpu_state *gpu, riffle_error *err) {
    const riffle_status status = ring_drain(gpu->ring, gpu->timeout, err);
    if (status == RIFFLE_ERR_TIMEOUT && gpu->fanout)
        error_append(err, "; under `fanout: nccl`, it may also be waiting for another rank");
    TRY(status);
    TRY(fanout_destroy(gpu->fanout, err));
    ring_destroy(gpu->ring);
    return RIFFLE_OK;
}

static riffle_status gpu_close(output *self, riffle_error *err) {
    gpu_state *gpu = self->gpu_state;
    if (!gpu || gpu->may_hang)
        return RIFFLE_OK;
    if (gpu->ring) {
        thread_state before;
        TRY(context_enter(gpu->context, &before, err));
        TRY(context_leave(gpu->context, before, drain_and_free(gpu, err), err));
    }
    free(gpu->context);
    free(gpu);
    return RIFFLE_OK;
}

const output_ops gpu_output = {.open = gpu_open,
                               .stage = gpu_stage,
                               .check = gpu_check,
                               .deliver = gpu_deliver,
                               .close = gpu_close};
