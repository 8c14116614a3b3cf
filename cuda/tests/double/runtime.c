/* CUDA's calls on streams and events. */
#include "base/clock.h"
#include "cuda/tests/double/model.h"

#include <stdlib.h>

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the double";
}

const char *cudaGetErrorName(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "cudaErrorUnknown";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
    ENTER(cudaErrorUnknown);
    if (flags != cudaStreamNonBlocking)
        rule_broken("a blocking stream would wait for all work on the default stream");
    note_slow_call(__func__);
    *pStream = stream_make();
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    context_need(__func__);
    pthread_mutex_lock(&model_lock);
    stream->is_destroyed = true;
    pthread_cond_signal(&stream->has_work);
    live_objects--;
    pthread_mutex_unlock(&model_lock);
    return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t hStream, unsigned long long *streamId) {
    ENTER(cudaErrorUnknown);
    *streamId = (unsigned long long)stream_resolve(hStream)->index;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    ENTER(cudaErrorLaunchFailure);
    note_slow_call(__func__);
    return host_sees_done(&stream_resolve(stream)->clock) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    ENTER(cudaErrorLaunchFailure);
    note_slow_call(__func__);
    host_await(&stream_resolve(stream)->clock);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    ENTER(cudaErrorUnknown);
    stream_resolve(stream)->is_capturing = true;
    return mode == cudaStreamCaptureModeGlobal ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    ENTER(cudaErrorUnknown);
    stream_resolve(stream)->is_capturing = false;
    *pGraph = NULL;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return graph ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  enum cudaStreamCaptureStatus *pCaptureStatus) {
    ENTER(cudaErrorUnknown);
    *pCaptureStatus = stream_resolve(stream)->is_capturing ? cudaStreamCaptureStatusActive
                                                           : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

typedef struct host_call {
    cudaHostFn_t function;
    void *argument;
} host_call;

static void run_host_call(void *data) {
    const host_call *call = data;
    call->function(call->argument);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    ENTER(cudaErrorUnknown);
    stream_queue(stream_resolve(stream), run_host_call, &(host_call){fn, userData},
                 sizeof(host_call));
    return cudaSuccess;
}

struct CUevent_st {
    unsigned flags;
    int device;
    vector_clock clock;
    uint64_t time;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
    ENTER(cudaErrorUnknown);
    note_slow_call(__func__);
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){.flags = flags, .device = current_device()};
    live_objects++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    context_need(__func__);
    free(event);
    live_objects--;
    return cudaSuccess;
}

static void note_time(void *data) {
    **(uint64_t **)data = clock_now();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    ENTER(cudaErrorUnknown);
    stream = stream_resolve(stream);
    if (event->device != stream->device)
        return cudaErrorInvalidResourceHandle;
    if (!(event->flags & cudaEventDisableTiming))
        stream_queue(stream, note_time, &(uint64_t *){&event->time}, sizeof(uint64_t *));
    event->clock = stream->clock;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
    ENTER(cudaErrorUnknown);
    stream_follow(stream_resolve(stream), &event->clock);
    return flags == 0 ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    ENTER(cudaErrorLaunchFailure);
    if (!(event->flags & cudaEventBlockingSync))
        rule_broken("a wait for an event without cudaEventBlockingSync would spin");
    note_slow_call(__func__);
    host_await(&event->clock);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    ENTER(cudaErrorUnknown);
    if (!host_sees_done(&start->clock) || !host_sees_done(&end->clock))
        return cudaErrorNotReady;
    *ms = (float)(end->time - start->time) / (float)MILLISECOND;
    return cudaSuccess;
}
