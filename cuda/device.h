/* Chooses this rank's GPU, and wraps the few plain CUDA calls that code outside cuda/ needs, so
 * that it includes no CUDA header. Each call acts on the calling thread's current GPU, and none
 * keeps any state. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Instead of a GPU's number: the current one, or that of the rank on the node. If no launcher gave
 * a rank, that is the current one too. */
enum { DEVICE_CURRENT = -1, DEVICE_OF_LOCAL_RANK = -2 };

/* Makes the `wanted` GPU the thread's current one. With no usable GPU, the error says what is
 * missing. */
riffle_status device_choose(int wanted, int *device, riffle_error *err);

/* The CUDA that Riffle was built with, and the newest that the driver runs, each as 1000 * major +
 * 10 * minor; 0 where there is none. It uses no GPU. */
void device_versions(int *runtime, int *driver);

riffle_status device_allocate(size_t bytes, void **memory, riffle_error *err);
void device_free(void *memory);

/* Copies to the host, after the work on the default stream. */
riffle_status device_fetch(void *to, const void *from, size_t bytes, riffle_error *err);

/* Whether `stream` is cudaStreamPerThread. Makes no CUDA call. */
bool device_is_per_thread_stream(const void *stream);

/* Waits until `stream` is idle, for at most `timeout` nanoseconds. */
riffle_status device_await(void *stream, uint64_t timeout, riffle_error *err);

#endif
