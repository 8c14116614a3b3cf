/* The kernels, run on the host. The expand kernel is the real code. */
#include "base/clock.h"
#include "cuda/expand.h"
#include "cuda/expand_thread.h"
#include "cuda/tests/double/model.h"
#include "cuda/tests/spin.h"

static atomic_bool is_loaded;

cudaError_t expand_load(void) {
    ENTER(cudaErrorNoKernelImageForDevice);
    note_slow_call(__func__);
    is_loaded = true;
    return cudaSuccess;
}

/* Backwards, since a GPU keeps no order among threads. */
static void run_expand(void *data) {
    const expand_job *job = data;
    const uint32_t lanes = expand_lanes(job);
    for (uint32_t thread = expand_thread_count(job, lanes); thread-- > 0;)
        expand_thread(job, lanes, thread);
}

static void *output(cudaStream_t stream, void *address, size_t bytes) {
    return address ? memory_use(stream, address, bytes, true) : NULL;
}

cudaError_t expand_launch(const expand_job *job, cudaStream_t stream) {
    ENTER(cudaErrorLaunchFailure);
    if (!is_loaded)
        rule_broken("the first launch of a kernel that was not loaded would wait for the GPU");
    stream = stream_resolve(stream);
    const size_t rows = job->shape.rows, ids = rows * expand_row_length(job);
    expand_job on_host = *job;
    expand_outputs *out = &on_host.out;
    on_host.packet =
        memory_use(stream, job->packet, packet_bytes(&job->shape, job->sequences), false);
    out->input_ids = output(stream, out->input_ids, ids * out->id_bytes);
    out->labels = output(stream, out->labels, ids * out->id_bytes);
    out->position_ids = output(stream, out->position_ids, ids * out->id_bytes);
    out->loss_mask = output(stream, out->loss_mask, ids);
    out->cu_seqlens = output(stream, out->cu_seqlens, (job->sequences + 1) * sizeof(int32_t));
    out->samples = output(stream, out->samples, rows * sizeof(int64_t));
    out->sources = output(stream, out->sources, rows * sizeof(int32_t));
    out->padding_mask = output(stream, out->padding_mask, ids);
    out->cu_seqlens_padded =
        output(stream, out->cu_seqlens_padded, (job->sequences + 1) * sizeof(int32_t));
    stream_queue(stream, run_expand, &on_host, sizeof on_host);
    return cudaSuccess;
}

static void run_spin(void *duration) {
    clock_sleep(*(uint64_t *)duration);
}

cudaError_t spin_launch(uint64_t duration, cudaStream_t stream) {
    ENTER(cudaErrorLaunchFailure);
    stream_queue(stream_resolve(stream), run_spin, &duration, sizeof duration);
    return cudaSuccess;
}
