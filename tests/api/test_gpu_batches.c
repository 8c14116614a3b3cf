/* The whole loader under `device: cuda`, on the double. */
#include "base/arithmetic.h"
#include "cuda/device.h"
#include "cuda/expand_thread.h"
#include "cuda/tests/double/double.h"
#include "cuda/tests/spin.h"
#include "runtime/output/expand.h"
#include "tests/support/checker.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(gpu, .init = workspace_enter, .fini = workspace_leave, LABELS("cuda threads"));

static const reference_job job = {.seq_len = 16, .sources = {{"web", 3000, .has_eos = true}}};

Test(gpu, random_jobs_match_the_reference_through_seeks) {
    for (int trial = 0; trial < trials(40); trial++) {

        const int cp = 1 + (int)random_below(3), batch = 1 + (int)random_below(5);
        const reference_job drawn = random_job_of_length(2 * (uint64_t)cp * (1 + random_below(20)));
        write_sources(&drawn, (storage){.width = 2 << random_below(2)});
        checker check = checker_for(&drawn, 400);
        check.id_type = trial % 2 ? RIFFLE_INT32 : RIFFLE_INT64;
        check.split = random_below(2) ? SPLIT_CONTIGUOUS : SPLIT_ZIGZAG;
        riffle_config *config = settings_for(
            &drawn, "device=cuda batch=%d layout.cp=%d cp_split=%s read_ahead=%dKi", batch, cp,
            check.split == SPLIT_CONTIGUOUS ? "contiguous" : "zigzag", trial % 8);
        riffle_loader *loader = open_replica(config, (int)random_below(2 * (uint64_t)cp), 2 * cp);
        for (int segment = 0; segment < 3; segment++) {
            MUST_FOLLOW(&check, loader, 40);
            MUST(riffle_seek(loader, random_below(check.count / 2 + 1), &problem));
        }
        MUST(riffle_close(loader));
        cr_assert_eq(double_live_objects(), 0);
        checker_free(&check);
    }
}

Test(gpu, cut_sequence_by_sequence_match_the_reference) {
    for (int trial = 0; trial < trials(16); trial++) {
        const int cp = 2 + (int)random_below(3), batch = 1 + (int)random_below(5);
        const reference_job drawn = random_job_to_cut(cp);
        write_sources(&drawn, (storage){.width = 2 << random_below(2)});
        checker check = checker_for(&drawn, 300);
        check.id_type = trial % 2 ? RIFFLE_INT32 : RIFFLE_INT64;
        check.split = SPLIT_DOCUMENTS;
        riffle_config *config = settings_for(
            &drawn, "device=cuda batch=%d layout.cp=%d cp_split=documents read_ahead=%dKi", batch,
            cp, trial % 8);
        riffle_loader *loader = open_replica(config, (int)random_below(2 * (uint64_t)cp), 2 * cp);
        MUST_FOLLOW(&check, loader, SIZE_MAX);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

enum { ROWS = 3, LENGTH = 48, IDS = ROWS * LENGTH, ROW_BYTES = 512 };

typedef struct buffers {
    _Alignas(16) int64_t ids[3][IDS];
    uint8_t mask[IDS], padding[IDS];
    int32_t bounds[IDS + 1], real[IDS + 1], sources[ROWS];
    int64_t samples[ROWS];
} buffers;

Test(gpu, the_kernels_threads_write_what_the_cpu_writes) {
    static const row_part parts[] = {{1, LENGTH}, {1, 6, {42}}, {2, 8, {8, 32}}, {2, 3, {0, 45}}};
    static _Alignas(ROW_ALIGNMENT) char tokens[ROWS * ROW_BYTES], packet[4096];
    for (unsigned trial = 0; trial < 800; trial++) {
        const uint64_t eos = random_below(3);
        const expander cpu = {kernels_available()[0],
                              {LENGTH, trial & 4 ? 4 : 2, ROW_BYTES, trial & 16 ? ROW_BYTES / 2 : 0,
                               trial & 48 ? 1 : 0, trial % 3 > 0, 5},
                              parts[trial % 4],
                              &eos};
        uint64_t marks[MARK_PLANES * ROWS];
        for (int i = 0; i < MARK_PLANES * ROWS; i++)
            marks[i] = random_below(UINT64_MAX);
        row_info info[ROWS];
        for (int row = 0; row < ROWS; row++)
            info[row] = random_below(6) ? (row_info){row + 9, 0, 2 + (uint32_t)random_below(LENGTH)}
                                        : FILLER_ROW;
        /* Without labels of its own, a row has none past its tokens. */
        for (size_t row = 0; row < ROWS && cpu.format.labels_offset == 0; row++)
            marks[MARK_PLANES * row] |= UINT64_MAX << info[row].tokens;
        for (size_t at = 0; at < sizeof tokens; at += cpu.format.width)
            memcpy(tokens + at,
                   &(uint32_t){(uint32_t)random_below(random_below(2) ? 4 : INT32_MAX)},
                   cpu.format.width);
        buffers a, b;
        memset(&a, 0, sizeof a), memset(&b, 0, sizeof b);
        const compact_rows rows = {ROWS, info, tokens, cpu.format.mark_words ? marks : NULL, NULL};
        riffle_batch batch = {0,
                              trial & 8 ? RIFFLE_INT32 : RIFFLE_INT64,
                              a.ids[0],
                              a.ids[1],
                              a.ids[2],
                              a.mask,
                              a.real,
                              a.samples,
                              a.sources,
                              .padding_mask = a.padding,
                              .cu_seqlens_padded = a.bounds};
        expand_batch(&cpu, &rows, &batch);
        const expand_job work = {packet,
                                 {ROWS, cpu.format},
                                 cpu.part,
                                 (uint32_t)batch.sequence_count,
                                 {trial & 8 ? 4 : 8, b.ids[0], b.ids[1], b.ids[2], b.mask, b.real,
                                  b.samples, b.sources, b.padding, b.bounds}};
        int32_t *bounds = packet_write_rows(&work.shape, &rows, packet);
        memcpy(bounds, a.bounds, sizeof a.bounds);
        memcpy(bounds + work.sequences + 1, a.real, sizeof a.real);
        for (uint32_t thread = 0, lanes = expand_lanes(&work);
             thread < expand_thread_count(&work, lanes); thread++)
            expand_thread(&work, lanes, thread);
        cr_assert(memcmp((char *)&a, (char *)&b, sizeof a) == 0, "trial %u", trial);
    }
}

static riffle_batch batch_on_gpu(void) {
    riffle_batch batch = RIFFLE_BATCH_INIT;
    MUST(device_allocate(16 * sizeof(int64_t), &batch.input_ids, &problem));
    return batch;
}

Test(gpu, next_neither_allocates_nor_waits_for_the_gpu) {
    write_sources(&job, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda read_ahead=1Ki"), 0, 1);
    riffle_batch batch = batch_on_gpu();
    const uint64_t before = double_slow_calls();
    for (int i = 0; i < 500; i++)
        MUST(riffle_next(loader, &batch, &problem));
    cr_assert(before > 0 && double_slow_calls() == before);
    MUST(riffle_close(loader));
    device_free(batch.input_ids);
}

static int gpu_chosen(const char *extra) {
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda %s", extra), 0, 1);
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_get_info(loader, &info, &problem));
    checker check = checker_for(&job, 100);
    MUST_FOLLOW(&check, loader, 9);
    MUST(riffle_close(loader));
    checker_free(&check);
    return info.gpu;
}

Test(gpu, the_innermost_launcher_picks_the_gpu) {
    write_sources(&job, (storage){0});
    unsetenv("SLURM_LOCALID"), unsetenv("OMPI_COMM_WORLD_LOCAL_RANK"), unsetenv("LOCAL_RANK");
    setenv("DOUBLE_CONTEXTS", "6", 1);
    cudaSetDevice(6);
    cr_assert_eq(gpu_chosen(""), 6);
    setenv("SLURM_LOCALID", "3", 1);
    cr_assert_eq(gpu_chosen("gpu=current"), 6);
    cr_assert_eq(gpu_chosen(""), 3);
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", "5", 1);
    cr_assert_eq(gpu_chosen(""), 5);
    setenv("LOCAL_RANK", "10", 1);
    cr_assert_eq(gpu_chosen(""), 2);
    setenv("LOCAL_RANK", "4", 1);
    MUST(riffle_close(open_replica(settings_for(&job, "device=cuda layout.pp=3"), 1, 3)));
    int of_middle_stage;
    cr_assert(cudaGetDevice(&of_middle_stage) == cudaSuccess && of_middle_stage == 4);
    setenv("DOUBLE_GPUS", "1", 1); /* as under --gpus-per-task */
    cr_assert_eq(gpu_chosen(""), 0);
}

Test(gpu, the_trainers_gpu_counts_unless_the_settings_choose) {
    write_sources(&job, (storage){0});
    setenv("DOUBLE_CONTEXTS", "2", 1), setenv("LOCAL_RANK", "3", 1);
    for (int is_set = 0; is_set < 2; is_set++) {
        riffle_config *config = settings_for(&job, "device=cuda %s", is_set ? "gpu=local" : "");
        riffle_config_set_default_gpu(config, 5);
        riffle_loader *loader = open_replica(config, 0, 1);
        riffle_info info = RIFFLE_INFO_INIT;
        MUST(riffle_get_info(loader, &info, &problem));
        cr_assert_eq(info.gpu, is_set ? 3 : 5);
        MUST(riffle_close(loader));
    }
}

Test(gpu, buffers_elsewhere_are_refused_and_nothing_is_lost) {
    write_sources(&job, (storage){0});
    setenv("DOUBLE_CONTEXTS", "2", 1);
    cudaSetDevice(1);
    riffle_batch batch = batch_on_gpu();
    cudaSetDevice(2);
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda gpu=current"), 0, 1);
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "`input_ids` is on GPU 1");
    device_free(batch.input_ids);
    batch.input_ids = notices;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "is host memory");
    cudaHostAlloc(&batch.input_ids, 16 * sizeof(int64_t), cudaHostAllocDefault);
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "is host memory");
    cudaFreeHost(batch.input_ids);
    checker check = checker_for(&job, 100);
    cr_assert_eq(riffle_position(loader), 0);
    MUST_FOLLOW(&check, loader, 9);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(gpu, buffers_that_take_turns_are_checked_once_and_refused_ones_always) {
    write_sources(&job, (storage){0});
    /* The fifth check fails. Two buffers pass one each, and the refused one takes two. */
    setenv("DOUBLE_FAIL", "cudaPointerGetAttributes", 1);
    setenv("DOUBLE_FAIL_AFTER", "4", 1);
    riffle_batch batches[] = {batch_on_gpu(), batch_on_gpu(), batch_on_gpu()};
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda"), 0, 1);
    riffle_batch on_host = RIFFLE_BATCH_INIT;
    on_host.input_ids = notices;
    for (size_t turn = 0; turn < 2; turn++)
        MUST(riffle_next(loader, &batches[turn], &problem));
    for (int attempt = 0; attempt < 2; attempt++)
        MUST_FAIL(riffle_next(loader, &on_host, &problem), RIFFLE_ERR_USAGE, "is host memory");
    for (size_t turn = 0; turn < 6; turn++)
        MUST(riffle_next(loader, &batches[turn % 2], &problem));
    MUST_FAIL(riffle_next(loader, &batches[2], &problem), RIFFLE_ERR_CUDA, "look at a buffer");
    MUST(riffle_close(loader));
    for (size_t i = 0; i < LENGTH_OF(batches); i++)
        device_free(batches[i].input_ids);
}

typedef struct other_thread {
    riffle_loader *loader;
    riffle_batch batch;
    int gpu; /* that it chooses for itself; or 0, for it to choose none */
    int calls_that_went_well;
} other_thread;

static void note_call(other_thread *self, riffle_status status) {
    int current;
    cudaGetDevice(&current);
    self->calls_that_went_well += status == RIFFLE_OK && current == self->gpu;
}

static void *use_and_close(void *argument) {
    other_thread *self = argument;
    if (self->gpu != 0)
        cudaSetDevice(self->gpu);
    note_call(self, riffle_next(self->loader, &self->batch, NULL));
    note_call(self, riffle_seek(self->loader, 50, NULL));
    note_call(self, riffle_next(self->loader, &self->batch, NULL));
    note_call(self, riffle_close(self->loader));
    return NULL;
}

/* The double aborts if GPU 0, where a new thread begins, gets a context. */
Test(gpu, another_thread_keeps_its_gpu_and_makes_no_context) {
    write_sources(&job, (storage){0});
    setenv("LOCAL_RANK", "3", 1);
    for (int gpu = 0; gpu < 2; gpu++) {
        other_thread other = {open_replica(settings_for(&job, "device=cuda"), 0, 1), .gpu = gpu};
        other.batch = batch_on_gpu();
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, use_and_close, &other), 0);
        pthread_join(thread, NULL);
        cr_assert_eq(other.calls_that_went_well, 4);
        device_free(other.batch.input_ids);
        cr_assert_eq(double_live_objects(), 0);
        setenv("DOUBLE_CONTEXTS", "2", 1);
    }
}

/* Python's garbage collector may close a loader at any moment. */
Test(gpu, closing_does_not_break_a_graph_capture) {
    write_sources(&job, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda"), 0, 1);
    cudaStream_t captured;
    cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking);
    cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal);
    MUST(riffle_close(loader));
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cr_assert_eq(mode, cudaStreamCaptureModeGlobal);
}

/* A loader that cannot know that the GPU is done with it is leaked, on purpose. */
Test(gpu, leaks_after_a_hung_kernel_which_is_a_timeout, LABELS("leaks")) {
    write_sources(&job, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&job, "device=cuda read_ahead=0"), 0, 1);
    riffle_batch batch = batch_on_gpu();
    spin_launch(UINT64_C(1000000000000), NULL);
    fake_clock_set_speed(40);
    for (int i = 0; i < 20 && riffle_next(loader, &batch, &problem) == RIFFLE_OK;)
        i++;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_TIMEOUT, "the GPU has not reached");
    cr_assert_eq(riffle_close(loader), RIFFLE_ERR_TIMEOUT);
}

static riffle_status take_some(riffle_config *config, riffle_batch *batch) {
    riffle_loader *loader;
    riffle_status status = riffle_open(config, 0, 1, &loader, &problem);
    cr_assert(status == RIFFLE_OK || double_live_objects() == 1);
    uint64_t taken = 0;
    while (status == RIFFLE_OK && taken < 6 &&
           (status = riffle_next(loader, batch, &problem)) == RIFFLE_OK)
        taken++;
    cr_assert_eq(riffle_position(loader), taken);
    const riffle_status closed = riffle_close(loader);
    return status != RIFFLE_OK ? status : closed;
}

Test(gpu, leaks_at_most_when_each_cuda_call_fails_in_turn, LABELS("leaks")) {
    write_sources(&job, (storage){0});
    riffle_config *config = settings_for(&job, "device=cuda read_ahead=0");
    riffle_batch batch = batch_on_gpu();
    int errors = 0;
    setenv("DOUBLE_FAIL", "*", 1);
    for (int after = 0; after < 90; after++) {
        char text[16];
        snprintf(text, sizeof text, "%d", after);
        setenv("DOUBLE_FAIL_AFTER", text, 1);
        const riffle_status status = take_some(config, &batch);
        cr_assert(double_rearm(), "only %d calls", after);
        /* A fault in a round that was read ahead and never taken need not be reported. */
        cr_assert(status == RIFFLE_ERR_CUDA || (status == RIFFLE_OK && after > 50), "call %d: %s",
                  after, problem.message);
        errors += status == RIFFLE_ERR_CUDA;
    }
    cr_assert_gt(errors, 80);
    riffle_config_destroy(config);
}
