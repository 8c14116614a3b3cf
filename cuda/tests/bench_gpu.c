/* Riffle's way onto the GPU against the usual one, at 8 x 4096 tokens a batch. Both start from
 * uint16 rows in host memory, and end with int64 inputs and labels on the GPU. */
#include "base/arithmetic.h"
#include "base/quantile.h"
#include "cuda/device.h"
#include "cuda/tests/harness.h"
#include "cuda/tests/spin.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 8, SEQ_LEN = 4096, TOKENS = ROWS * SEQ_LEN, REPEATS = 5, HOST_BUFFERS = 4 };
#define IDS_BYTES (TOKENS * sizeof(int64_t))
#define STEP_TIME (5 * MILLISECOND)

typedef struct bench {
    harness *source;
    cudaStream_t stream;
    expand_outputs out; /* the labels follow the inputs */
    int64_t *pinned;
    cudaEvent_t copied[HOST_BUFFERS];
    uint32_t batches;
} bench;

static double *allocate(size_t count) {
    return calloc(count, sizeof(double));
}

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
widen(int64_t *restrict ids, const uint16_t *restrict tokens) {
    for (size_t i = 0; i < SEQ_LEN; i++)
        ids[i] = tokens[i];
}

/* At its best: vectorised, in one copy, and with the next batches widened during that copy. */
static void widen_and_copy(bench *self, uint32_t number) {
    int64_t *ids = self->pinned + (size_t)(number % HOST_BUFFERS) * 2 * TOKENS;
    const char *rows = harness_batch(self->source, number)->tokens;
    MUST_CUDA(cudaEventSynchronize(self->copied[number % HOST_BUFFERS]));
    for (size_t row = 0; row < ROWS; row++) {
        const uint16_t *tokens =
            (const uint16_t *)(rows + row * self->source->shape.format.row_bytes);
        widen(ids + row * SEQ_LEN, tokens);
        widen(ids + TOKENS + row * SEQ_LEN, tokens + 1);
    }
    MUST_CUDA(cudaMemcpyAsync(self->out.input_ids, ids, 2 * IDS_BYTES, cudaMemcpyHostToDevice,
                              self->stream));
    MUST_CUDA(cudaEventRecord(self->copied[number % HOST_BUFFERS], self->stream));
}

static void take_from_ring(bench *self, uint32_t number) {
    (void)number;
    harness_next(self->source, &self->out, self->stream);
}

static double tokens_per_second(bench *self, void (*take)(bench *, uint32_t)) {
    const uint64_t start = clock_now();
    for (uint32_t number = 0; number < self->batches; number++)
        take(self, number);
    MUST_CUDA(cudaStreamSynchronize(self->stream));
    return (double)self->batches * TOKENS / clock_seconds(clock_now() - start);
}

static const char *verdict(bool is_met) {
    return is_met ? "met" : "MISSED";
}

static void measure_throughput(bench *self) {
    double usual[REPEATS], ours[REPEATS], ratios[REPEATS];
    for (int repeat = -1; repeat < REPEATS; repeat++) { /* the first warms up */
        const int i = repeat < 0 ? 0 : repeat;
        usual[i] = tokens_per_second(self, widen_and_copy);
        ours[i] = tokens_per_second(self, take_from_ring);
        ratios[i] = ours[i] / usual[i];
    }
    printf("widening on the host   %8.0f Mtok/s\n", quantile(usual, REPEATS, 0.5) / 1e6);
    printf("Riffle's ring          %8.0f Mtok/s: %.2f times that (3 or more: %s)\n",
           quantile(ours, REPEATS, 0.5) / 1e6, quantile(ratios, REPEATS, 0.5),
           verdict(quantile(ratios, REPEATS, 0.5) >= 3));
}

/* The stream's microseconds between one step's kernel and the next. With no batch, that is what two
 * events cost. With one, the expand kernel is in it too. */
static void measure_gaps(bench *self, bool takes_batches, size_t steps, double *gaps,
                         double *host_times) {
    cudaEvent_t *marks = calloc(2 * steps, sizeof(cudaEvent_t));
    for (size_t i = 0; i < 2 * steps; i++)
        MUST_CUDA(cudaEventCreateWithFlags(&marks[i], cudaEventDefault));
    for (size_t step = 0; step < steps; step++) {
        MUST_CUDA(spin_launch(STEP_TIME, self->stream));
        MUST_CUDA(cudaEventRecord(marks[2 * step], self->stream));
        if (takes_batches)
            take_from_ring(self, 0);
        host_times[step] = (double)self->source->deliver_time / MICROSECOND;
        MUST_CUDA(cudaEventRecord(marks[2 * step + 1], self->stream));
        /* The host stays ahead, but not far: a full launch queue would count as host time. */
        if (step % 8 == 7)
            clock_sleep(7 * STEP_TIME);
    }
    MUST_CUDA(cudaStreamSynchronize(self->stream));
    for (size_t step = 0; step < steps; step++) {
        float milliseconds;
        MUST_CUDA(cudaEventElapsedTime(&milliseconds, marks[2 * step], marks[2 * step + 1]));
        gaps[step] = 1e3 * milliseconds;
        MUST_CUDA(cudaEventDestroy(marks[2 * step]));
        MUST_CUDA(cudaEventDestroy(marks[2 * step + 1]));
    }
    free(marks);
}

static void measure_steps(bench *self) {
    const size_t steps = max_u64(self->batches / 40, 2);
    double *idle = allocate(steps), *gaps = allocate(steps), *host_times = allocate(steps);
    measure_gaps(self, false, steps, idle, host_times);
    measure_gaps(self, true, steps, gaps, host_times);
    printf("host time to hand over   median %.1f us, 99th percentile %.1f us (under 15: %s)\n",
           quantile(host_times, steps, 0.5), quantile(host_times, steps, 0.99),
           verdict(quantile(host_times, steps, 0.5) < 15));
    printf("between 5 ms kernels     median %.1f us, longest %.1f us; with no batch, %.1f and %.1f "
           "us\n"
           "                         (target: no gap, so only the few us of the expand kernel)\n",
           quantile(gaps, steps, 0.5), quantile(gaps, steps, 1), quantile(idle, steps, 0.5),
           quantile(idle, steps, 1));
    free(idle);
    free(gaps);
    free(host_times);
}

/* An argument is the batches in each measurement. The ring is shaped as the loader's default one.
 */
int main(int argc, char **argv) {
    harness_find_gpu();
    const harness_spec spec = {.rows = ROWS,
                               .seq_len = SEQ_LEN,
                               .width = 2,
                               .part = {1, SEQ_LEN},
                               .document_length = 1000,
                               .batches = 128,
                               .slots = 9,
                               .calls = 13};
    bench self = {.source = harness_create(&spec),
                  .stream = new_stream(),
                  .out.id_bytes = sizeof(int64_t),
                  .batches = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 20000};
    MUST(device_allocate(2 * IDS_BYTES, &self.out.input_ids, &fault));
    self.out.labels = (char *)self.out.input_ids + IDS_BYTES;
    MUST_CUDA(
        cudaHostAlloc((void **)&self.pinned, 2 * IDS_BYTES * HOST_BUFFERS, cudaHostAllocDefault));
    for (int i = 0; i < HOST_BUFFERS; i++)
        MUST_CUDA(cudaEventCreateWithFlags(&self.copied[i],
                                           cudaEventDisableTiming | cudaEventBlockingSync));
    measure_throughput(&self);
    measure_steps(&self);
    for (int i = 0; i < HOST_BUFFERS; i++)
        MUST_CUDA(cudaEventDestroy(self.copied[i]));
    MUST_CUDA(cudaFreeHost(self.pinned));
    device_free(self.out.input_ids);
    MUST_CUDA(cudaStreamDestroy(self.stream));
    harness_destroy(self.source);
    return 0;
}
