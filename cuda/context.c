#include "cuda/context.h"

#include "cuda/status.h"

#include <cuda.h>
#include <stdlib.h>

struct gpu_context {
    CUcontext handle;
    CUresult (*push)(CUcontext handle);
    CUresult (*pop)(CUcontext *handle);
};

/* The runtime finds the driver's functions, so that Riffle starts on a node with no driver. */
static riffle_status find_in_driver(const char *name, void **function, riffle_error *err) {
#if CUDART_VERSION >= 12050
    const cudaError_t code =
        cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, NULL);
#else
    const cudaError_t code = cudaGetDriverEntryPoint(name, function, cudaEnableDefault, NULL);
#endif
    return cuda_status(code == cudaSuccess && !*function ? cudaErrorSymbolNotFound : code,
                       "find a function of the driver", err);
}

static riffle_status driver_status(CUresult code, const char *action, riffle_error *err) {
    /* The runtime has taken over the driver's numbers for its errors. */
    return cuda_status((cudaError_t)code, action, err);
}

riffle_status context_find(gpu_context **out, riffle_error *err) {
    gpu_context *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    CUresult (*get_current)(CUcontext *);
    TRY(find_in_driver("cuCtxGetCurrent", (void **)&get_current, err));
    TRY(find_in_driver("cuCtxPushCurrent", (void **)&self->push, err));
    TRY(find_in_driver("cuCtxPopCurrent", (void **)&self->pop, err));
    return driver_status(get_current(&self->handle), "find the GPU's context", err);
}

riffle_status context_enter(const gpu_context *self, thread_state *before, riffle_error *err) {
    TRY(driver_status(self->push(self->handle), "switch to the loader's GPU", err));
    /* During a capture, only a thread in relaxed mode may wait for an event or free memory. */
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    const cudaError_t code = cudaThreadExchangeStreamCaptureMode(&mode);
    before->capture_mode = (int)mode;
    if (code != cudaSuccess)
        self->pop(&(CUcontext){0});
    return cuda_status(code, "set the capture mode", err);
}

riffle_status context_leave(const gpu_context *self, thread_state before, riffle_status status,
                            riffle_error *err) {
    enum cudaStreamCaptureMode mode = (enum cudaStreamCaptureMode)before.capture_mode;
    const cudaError_t restored = cudaThreadExchangeStreamCaptureMode(&mode);
    const CUresult popped = self->pop(&(CUcontext){0});
    TRY(status);
    TRY_CUDA(restored, "restore the capture mode", err);
    return driver_status(popped, "switch back from the loader's GPU", err);
}
