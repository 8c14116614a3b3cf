/* Launches the kernel that expands a packet into the trainer's buffers. The ring does so on the
 * trainer's thread, once for each batch. The kernel owns no memory. */
#ifndef CUDA_EXPAND_H
#define CUDA_EXPAND_H

#include "cuda/expand_job.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernel onto the current GPU. CUDA would otherwise do so at the first launch, and wait
 * for the device. */
cudaError_t expand_load(void);

cudaError_t expand_launch(const expand_job *job, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
