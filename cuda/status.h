/* Turns CUDA's error codes into Riffle's errors, for the files of cuda/. */
#ifndef CUDA_STATUS_H
#define CUDA_STATUS_H

#include "base/error.h"

#include <cuda_runtime_api.h>

static inline riffle_status cuda_status(cudaError_t code, const char *action, riffle_error *err) {
    if (code == cudaSuccess)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_CUDA, "CUDA cannot %s: %s (%s)", action, cudaGetErrorString(code),
                cudaGetErrorName(code));
}

#define TRY_CUDA(call, action, err) TRY(cuda_status(call, action, err))

#endif
