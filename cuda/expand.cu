#include "cuda/expand.h"

#include "cuda/expand_thread.h"

/* Small blocks, so that a batch of 32,768 tokens still spreads over 64 multiprocessors. */
enum { BLOCK_THREADS = 128 };

/* `lanes` is a constant, so that the thread's arrays become registers. */
template <uint32_t lanes>
__global__ void __launch_bounds__(BLOCK_THREADS) riffle_expand(const expand_job job) {
    const uint32_t thread = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (thread < expand_thread_count(&job, lanes))
        expand_thread(&job, lanes, thread);
}

static const void *kernel_for(uint32_t lanes) {
    return lanes == 1 ? (const void *)riffle_expand<1> : (const void *)riffle_expand<VECTOR_LANES>;
}

cudaError_t expand_load(void) {
    cudaFuncAttributes attributes;
    const cudaError_t code = cudaFuncGetAttributes(&attributes, kernel_for(1));
    return code != cudaSuccess ? code
                               : cudaFuncGetAttributes(&attributes, kernel_for(VECTOR_LANES));
}

cudaError_t expand_launch(const expand_job *job, cudaStream_t stream) {
    const uint32_t lanes = expand_lanes(job);
    const uint32_t blocks = (expand_thread_count(job, lanes) + BLOCK_THREADS - 1) / BLOCK_THREADS;
    void *arguments[] = {(void *)job};
    return cudaLaunchKernel(kernel_for(lanes), blocks, BLOCK_THREADS, arguments, 0, stream);
}
