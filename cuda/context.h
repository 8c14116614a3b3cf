/* Lets any thread work on the loader's GPU for one call, and then leaves the thread as it was. The
 * trainer's thread and the read-ahead thread both do. The context is CUDA's primary one, and not
 * Riffle's to destroy.
 *
 * cudaSetDevice cannot do that. A thread that has chosen no GPU counts as being on GPU 0, and
 * switching back would make a context there, which takes some 500 MB from the rank that owns it. So
 * this uses the driver's stack of contexts. */
#ifndef CUDA_CONTEXT_H
#define CUDA_CONTEXT_H

#include "base/error.h"

typedef struct gpu_context gpu_context;

/* What a thread gets back when it leaves. */
typedef struct thread_state {
    int capture_mode; /* a cudaStreamCaptureMode */
} thread_state;

/* The context of the GPU that the calling thread has set. Pass *out to free(), even after a
 * failure. */
riffle_status context_find(gpu_context **out, riffle_error *err);

/* Until it leaves, the thread is on that GPU, and its calls do not disturb a graph that the trainer
 * is capturing. After a failure it has not entered. */
riffle_status context_enter(const gpu_context *self, thread_state *before, riffle_error *err);

/* Returns `status`, that of the work in between, unless that is OK and leaving fails. */
riffle_status context_leave(const gpu_context *self, thread_state before, riffle_status status,
                            riffle_error *err);

#endif
