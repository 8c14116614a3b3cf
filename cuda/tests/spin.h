/* A kernel that only takes time, as a trainer's step does. */
#ifndef CUDA_TESTS_SPIN_H
#define CUDA_TESTS_SPIN_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C"
#endif
    cudaError_t
    spin_launch(uint64_t duration, cudaStream_t stream); /* in nanoseconds */

#endif
