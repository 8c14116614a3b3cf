/* The tests of cuda/. They run on a GPU, and on the double. */
#include "base/arithmetic.h"
#include "cuda/device.h"
#include "cuda/tests/outputs.h"
#include "cuda/tests/spin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static const harness_spec small = {.rows = 3,
                                   .seq_len = 64,
                                   .width = 2,
                                   .part = {1, 64},
                                   .document_length = 20,
                                   .has_padding = true,
                                   .batches = 97,
                                   .slots = 2,
                                   .calls = 3};

static void kernel_equals_the_slow_way(void) {
    static const row_part parts[] = {{1, 1},
                                     {1, 7},
                                     {1, 4096},
                                     {1, 12, {24}},
                                     {1, 5, {10}},
                                     {2, 4, {4, 40}},
                                     {2, 3, {0, 21}},
                                     {2, 512, {1536, 2048}},
                                     {2, 1, .rank = 1, .ranks = 2},
                                     {2, 8, .rank = 0, .ranks = 3},
                                     {2, 8, .rank = 2, .ranks = 3},
                                     {2, 512, .rank = 1, .ranks = 4}};
    static const uint32_t lengths[] = {1, 7, 4096, 36, 15, 48, 24, 4096, 4, 48, 48, 4096},
                          documents[] = {1, 3, 1000};
    unsigned seed = 1;
    cudaStream_t stream = new_stream();
    for (uint32_t trial = 0; trial < 12 * LENGTH_OF(parts); trial++) {
        harness_spec spec = small;
        spec.part = parts[trial / 12], spec.seq_len = lengths[trial / 12];
        spec.has_marks = trial % 12 >= 4, spec.has_labels = trial % 12 >= 8;
        spec.is_aligned = trial % 4 >= 2, spec.pad_id = rand_r(&seed) % 2 ? HARNESS_EOS : 100000;
        spec.width = trial % 2 ? 4 : 2, spec.document_length = documents[trial % 3];
        spec.rows = 1 + (uint32_t)rand_r(&seed) % 8, spec.batches = 6;
        harness *source = harness_create(&spec);
        for (unsigned number = 0; number < 6; number++) {
            const unsigned wanted = number < 4 ? ALL_OUTPUTS : (unsigned)rand_r(&seed);
            outputs buffers = outputs_create(source, number & 1 ? 4 : 8, wanted, number & 2);
            harness_next(source, &buffers.out, stream);
            MUST(device_await(stream, TEST_TIMEOUT, &fault));
            outputs_check(&buffers, source, number);
        }
        harness_destroy(source);
    }
    MUST_CUDA(cudaStreamDestroy(stream));
}

/* With no wait in between, on streams that fall behind by turns. */
static void take_many(const harness_spec *spec) {
    enum { COUNT = 150, STREAMS = 3 };
    harness *source = harness_create(spec);
    cudaStream_t streams[STREAMS] = {new_stream(), new_stream(), NULL};
    outputs buffers[COUNT];
    for (int i = 0; i < COUNT; i++)
        buffers[i] = outputs_create(source, 8, ALL_OUTPUTS, false);
    unsigned seed = 2;
    for (int i = 0; i < COUNT; i++) {
        cudaStream_t stream = streams[rand_r(&seed) % STREAMS];
        if (rand_r(&seed) % 10 == 0)
            MUST_CUDA(spin_launch(2 * MILLISECOND, stream));
        harness_next(source, &buffers[i].out, stream);
    }
    for (int i = 0; i < STREAMS; i++)
        MUST(device_await(streams[i], TEST_TIMEOUT, &fault));
    for (int i = 0; i < COUNT; i++)
        outputs_check(&buffers[i], source, (uint64_t)i);
    MUST_CUDA(cudaStreamDestroy(streams[0]));
    MUST_CUDA(cudaStreamDestroy(streams[1]));
    harness_destroy(source);
}

static void slots_are_reused_only_when_all_streams_are_done(void) {
    take_many(&small);
}

typedef struct gate {
    atomic_bool is_open, was_passed;
} gate;

static void wait_at_gate(void *argument) {
    gate *self = argument;
    for (const uint64_t start = clock_now();
         !self->is_open && clock_back_off(start) < TEST_TIMEOUT;)
        continue;
    self->was_passed = true;
}

static void delivering_does_not_wait_for_the_gpu(void) {
    harness *source = harness_create(&small);
    outputs buffers = outputs_create(source, 8, REUSABLE_OUTPUTS, false);
    cudaStream_t stream = new_stream();
    gate shut = {0};
    MUST_CUDA(cudaLaunchHostFunc(stream, wait_at_gate, &shut));
    for (uint32_t i = 0; i < small.slots * small.calls; i++)
        harness_next(source, &buffers.out, stream);
    CHECK(!shut.was_passed && device_await(stream, MILLISECOND, &fault) == RIFFLE_ERR_TIMEOUT);
    shut.is_open = true;
    MUST(device_await(stream, TEST_TIMEOUT, &fault));
    outputs_check(&buffers, source, source->taken - 1);
    MUST_CUDA(cudaStreamDestroy(stream));
    harness_destroy(source);
}

static void a_graph_capture_is_neither_broken_nor_fed(void) {
    harness *source = harness_create(&small);
    outputs buffers = outputs_create(source, 4, REUSABLE_OUTPUTS, false);
    cudaStream_t stream = new_stream(), captured = new_stream();
    cudaGraph_t graph;
    MUST_CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    CHECK(ring_check_request(source->ring, &buffers.out, captured, &fault) == RIFFLE_ERR_USAGE);
    for (int i = 0; i < 30; i++)
        harness_next(source, &buffers.out, stream);
    MUST_CUDA(cudaStreamEndCapture(captured, &graph));
    MUST_CUDA(cudaGraphDestroy(graph));
    MUST(device_await(stream, TEST_TIMEOUT, &fault));
    outputs_check(&buffers, source, 29);
    MUST_CUDA(cudaStreamDestroy(stream));
    MUST_CUDA(cudaStreamDestroy(captured));
    harness_destroy(source);
}

static void host_memory_is_refused_by_name(void) {
    harness *source = harness_create(&small);
    int64_t pageable[1];
    void *on_host[] = {pageable, NULL};
    MUST_CUDA(cudaHostAlloc(&on_host[1], sizeof pageable, cudaHostAllocDefault));
    for (size_t i = 0; i < LENGTH_OF(on_host); i++) {
        const expand_outputs out = {.labels = on_host[i]};
        CHECK(ring_check_request(source->ring, &out, NULL, &fault) == RIFFLE_ERR_USAGE);
        CHECK(strstr(fault.message, "`labels` is host memory"));
    }
    MUST_CUDA(cudaFreeHost(on_host[1]));
    harness_destroy(source);
}

typedef struct member {
    fanout_id id;
    int rank, size;
} member;

static void *run_member(void *argument) {
    const member *self = argument;
    const int root = self->size - 1;
    harness_spec spec = small;
    spec.only_receives = self->rank != root;
    spec.slots = spec.only_receives ? 1 : spec.slots;
    MUST_CUDA(cudaSetDevice(self->rank));
    MUST(fanout_create(TEST_TIMEOUT, false, &spec.fanout, &fault));
    MUST(fanout_join(spec.fanout, &self->id, self->rank, self->size, &fault));
    MUST(fanout_set_root(spec.fanout, root, 1234, &fault));
    take_many(&spec);
    MUST(fanout_destroy(spec.fanout, &fault));
    return NULL;
}

static void nccl_gives_every_gpu_the_roots_batches(void) {
    enum { MEMBERS_MAX = 3 };
    if (!RIFFLE_HAS_NCCL) {
        puts("SKIPPED: built without NCCL");
        return;
    }
    int gpus;
    MUST_CUDA(cudaGetDeviceCount(&gpus));
    member first = {.size = gpus < MEMBERS_MAX ? gpus : MEMBERS_MAX}, members[MEMBERS_MAX];
    if (first.size == 1)
        puts("NOTE: with one GPU, the communicator has one rank, and nothing is received");
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
    fanout *maker;
    MUST(fanout_create(TEST_TIMEOUT, false, &maker, &fault));
    MUST(fanout_make_id(maker, &first.id, &fault));
    MUST(fanout_destroy(maker, &fault));
    pthread_t threads[MEMBERS_MAX];
    for (int rank = 0; rank < first.size; rank++) {
        members[rank] = first;
        members[rank].rank = rank;
        CHECK(pthread_create(&threads[rank], NULL, run_member, &members[rank]) == 0);
    }
    for (int rank = 0; rank < first.size; rank++)
        pthread_join(threads[rank], NULL);
}

#define RUN(test)                                                                                  \
    if (argc == 1 || strstr(#test, argv[1]))                                                       \
    ran += (puts(#test), (test)(), 1)

/* An argument picks the tests whose names hold it. */
int main(int argc, char **argv) {
    int ran = 0;
    harness_find_gpu();
    RUN(kernel_equals_the_slow_way);
    RUN(slots_are_reused_only_when_all_streams_are_done);
    RUN(delivering_does_not_wait_for_the_gpu);
    RUN(a_graph_capture_is_neither_broken_nor_fed);
    RUN(host_memory_is_refused_by_name);
    RUN(nccl_gives_every_gpu_the_roots_batches);
    CHECK(ran > 0);
    printf("%d tests ran, and none failed\n", ran);
    return 0;
}
