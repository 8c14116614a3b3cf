/* The GPU double must catch each fault that it is trusted to catch. Each test does the right thing,
 * and then the same without one safeguard. */
#include "tests/support/workspace.h"

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#if RIFFLE_HAS_NCCL
#include <nccl.h>
#endif

TestSuite(gpu_double, .init = workspace_enter, .fini = workspace_leave, LABELS("cuda"));

enum { OWN_GPU = 1 };

static cudaStream_t first, second;
static cudaEvent_t event;
static void *pinned, *slot, *copy;

static void prepare(void) {
    cudaSetDevice(OWN_GPU);
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming);
    cudaHostAlloc(&pinned, 64, 0);
    cudaMalloc(&slot, 64);
    cudaMalloc(&copy, 64);
}

static void must_catch(void (*scene)(bool is_careful), const char *words) {
    for (int is_careful = 1; is_careful >= 0; is_careful--) {
        const pid_t child = fork();
        if (child == 0) {
            dup2(open("verdict", O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
            prepare();
            scene(is_careful);
            _exit(0);
        }
        int status;
        waitpid(child, &status, 0);
        char verdict[512] = "";
        FILE *file = fopen("verdict", "r");
        cr_assert(file && (fgets(verdict, sizeof verdict, file) || is_careful));
        fclose(file);
        cr_assert_eq(status == 0, is_careful, "%s", verdict);
        cr_assert(is_careful || strstr(verdict, words), "%s", verdict);
    }
}

static void read_after_copy(bool is_careful) {
    cudaMemcpyAsync(slot, pinned, 64, cudaMemcpyHostToDevice, first);
    cudaEventRecord(event, first);
    usleep(20000); /* the work has ended by now, but nothing has waited for it */
    if (is_careful)
        cudaStreamWaitEvent(second, event, 0);
    cudaMemcpyAsync(copy, slot, 64, cudaMemcpyDeviceToDevice, second);
}

Test(gpu_double, catches_a_missing_event_wait) {
    must_catch(read_after_copy, "missing event wait");
}

static void refill_slot(bool is_careful) {
    cudaMemcpyAsync(copy, slot, 64, cudaMemcpyDeviceToDevice, second);
    cudaEventRecord(event, second);
    if (is_careful)
        cudaStreamWaitEvent(first, event, 0);
    cudaMemcpyAsync(slot, pinned, 8, cudaMemcpyHostToDevice, first);
}

static void refill_pinned(bool is_careful) {
    cudaMemcpyAsync(slot, pinned, 64, cudaMemcpyHostToDevice, first);
    cudaEventRecord(event, first);
    if (is_careful)
        cudaEventSynchronize(event);
    cudaMemcpyAsync(slot, pinned, 64, cudaMemcpyHostToDevice, first);
}

Test(gpu_double, catches_a_slot_reused_too_early) {
    must_catch(refill_slot, "GPU memory is reused too early");
    must_catch(refill_pinned, "pinned memory is reused too early");
}

static void *free_a_slot(void *is_careful) {
    if (is_careful)
        cudaSetDevice(OWN_GPU);
    cudaFree(slot);
    return NULL;
}

static void *look_at_the_capture_mode(void *is_careful) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    if (is_careful)
        cudaSetDevice(OWN_GPU);
    cudaThreadExchangeStreamCaptureMode(&mode);
    return NULL;
}

static void *switch_there_and_back(void *is_careful) {
    int before;
    cudaGetDevice(&before);
    cudaSetDevice(OWN_GPU);
    if (!is_careful)
        cudaSetDevice(before);
    return NULL;
}

static void *(*thread_body)(void *is_careful);

static void call_from_a_new_thread(bool is_careful) {
    pthread_t other;
    if (pthread_create(&other, NULL, thread_body, is_careful ? &other : NULL) == 0)
        pthread_join(other, NULL);
}

Test(gpu_double, catches_a_context_on_another_gpu) {
    void *(*const bodies[])(void *) = {free_a_slot, look_at_the_capture_mode,
                                       switch_there_and_back};
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        thread_body = bodies[i];
        must_catch(call_from_a_new_thread, "makes a context on GPU 0");
    }
}

#if RIFFLE_HAS_NCCL
static ncclComm_t join(ncclUniqueId id, int rank, int size) {
    ncclComm_t comm;
    ncclCommInitRankConfig(&comm, size, id, rank, NULL);
    return comm;
}

static void *broadcast(void *comm) {
    cudaSetDevice(OWN_GPU);
    ncclBroadcast(slot, slot, 64, ncclUint8, 0, comm, first);
    return NULL;
}

static void broadcast_from_a_thread(bool is_careful) {
    ncclComm_t comm = join((ncclUniqueId){"alone"}, 0, 1);
    pthread_t other;
    if (is_careful)
        broadcast(comm);
    else if (pthread_create(&other, NULL, broadcast, comm) == 0)
        pthread_join(other, NULL);
}

static void *broadcast_twice(void *sizes) {
    const size_t *bytes = sizes;
    const int rank = (int)bytes[2];
    void *memory;
    cudaSetDevice(rank);
    cudaMalloc(&memory, 64);
    ncclComm_t comm = join((ncclUniqueId){"pair"}, rank, 2);
    for (int i = 0; i < 2; i++)
        ncclBroadcast(memory, memory, bytes[i], ncclUint8, 0, comm, NULL);
    cudaStreamSynchronize(NULL);
    return NULL;
}

static void broadcast_in_some_order(bool is_careful) {
    pthread_t other;
    size_t theirs[] = {is_careful ? 8 : 16, is_careful ? 16 : 8, 1}, mine[] = {8, 16, 0};
    pthread_create(&other, NULL, broadcast_twice, theirs);
    broadcast_twice(mine);
    pthread_join(other, NULL);
}
#endif

Test(gpu_double, catches_nccl_from_the_wrong_thread_or_in_the_wrong_order) {
#if RIFFLE_HAS_NCCL
    must_catch(broadcast_from_a_thread, "wrong thread");
    setenv("DOUBLE_CONTEXTS", "2", 1);
    must_catch(broadcast_in_some_order, "wrong order");
#else
    cr_skip_test("built without NCCL");
#endif
}
