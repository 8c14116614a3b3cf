/* Stands in for the GPU code in a build without CUDA. Opening fails, so the rest is never reached.
 */
#include "cuda/device.h"
#include "runtime/output/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static riffle_status absent(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_CUDA,
                "this Riffle was built without CUDA; build it again with nvcc "
                "(CUDA 12 or newer) on the PATH, or use `device: cpu`");
}

riffle_status gpu_feed_open(const gpu_feed_spec *spec, gpu_feed **out, riffle_error *err) {
    return absent(err);
}

riffle_status gpu_feed_connect(gpu_feed *self, communicator *siblings, void *comm,
                               riffle_error *err) {
    return absent(err);
}

riffle_status gpu_feed_stage(gpu_feed *self, read_round *round, riffle_error *err) {
    return absent(err);
}

riffle_status gpu_feed_check(gpu_feed *self, const riffle_batch *batch, riffle_error *err) {
    return absent(err);
}

riffle_status gpu_feed_hand_over(gpu_feed *self, const read_round *round, uint32_t call,
                                 riffle_batch *batch, riffle_error *err) {
    return absent(err);
}

int gpu_feed_device(const gpu_feed *self) {
    return -1;
}

bool gpu_feed_is_waiting(const gpu_feed *self) {
    return false;
}

riffle_status gpu_feed_end(gpu_feed *self, riffle_error *err) {
    return absent(err);
}

void gpu_feed_destroy(gpu_feed *self) {}

riffle_status device_choose(int wanted, int *device, riffle_error *err) {
    return absent(err);
}

riffle_status device_allocate(size_t bytes, void **memory, riffle_error *err) {
    return absent(err);
}

void device_free(void *memory) {}

riffle_status device_fetch(void *to, const void *from, size_t bytes, riffle_error *err) {
    return absent(err);
}

riffle_status device_await(void *stream, uint64_t timeout, riffle_error *err) {
    return absent(err);
}
