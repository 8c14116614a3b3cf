/* The kernel that turns a packet into the trainer's buffers. */
#ifndef CUDA_EXPAND_H
#define CUDA_EXPAND_H

#include "cuda/packet.h"

#include <cuda_runtime_api.h>

/* As in riffle_batch, in GPU memory. Any may be NULL. */
typedef struct expand_outputs {
    uint32_t id_bytes; /* of the next three: 4 or 8 */
    void *input_ids, *labels, *position_ids;
    uint8_t *loss_mask;
    int32_t *cu_seqlens;
    int64_t *samples;
    int32_t *sources;
} expand_outputs;

typedef struct expand_job {
    const char *packet;
    packet_shape shape;
    row_part part;
    uint32_t sequences;
    expand_outputs out;
} expand_job;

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
