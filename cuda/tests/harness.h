/* A small stand-in for the loader around the real ring, so that cuda/ can be tested without the
 * rest of Riffle. It makes up batches, and owns a thread that sends them ahead of the test's
 * own. */
#ifndef CUDA_TESTS_HARNESS_H
#define CUDA_TESTS_HARNESS_H

#include "base/clock.h"
#include "base/worker.h"
#include "cuda/context.h"
#include "cuda/ring.h"
#include "cuda/status.h"

#define TEST_TIMEOUT (60 * SECOND)
enum { HARNESS_EOS = 7, EXIT_SKIPPED = 77 };

_Noreturn void harness_fail(const char *file, int line, const char *problem);

/* What MUST takes its message from: pass &fault as `err`. */
extern _Thread_local riffle_error fault;
#define CHECK(condition) ((condition) ? (void)0 : harness_fail(__FILE__, __LINE__, #condition))
#define MUST(call) ((call) == RIFFLE_OK ? (void)0 : harness_fail(__FILE__, __LINE__, fault.message))
#define MUST_CUDA(call) MUST(cuda_status(call, #call, &fault))

/* Prints the GPU's name and returns it, or exits with EXIT_SKIPPED. */
int harness_find_gpu(void);

typedef struct harness_spec {
    uint32_t rows, seq_len, width;
    row_part part;
    uint32_t document_length; /* on average */
    bool has_padding;
    bool has_marks, has_labels, is_aligned; /* `has_labels` needs `has_marks` */
    int32_t pad_id;
    uint32_t batches; /* how many differ; then they repeat */
    uint32_t slots, calls;
    fanout *fanout;
    bool only_receives;
} harness_spec;

typedef struct fake_batch {
    row_info *info;
    char *tokens;
    uint64_t *marks;
    int32_t *bounds, *real_bounds;
    uint32_t sequences;
} fake_batch;

typedef struct harness {
    harness_spec spec;
    packet_shape shape;
    fake_batch *batches;
    gpu_context *context;
    ring *ring;
    worker *sender;
    uint64_t taken;
    size_t offset;
    uint64_t deliver_time; /* of the last batch, without its wait for the sender */
} harness;

/* The same spec gives the same batches. */
harness *harness_create(const harness_spec *spec);
void harness_destroy(harness *self);

const fake_batch *harness_batch(const harness *self, uint64_t number);
uint32_t harness_token(const harness *self, const fake_batch *batch, uint32_t row, uint32_t column);

/* The label of the input in `column`. */
int64_t harness_label(const harness *self, const fake_batch *batch, uint32_t row, uint32_t column);

bool harness_is_padding(const harness *self, const fake_batch *batch, uint32_t row,
                        uint32_t column);

void harness_next(harness *self, const expand_outputs *out, cudaStream_t stream);

cudaStream_t new_stream(void);

#endif
