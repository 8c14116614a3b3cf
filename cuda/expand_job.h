/* The arguments of the expand kernel: one packet, and the trainer's buffers that it is to fill.
 * They stand apart from expand.h so that code outside cuda/ can state a job without CUDA's headers.
 */
#ifndef CUDA_EXPAND_JOB_H
#define CUDA_EXPAND_JOB_H

#include "cuda/packet.h"

/* As in riffle_batch, in GPU memory. Any may be NULL. */
typedef struct expand_outputs {
    uint32_t id_bytes; /* of the next three: 4 or 8 */
    void *input_ids, *labels, *position_ids;
    uint8_t *loss_mask;
    int32_t *cu_seqlens;
    int64_t *samples;
    int32_t *sources;
    uint8_t *padding_mask;
    int32_t *cu_seqlens_padded;
} expand_outputs;

typedef struct expand_job {
    const char *packet;
    packet_shape shape;
    row_part part;
    uint32_t sequences;
    expand_outputs out;
} expand_job;

#endif
