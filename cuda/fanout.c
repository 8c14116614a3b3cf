#include "cuda/fanout.h"

#include "base/clock.h"
#include "cuda/device.h"
#include "cuda/status.h"

#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(fanout_id) == sizeof(ncclUniqueId), "passed on as it is");

/* NCCL is loaded only when wanted: it is hundreds of megabytes, a node may lack it, and a
 * trainer's communicator works only with the copy that the trainer has loaded. */
#define LIBRARY "libnccl.so.2"
#define LAUNCH_ORDER "NCCL_LAUNCH_ORDER_IMPLICIT"
/* clang-format off */
#define EACH_FUNCTION(apply) \
    apply(ncclBroadcast) apply(ncclCommCount) apply(ncclCommCuDevice) apply(ncclCommDestroy) \
    apply(ncclCommGetAsyncError) apply(ncclCommInitRank) apply(ncclCommUserRank) \
    apply(ncclGetErrorString) apply(ncclGetUniqueId) apply(ncclGetVersion)
/* clang-format on */

struct fanout {
#define DECLARE(name) __typeof__(name) *(name);
    EACH_FUNCTION(DECLARE)
    uint64_t timeout;
    ncclComm_t comm;
    bool owns_comm;
    int rank, root;
};

static riffle_status load(fanout *self, bool to_adopt, riffle_error *err) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | (to_adopt ? RTLD_NOLOAD : 0));
    if (!library && to_adopt)
        return FAIL(err, RIFFLE_ERR_NCCL,
                    "the given communicator is not from " LIBRARY
                    "; link NCCL as a shared library, or give none");
    if (!library)
        return FAIL(err, RIFFLE_ERR_NCCL, "cannot load NCCL: %s; put its folder in LD_LIBRARY_PATH",
                    dlerror());
#define FIND(name)                                                                                 \
    if (!(self->name = dlsym(library, #name)))                                                     \
        return FAIL(err, RIFFLE_ERR_NCCL, LIBRARY " lacks " #name "; use NCCL 2.26 or newer");
    EACH_FUNCTION(FIND)
    return RIFFLE_OK;
}

static riffle_status check(const fanout *self, ncclResult_t result, const char *action,
                           riffle_error *err) {
    if (result == ncclSuccess)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_NCCL, "NCCL cannot %s: %s", action,
                self->ncclGetErrorString(result));
}

/* On a trainer's nonblocking communicator a call may return before it has queued its work, and
 * nothing may follow it until it has. This also brings up a fault of earlier work. */
static riffle_status await_queued(const fanout *self, ncclResult_t result, const char *action,
                                  riffle_error *err) {
    TRY(check(self, result == ncclInProgress ? ncclSuccess : result, action, err));
    for (const uint64_t start = clock_now();;) {
        TRY(check(self, self->ncclCommGetAsyncError(self->comm, &result), action, err));
        if (result != ncclInProgress)
            return check(self, result, action, err);
        if (clock_back_off(start) >= self->timeout)
            return FAIL(
                err, RIFFLE_ERR_TIMEOUT,
                "timeout: NCCL could not %s in %g s; run with NCCL_DEBUG=WARN, or raise `timeout`",
                action, clock_seconds(self->timeout));
    }
}

/* NCCL's kernels wait for their peers while they hold the GPU. If the broadcast starts first on one
 * GPU, and a collective of another communicator on the next, each may keep the other from starting.
 * Calling them in one order prevents that only if NCCL is told to keep to that order. */
static riffle_status check_launch_order(const fanout *self, riffle_error *err) {
    int version;
    TRY(check(self, self->ncclGetVersion(&version), "tell its version", err));
    if (version < NCCL_VERSION(2, 26, 0))
        return FAIL(err, RIFFLE_ERR_NCCL,
                    "under NCCL %d.%d, a broadcast can deadlock beside the trainer's collectives; "
                    "use NCCL 2.26 or newer, with " LAUNCH_ORDER "=1",
                    version / 10000, version % 10000 / 100);
    const char *text = getenv(LAUNCH_ORDER);
    if (!text || strtoll(text, NULL, 0) == 0)
        return FAIL(err, RIFFLE_ERR_NCCL,
                    "a broadcast can deadlock beside the trainer's collectives on other streams; "
                    "start every rank with " LAUNCH_ORDER "=1 in its environment");
    return RIFFLE_OK;
}

riffle_status fanout_create(uint64_t timeout, bool to_adopt, fanout **out, riffle_error *err) {
    fanout loaded = {.timeout = timeout};
    TRY(load(&loaded, to_adopt, err));
    TRY(check_launch_order(&loaded, err));
    if (!(*out = malloc(sizeof loaded)))
        return FAIL_MEMORY(err);
    **out = loaded;
    return RIFFLE_OK;
}

riffle_status fanout_make_id(fanout *self, fanout_id *id, riffle_error *err) {
    ncclUniqueId made;
    TRY(check(self, self->ncclGetUniqueId(&made), "make an id", err));
    memcpy(id, &made, sizeof made);
    return RIFFLE_OK;
}

/* A blocking communicator, since a nonblocking one starts a thread for every broadcast. */
riffle_status fanout_join(fanout *self, const fanout_id *id, int rank, int size,
                          riffle_error *err) {
    ncclUniqueId given;
    memcpy(&given, id, sizeof given);
    TRY(check(self, self->ncclCommInitRank(&self->comm, size, given, rank),
              "form a communicator, in which each rank needs a GPU of its own", err));
    self->owns_comm = true;
    self->rank = rank;
    return RIFFLE_OK;
}

riffle_status fanout_adopt(fanout *self, void *comm, int size, riffle_error *err) {
    const char *const action = "describe the given communicator";
    int count, its_device, device;
    self->comm = comm;
    TRY(await_queued(self, ncclSuccess, action, err));
    TRY(check(self, self->ncclCommCount(comm, &count), action, err));
    TRY(check(self, self->ncclCommUserRank(comm, &self->rank), action, err));
    TRY(check(self, self->ncclCommCuDevice(comm, &its_device), action, err));
    TRY_CUDA(cudaGetDevice(&device), "find the current GPU", err);
    if (count != size)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the NCCL communicator has %d ranks, but tp x cp is %d; give the one of "
                    "exactly those ranks",
                    count, size);
    if (its_device != device)
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "the NCCL communicator is on GPU %d, and the loader on GPU %d; set `gpu: current`",
            its_device, device);
    return RIFFLE_OK;
}

int fanout_rank(const fanout *self) {
    return self->rank;
}

riffle_status fanout_broadcast(fanout *self, void *memory, size_t bytes, void *stream,
                               riffle_error *err) {
    /* As bytes, since NCCL has no 16-bit integer. */
    return await_queued(
        self, self->ncclBroadcast(memory, memory, bytes, ncclUint8, self->root, self->comm, stream),
        "broadcast a batch", err);
}

/* After a failure `word` is leaked, since freeing it would wait for a broadcast that may never
 * end. */
riffle_status fanout_set_root(fanout *self, int root, int group_id, riffle_error *err) {
    cudaStream_t stream;
    int received = self->rank == 0 ? group_id : ~group_id;
    void *word;
    self->root = 0; /* for the check, since ranks of different groups might name different roots */
    TRY_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream", err);
    TRY(device_allocate(sizeof received, &word, err));
    TRY_CUDA(cudaMemcpyAsync(word, &received, sizeof received, cudaMemcpyHostToDevice, stream),
             "copy to the GPU", err);
    TRY(fanout_broadcast(self, word, sizeof received, stream, err));
    TRY(device_await(stream, self->timeout, err));
    TRY(device_fetch(&received, word, sizeof received, err));
    device_free(word);
    cudaStreamDestroy(stream);
    self->root = root;
    if (received != group_id)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the NCCL communicator joins other ranks than this one's tensor- and "
                    "context-parallel group");
    return RIFFLE_OK;
}

riffle_status fanout_destroy(fanout *self, riffle_error *err) {
    const riffle_status status =
        self && self->owns_comm
            ? check(self, self->ncclCommDestroy(self->comm), "end its communicator", err)
            : RIFFLE_OK;
    free(self);
    return status;
}
