/* Choosing a GPU, and plain uses of the current one. This header needs no CUDA. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes this rank's GPU the thread's current one: that of its rank on the node, or the one that is
 * current already if `keep_current` or if no launcher gave a rank. With no usable GPU, the error
 * says what is missing. */
riffle_status device_choose(bool keep_current, int *device, riffle_error *err);

riffle_status device_allocate(size_t bytes, void **memory, riffle_error *err);
void device_free(void *memory);

/* Copies to the host, after the work on the default stream. */
riffle_status device_fetch(void *to, const void *from, size_t bytes, riffle_error *err);

/* Waits until `stream` is idle, for at most `timeout` nanoseconds. */
riffle_status device_await(void *stream, uint64_t timeout, riffle_error *err);

#endif
