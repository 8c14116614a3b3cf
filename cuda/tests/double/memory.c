/* Allocations and copies, and the check that no two streams race on the same bytes. */
#include "cuda/tests/double/model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct use {
    struct use *next;
    size_t from, to;
    bool writes;
    int stream;
    uint32_t piece;
} use;

typedef struct allocation {
    struct allocation *next;
    char *address, *content; /* they differ for GPU memory, whose address must not be touched */
    size_t bytes;
    int device; /* -1 for pinned memory */
    use *uses;
} allocation;

static allocation *allocations;

static allocation **link_to(const void *address) {
    allocation **link = &allocations;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->address >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

/* `stream` is NULL for a use by the host. Uses that the new one makes redundant are dropped. */
static void check_order(allocation *block, const use *next, cudaStream_t stream) {
    for (use **link = &block->uses, *old; (old = *link);) {
        const bool is_ordered = host_knows(old->stream, old->piece) ||
                                (stream && stream->clock.at[old->stream] >= old->piece);
        if (!is_ordered && old->from < next->to && next->from < old->to &&
            (old->writes || next->writes))
            rule_broken(
                "%s",
                !stream
                    ? "pinned memory is reused too early: the host has not waited for its last copy"
                : old->writes
                    ? "a missing event wait: memory is used before another stream's write to it"
                    : "GPU memory is reused too early: another stream may still read it");
        if (is_ordered && stream && next->from <= old->from && old->to <= next->to &&
            next->writes >= old->writes) {
            *link = old->next;
            free(old);
        } else {
            link = &old->next;
        }
    }
}

void *memory_use(cudaStream_t stream, const void *address, size_t bytes, bool writes) {
    allocation *block = *link_to(address);
    const size_t from = block ? (size_t)((const char *)address - block->address) : 0;
    if (!block || bytes > block->bytes - from ||
        (block->device >= 0 && block->device != stream->device))
        rule_broken("an illegal address: %zu bytes at %p are not this GPU's", bytes, address);
    use next = {.from = from,
                .to = from + bytes,
                .writes = true,
                .stream = stream->index,
                .piece = stream->clock.at[stream->index] + 1};
    /* The host is taken to have just written what it copies from. */
    if (block->device < 0 && !writes)
        check_order(block, &next, NULL);
    next.writes = writes;
    check_order(block, &next, stream);
    next.next = block->uses;
    block->uses = memcpy(malloc(sizeof next), &next, sizeof next);
    return block->content + from;
}

static cudaError_t allocate(void **address, size_t bytes, int device) {
    note_slow_call("allocating");
    void *content;
    if (posix_memalign(&content, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    allocation *block = malloc(sizeof *block);
    *address =
        device < 0 ? content : mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *block = (allocation){allocations, *address, memset(content, 0xcd, bytes), bytes, device, NULL};
    allocations = block;
    live_objects++;
    return cudaSuccess;
}

static cudaError_t release(void *address, bool is_pinned) {
    context_need("freeing");
    pthread_mutex_lock(&model_lock);
    note_slow_call("freeing");
    host_await_all();
    allocation **link = link_to(address), *block = *link;
    if (!block || block->address != address || (block->device < 0) != is_pinned)
        rule_broken("%p is freed, but was not allocated in that way", address);
    *link = block->next;
    for (use *old = block->uses, *next; old; old = next) {
        next = old->next;
        free(old);
    }
    if (!is_pinned)
        munmap(address, block->bytes);
    free(block->content);
    free(block);
    live_objects--;
    pthread_mutex_unlock(&model_lock);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    ENTER(cudaErrorMemoryAllocation);
    return allocate(devPtr, size, current_device());
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags) {
    ENTER(cudaErrorMemoryAllocation);
    return flags == cudaHostAllocDefault ? allocate(pHost, size, -1) : cudaErrorInvalidValue;
}

cudaError_t cudaFree(void *devPtr) {
    return release(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr) {
    return release(ptr, true);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    ENTER(cudaErrorUnknown);
    const allocation *block = *link_to(ptr);
    attributes->type = !block              ? cudaMemoryTypeUnregistered
                       : block->device < 0 ? cudaMemoryTypeHost
                                           : cudaMemoryTypeDevice;
    attributes->device = block ? block->device : -2;
    return cudaSuccess;
}

typedef struct copy {
    void *to;
    const void *from;
    size_t bytes;
    void *staged;
} copy;

static void run_copy(void *data) {
    const copy *job = data;
    memcpy(job->to, job->from, job->bytes);
    free(job->staged);
}

/* As in CUDA, a copy from pageable memory is staged at once, and one to it waits. */
static void queue_copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                       cudaStream_t stream) {
    copy job = {.to = to, .bytes = bytes};
    const bool to_pageable = kind == cudaMemcpyDeviceToHost && !*link_to(to);
    if (kind == cudaMemcpyHostToDevice && !*link_to(from)) {
        note_slow_call("a copy from pageable memory");
        job.from = job.staged = memcpy(malloc(bytes), from, bytes);
    } else {
        job.from = memory_use(stream, from, bytes, false);
    }
    if (!to_pageable)
        job.to = memory_use(stream, to, bytes, true);
    stream_queue(stream, run_copy, &job, sizeof job);
    if (to_pageable) {
        note_slow_call("a copy to pageable memory");
        host_await(&stream->clock);
    }
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    ENTER(cudaErrorLaunchFailure);
    queue_copy(dst, src, count, kind, stream_resolve(stream));
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    ENTER(cudaErrorLaunchFailure);
    queue_copy(dst, src, count, kind, stream_resolve(NULL));
    return cudaSuccess;
}
