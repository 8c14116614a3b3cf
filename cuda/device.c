#include "cuda/device.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "cuda/status.h"

#include <stdlib.h>

/* Innermost launcher first: torchrun or mpirun inside a Slurm step inherit its SLURM_LOCALID. */
static const char *local_rank_variable(void) {
    static const char *const names[] = {
        "LOCAL_RANK",      "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",          "SLURM_LOCALID"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (getenv(names[i]))
            return names[i];
    return NULL;
}

static riffle_status count_devices(int *count, riffle_error *err) {
    const cudaError_t code = cudaGetDeviceCount(count);
    if (code == cudaSuccess && *count > 0)
        return RIFFLE_OK;
    int driver = 0;
    cudaDriverGetVersion(&driver);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (driver == 0 || code == cudaErrorStubLibrary)
        return FAIL(
            err, RIFFLE_ERR_CUDA,
            "this node has no NVIDIA driver: libcuda.so.1 is missing, or only a stub; run on a "
            "GPU node (in a container, pass the GPUs in), or use `device: cpu`");
    if (code == cudaErrorInsufficientDriver)
        return FAIL(
            err, RIFFLE_ERR_CUDA,
            "this node's NVIDIA driver is for CUDA %d.%d, and Riffle was built with CUDA %d; "
            "upgrade the driver, or build with an older toolkit",
            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (code == cudaErrorNoDevice || code == cudaSuccess)
        return FAIL(
            err, RIFFLE_ERR_CUDA,
            "there is an NVIDIA driver, but no GPU is visible (CUDA_VISIBLE_DEVICES is `%.100s`); "
            "ask the scheduler for one, as with --gpus-per-task=1",
            visible ? visible : "unset");
    return cuda_status(code, "count the GPUs", err);
}

riffle_status device_choose(int wanted, int *device, riffle_error *err) {
    int count = 0;
    TRY(count_devices(&count, err));
    *device = wanted;
    if (wanted < 0)
        TRY_CUDA(cudaGetDevice(device), "find the current GPU", err);
    const char *name = wanted == DEVICE_OF_LOCAL_RANK ? local_rank_variable() : NULL;
    const char *text = name ? getenv(name) : NULL;
    if (text) {
        char *end;
        const long local_rank = strtol(text, &end, 10);
        if (end == text || *end || local_rank < 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s is `%.80s`, which is no rank; unset it, or set `gpu: current`", name,
                        text);
        /* Under --gpus-per-task, each rank sees its own GPU alone, as number 0. */
        *device = (int)(local_rank % count);
    }
    return cuda_status(cudaSetDevice(*device), "use this rank's GPU", err);
}

void device_versions(int *runtime, int *driver) {
    *runtime = CUDART_VERSION;
    if (cudaDriverGetVersion(driver) != cudaSuccess)
        *driver = 0;
}

riffle_status device_allocate(size_t bytes, void **memory, riffle_error *err) {
    return cuda_status(cudaMalloc(memory, bytes), "allocate GPU memory", err);
}

void device_free(void *memory) {
    if (memory)
        cudaFree(memory);
}

riffle_status device_fetch(void *to, const void *from, size_t bytes, riffle_error *err) {
    return cuda_status(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost), "copy from the GPU",
                       err);
}

bool device_is_per_thread_stream(const void *stream) {
    return stream == cudaStreamPerThread;
}

riffle_status device_await(void *stream, uint64_t timeout, riffle_error *err) {
    cudaError_t code;
    for (const uint64_t start = clock_now(); (code = cudaStreamQuery(stream)) == cudaErrorNotReady;)
        if (clock_back_off(start) >= timeout)
            return FAIL(err, RIFFLE_ERR_TIMEOUT,
                        "timeout: the GPU has not finished its work after %g s; a kernel hangs. If "
                        "it is only slow, raise `timeout`",
                        clock_seconds(timeout));
    return cuda_status(code, "finish the GPU's work", err);
}
