/* NCCL among threads or processes. Each message is a file in the working folder, which its
 * receiver removes. As in NCCL, a broadcast ends on no rank until the others have come. */
#include "base/clock.h"
#include "cuda/tests/double/model.h"

#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct message_head {
    size_t bytes;
    int root, device;
} message_head;

typedef struct broadcast {
    ncclComm_t comm;
    uint64_t number;
    message_head head;
    void *memory;
} broadcast;

struct ncclComm {
    ncclUniqueId id;
    int rank, size, device;
    pthread_t owner;
    bool is_blocking;
    uint64_t calls;
    int polls_left; /* until the call in progress completes */
    ncclResult_t outcome;
    broadcast pending;
    cudaStream_t pending_stream;
    atomic_int running;
};

typedef struct file_name {
    char text[256];
} file_name;

static file_name name_of(const broadcast *job, int from, int to) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%s-%lu-%d-%d", job->comm->id.internal, job->number, from,
             to);
    return name;
}

static void send_to(const broadcast *job, int rank) {
    const file_name name = name_of(job, job->comm->rank, rank),
                    partial = name_of(job, job->comm->rank, -1);
    FILE *file = fopen(partial.text, "we");
    if (!file)
        rule_broken("cannot write %s", partial.text);
    fwrite(&job->head, sizeof job->head, 1, file);
    fwrite(job->memory, 1, job->comm->rank == job->head.root ? job->head.bytes : 0, file);
    fclose(file);
    rename(partial.text, name.text);
}

/* False if the sender is on the same GPU, which NCCL refuses. */
static bool receive_from(const broadcast *job, int rank) {
    const file_name name = name_of(job, rank, job->comm->rank);
    FILE *file;
    for (const uint64_t start = clock_now(); !(file = fopen(name.text, "re"));)
        clock_back_off(start);
    message_head theirs;
    if (fread(&theirs, sizeof theirs, 1, file) != 1 || theirs.bytes != job->head.bytes ||
        theirs.root != job->head.root ||
        (rank == theirs.root && fread(job->memory, 1, theirs.bytes, file) != theirs.bytes))
        rule_broken("NCCL calls are in the wrong order: ranks %d and %d differ in call %lu",
                    job->comm->rank, rank, job->number);
    fclose(file);
    unlink(name.text);
    return theirs.device != job->head.device;
}

static bool exchange(const broadcast *job) {
    bool are_apart = true;
    for (int rank = 0; rank < job->comm->size; rank++)
        if (rank != job->comm->rank)
            send_to(job, rank);
    for (int rank = 0; rank < job->comm->size; rank++)
        if (rank != job->comm->rank)
            are_apart &= receive_from(job, rank);
    return are_apart;
}

static void run_broadcast(void *data) {
    const broadcast *job = data;
    exchange(job);
    job->comm->running--;
}

static void check_caller(ncclComm_t comm, bool may_interrupt) {
    if (!pthread_equal(comm->owner, pthread_self()))
        rule_broken("an NCCL call comes from the wrong thread");
    if (comm->polls_left > 0 && !may_interrupt)
        rule_broken("an NCCL call is made while another is still in progress");
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "an error of the double";
}

ncclResult_t ncclGetVersion(int *version) {
    *version = (int)setting("DOUBLE_NCCL", NCCL_VERSION(2, 26, 2));
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    ENTER_WITHOUT_CONTEXT(ncclSystemError);
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, ".nccl-%d-%lu", getpid(), clock_now());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    context_need(__func__);
    if (fails(__func__))
        return ncclSystemError;
    ncclComm_t self = *comm = malloc(sizeof *self);
    *self = (struct ncclComm){.id = commId,
                              .rank = rank,
                              .size = nranks,
                              .device = current_device(),
                              .owner = pthread_self(),
                              .is_blocking = !config || config->blocking != 0};
    live_objects++;
    const broadcast greeting = {self, self->calls++, {0, -1, self->device}, self};
    self->outcome = exchange(&greeting) ? ncclSuccess : ncclInvalidUsage;
    self->polls_left = self->is_blocking ? 0 : 3;
    return self->is_blocking ? self->outcome : ncclInProgress;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    return ncclCommInitRankConfig(comm, nranks, commId, rank, NULL);
}

static void queue_pending(ncclComm_t comm) {
    broadcast *job = &comm->pending;
    cudaStream_t stream = comm->pending_stream;
    stream->awaits_nccl = false;
    job->memory = memory_use(stream, job->memory, job->head.bytes, comm->rank != job->head.root);
    comm->running++;
    stream_queue(stream, run_broadcast, job, sizeof *job);
    comm->pending_stream = NULL;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    ENTER(ncclSystemError);
    check_caller(comm, false);
    if (sendbuff != recvbuff || datatype != ncclUint8 || comm->device != current_device())
        return ncclInvalidArgument;
    if (!comm->is_blocking && stream == cudaStreamPerThread)
        rule_broken("a nonblocking communicator would launch on another thread's stream");
    comm->pending = (broadcast){comm, comm->calls++, {count, root, comm->device}, recvbuff};
    comm->pending_stream = stream_resolve(stream);
    if (comm->is_blocking || comm->calls % 3 == 0) {
        queue_pending(comm);
        return ncclSuccess;
    }
    comm->pending_stream->awaits_nccl = true;
    comm->polls_left = 2;
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    const bool is_struck = fails(__func__);
    pthread_mutex_lock(&model_lock);
    check_caller(comm, true);
    if (is_struck)
        comm->outcome = ncclRemoteError;
    if (comm->polls_left > 0 && (--comm->polls_left == 0 || is_struck) && comm->pending_stream)
        queue_pending(comm);
    *asyncError = comm->polls_left > 0 && !is_struck ? ncclInProgress : comm->outcome;
    pthread_mutex_unlock(&model_lock);
    return ncclSuccess;
}

static ncclResult_t tell(ncclComm_t comm, int value, int *out) {
    check_caller(comm, false);
    *out = value;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
    return tell(comm, comm->size, count);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    return tell(comm, comm->rank, rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
    return tell(comm, comm->device, device);
}

/* NCCL switches to the communicator's GPU, and back with cudaSetDevice, which makes a context. */
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    context_need(__func__);
    check_caller(comm, false);
    for (const uint64_t start = clock_now(); comm->running > 0;)
        clock_back_off(start);
    free(comm);
    live_objects--;
    return ncclSuccess;
}
