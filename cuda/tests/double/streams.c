/* Streams as threads, and the order among them. */
#include "base/clock.h"
#include "cuda/tests/double/model.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct work {
    work *next;
    void (*run)(void *data);
    max_align_t data[];
};

static struct CUstream_st streams[STREAMS_MAX];
static int stream_count;
static pthread_cond_t has_progress = PTHREAD_COND_INITIALIZER;

/* Each thread learns only from its own waits. */
static _Thread_local vector_clock known;

static void merge(vector_clock *into, const vector_clock *from) {
    for (int s = 0; s < stream_count; s++)
        into->at[s] = from->at[s] > into->at[s] ? from->at[s] : into->at[s];
}

static bool is_done(const vector_clock *clock) {
    for (int s = 0; s < stream_count; s++)
        if (streams[s].done < clock->at[s])
            return false;
    return true;
}

static void *run_stream(void *argument) {
    cudaStream_t self = argument;
    unsigned seed = (unsigned)self->index + 1;
    pthread_mutex_lock(&model_lock);
    while (self->first || !self->is_destroyed) {
        work *next = self->first;
        if (!next) {
            pthread_cond_wait(&self->has_work, &model_lock);
            continue;
        }
        pthread_mutex_unlock(&model_lock);
        if (rand_r(&seed) % 8 == 0)
            clock_sleep((uint64_t)rand_r(&seed) % (600 * MICROSECOND));
        next->run(next->data);
        pthread_mutex_lock(&model_lock);
        self->first = next->next;
        self->done++;
        free(next);
        pthread_cond_broadcast(&has_progress);
    }
    pthread_mutex_unlock(&model_lock);
    return NULL;
}

cudaStream_t stream_make(void) {
    if (stream_count == STREAMS_MAX)
        rule_broken("more than %d streams in one process", STREAMS_MAX);
    cudaStream_t self = &streams[stream_count];
    self->index = stream_count++;
    self->device = current_device();
    pthread_cond_init(&self->has_work, NULL);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&self->thread, NULL, run_stream, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(self->thread);
    return self;
}

cudaStream_t stream_resolve(cudaStream_t handle) {
    static cudaStream_t legacy[GPUS_MAX];
    static _Thread_local cudaStream_t per_thread[GPUS_MAX];
    if (!handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
        cudaStream_t *made =
            &(handle == cudaStreamPerThread ? per_thread : legacy)[current_device()];
        return *made ? *made : (*made = stream_make());
    }
    if (handle->is_destroyed)
        rule_broken("a stream is used after it was destroyed");
    if (handle->device != current_device())
        rule_broken("a stream of GPU %d is used by a thread whose current GPU is %d",
                    handle->device, current_device());
    return handle;
}

void stream_queue(cudaStream_t stream, void (*run)(void *data), const void *data, size_t bytes) {
    if (stream->awaits_nccl)
        rule_broken("work is queued ahead of an NCCL call that is still in progress");
    if (stream->is_capturing)
        rule_broken("work is captured into a graph");
    work *next = malloc(sizeof *next + bytes);
    next->next = NULL;
    next->run = run;
    memcpy(next->data, data, bytes);
    *(stream->first ? &stream->last->next : &stream->first) = next;
    stream->last = next;
    merge(&stream->clock, &known);
    stream->clock.at[stream->index]++;
    pthread_cond_signal(&stream->has_work);
}

static void await_clock(void *clock) {
    pthread_mutex_lock(&model_lock);
    while (!is_done(clock))
        pthread_cond_wait(&has_progress, &model_lock);
    pthread_mutex_unlock(&model_lock);
}

void stream_follow(cudaStream_t stream, const vector_clock *clock) {
    stream_queue(stream, await_clock, clock, sizeof *clock);
    merge(&stream->clock, clock);
}

bool host_sees_done(const vector_clock *clock) {
    if (!is_done(clock))
        return false;
    merge(&known, clock);
    return true;
}

void host_await(const vector_clock *clock) {
    const vector_clock as_of_now = *clock;
    while (!host_sees_done(&as_of_now))
        pthread_cond_wait(&has_progress, &model_lock);
}

void host_await_all(void) {
    for (int s = 0; s < stream_count; s++)
        if (streams[s].device == current_device())
            host_await(&streams[s].clock);
}

bool host_knows(int stream, uint32_t piece) {
    return known.at[stream] >= piece;
}

static _Thread_local enum cudaStreamCaptureMode capture_mode;

void note_slow_call(const char *function) {
    slow_calls++;
    for (int s = 0; s < stream_count && capture_mode == cudaStreamCaptureModeGlobal; s++)
        if (streams[s].is_capturing)
            rule_broken("%s breaks a graph capture; the thread is not in relaxed mode", function);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    ENTER(cudaErrorUnknown);
    const enum cudaStreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return cudaSuccess;
}
