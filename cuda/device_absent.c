/* Takes the place of device.c in a build without CUDA, so that the command and the tests link. But
 * for the versions, they make these calls only for a loader that has a GPU, and such a build has
 * none. */
#include "cuda/device.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static riffle_status absent(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_CUDA, "this Riffle was built without CUDA; use `device: cpu`");
}

void device_versions(int *runtime, int *driver) {
    *runtime = *driver = 0;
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
