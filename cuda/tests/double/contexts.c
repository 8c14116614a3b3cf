/* Devices, their contexts, and CUDA's shutdown at exit.
 *
 * As in CUDA 12, a context is made by cudaSetDevice, and by nearly any other call on a thread that
 * has none yet. Such a thread is on GPU 0. */
#include "cuda/tests/double/model.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PUSHED_MAX = 4 };

static struct CUctx_st { atomic_bool exists; } contexts[GPUS_MAX];

static atomic_long context_count;
static atomic_bool has_shut_down;

/* The thread's stack of contexts. Its top is NULL while it has none. */
static _Thread_local CUcontext stack[PUSHED_MAX + 1];
static _Thread_local int top;

static void shut_down(void) {
    has_shut_down = true;
}

static void start_up(void) {
    atexit(shut_down);
}

void runtime_need(const char *function) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_up);
    if (has_shut_down)
        rule_broken("%s comes after CUDA's exit handler has shut it down", function);
}

int current_device(void) {
    return stack[top] ? (int)(stack[top] - contexts) : 0;
}

static void make_current(int device, const char *function) {
    if (!atomic_exchange(&contexts[device].exists, true) &&
        ++context_count > setting("DOUBLE_CONTEXTS", 1))
        rule_broken("%s makes a context on GPU %d, and the process has one on another GPU",
                    function, device);
    stack[top] = &contexts[device];
}

void context_need(const char *function) {
    runtime_need(function);
    make_current(current_device(), function);
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = (int)setting("DOUBLE_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    ENTER_WITHOUT_CONTEXT(cudaErrorUnknown);
    if (setting("DOUBLE_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    *count = (int)setting("DOUBLE_GPUS", GPUS_MAX);
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    snprintf(prop->name, sizeof prop->name, "double %d, which is no GPU", device);
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    ENTER_WITHOUT_CONTEXT(cudaErrorUnknown);
    *device = current_device();
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    ENTER_WITHOUT_CONTEXT(cudaErrorUnknown);
    if (device < 0 || device >= setting("DOUBLE_GPUS", GPUS_MAX))
        return cudaErrorInvalidDevice;
    make_current(device, __func__);
    return cudaSuccess;
}

static CUresult get_context(CUcontext *context) {
    ENTER_WITHOUT_CONTEXT(CUDA_ERROR_UNKNOWN);
    *context = stack[top];
    return CUDA_SUCCESS;
}

static CUresult push_context(CUcontext context) {
    ENTER_WITHOUT_CONTEXT(CUDA_ERROR_UNKNOWN);
    if (!context || top == PUSHED_MAX)
        rule_broken("a context is pushed that is none, or that is never popped");
    stack[++top] = context;
    return CUDA_SUCCESS;
}

static CUresult pop_context(CUcontext *context) {
    if (top == 0)
        rule_broken("a context is popped that was not pushed");
    *context = stack[top--];
    return CUDA_SUCCESS;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned int cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
    (void)cudaVersion;
#else
cudaError_t cudaGetDriverEntryPoint(const char *symbol, void **funcPtr, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *driverStatus) {
#endif
    (void)flags, (void)driverStatus;
    ENTER(cudaErrorUnknown);
    *funcPtr = strcmp(symbol, "cuCtxGetCurrent") == 0    ? (void *)get_context
               : strcmp(symbol, "cuCtxPushCurrent") == 0 ? (void *)push_context
               : strcmp(symbol, "cuCtxPopCurrent") == 0  ? (void *)pop_context
                                                         : NULL;
    return cudaSuccess;
}
