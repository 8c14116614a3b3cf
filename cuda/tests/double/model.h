/* The inside of the double. What concerns streams and memory runs under model_lock. */
#ifndef CUDA_TESTS_DOUBLE_MODEL_H
#define CUDA_TESTS_DOUBLE_MODEL_H

#include "base/error.h"
#include "cuda/tests/double/double.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { STREAMS_MAX = 512, GPUS_MAX = 8 };

/* For each stream, how many of its pieces of work are certain to be done. */
typedef struct vector_clock {
    uint32_t at[STREAMS_MAX];
} vector_clock;

typedef struct work work;

struct CUstream_st {
    int index, device;
    vector_clock clock; /* by the end of what is queued; at[index] counts that */
    work *first, *last;
    pthread_t thread;
    pthread_cond_t has_work;
    uint32_t done;
    bool is_destroyed, is_capturing;
    bool awaits_nccl; /* a nonblocking NCCL call has not queued its work yet */
};

extern pthread_mutex_t model_lock;
extern _Thread_local uint64_t slow_calls;
extern _Atomic int64_t live_objects;

_Noreturn void rule_broken(const char *format, ...) PRINTF_LIKE(1);
long setting(const char *name, long otherwise);

/* Whether DOUBLE_FAIL strikes this call. */
bool fails(const char *function);

/* The thread's current GPU. */
int current_device(void);

/* The first starts CUDA, and refuses a call after its shutdown. The second also gives the thread a
 * context, on its current GPU. */
void runtime_need(const char *function);
void context_need(const char *function);

/* Opens a function of the API: may fail it, and else holds the lock until it returns. */
void model_unlock(const int *unused);
#define ENTER_WITHOUT_CONTEXT(failure)                                                             \
    runtime_need(__func__);                                                                        \
    if (fails(__func__))                                                                           \
        return failure;                                                                            \
    __attribute__((cleanup(model_unlock), unused)) const int locked =                              \
        pthread_mutex_lock(&model_lock)
#define ENTER(failure)                                                                             \
    context_need(__func__);                                                                        \
    ENTER_WITHOUT_CONTEXT(failure)

cudaStream_t stream_make(void);

/* Turns the default streams' handles into streams, and insists on the current GPU. */
cudaStream_t stream_resolve(cudaStream_t handle);

/* Copies `data`. `run` is called without the lock. */
void stream_queue(cudaStream_t stream, void (*run)(void *data), const void *data, size_t bytes);

/* Later work on `stream` follows all that `clock` covers. */
void stream_follow(cudaStream_t stream, const vector_clock *clock);

bool host_sees_done(const vector_clock *clock);
void host_await(const vector_clock *clock);
void host_await_all(void);

/* Whether this thread has waited for that piece of work, or for a later one. */
bool host_knows(int stream, uint32_t piece);

/* A call that a graph capture on another thread forbids, and that riffle_next must not make. */
void note_slow_call(const char *function);

/* For the work queued next on `stream`. Returns where that work finds the bytes, after checking
 * that they lie in one allocation and that no other stream's use of them is unordered. */
void *memory_use(cudaStream_t stream, const void *address, size_t bytes, bool writes);

#endif
