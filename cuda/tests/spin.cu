#include "cuda/tests/spin.h"

static __device__ uint64_t nanoseconds() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void spin(uint64_t duration) {
    const uint64_t start = nanoseconds();
    while (nanoseconds() - start < duration)
        continue;
}

cudaError_t spin_launch(uint64_t duration, cudaStream_t stream) {
    void *arguments[] = {&duration};
    return cudaLaunchKernel((const void *)spin, 1, 1, arguments, 0, stream);
}
