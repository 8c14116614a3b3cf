#include "io/cache/store.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/prefetch.h"
#include "io/cache/free_memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* In percent of what is free at opening: what a node's stores take by default, and at most. The
 * trainer has yet to load its model, and needs more again to save it. */
enum { MEMORY_USUAL = 25, MEMORY_MOST = 75, DISK_USUAL = 50, DISK_MOST = 90 };

/* The trainer, and other loaders, may take memory later. So a store looks at the free memory again
 * each time that it has grown by this much, and leaves this percentage of what was free at first.
 */
#define GROWTH_BETWEEN_LOOKS (64 * MIB)
enum { MEMORY_LEFT = 15 };

/* Other jobs may share the disk, so a store leaves this percentage of what was free at first:
 * without `cache_size`, and with it. */
enum { DISK_LEFT_USUAL = 25, DISK_LEFT_LEAST = 5 };

#define PATIENCE_MAX (2 * SECOND)
enum { PATIENCES_IN_A_TIMEOUT = 4, PREFETCHED_BYTES = 8 * CACHE_LINE };

struct cache_store {
    char name[PATH_MAX];
    char *memory;
    cache_folder *folder;
    uint64_t capacity, used;
    uint64_t memory_left; /* 0 if it takes no memory */
    uint64_t disk_left, next_look;
    bool is_full, is_lost;
    atomic_bool has_fault;
    riffle_error fault;
};

static uint64_t share_of(uint64_t free_bytes, const store_spec *spec, uint64_t usual,
                         uint64_t most) {
    const uint64_t limit = share_start(free_bytes, spec->bytes ? most : usual, 100) / spec->sharers;
    return spec->bytes ? min_u64(spec->bytes, limit) : limit;
}

static uint64_t share_of_memory(cache_store *self, const store_spec *spec) {
    const uint64_t free_bytes = free_memory("");
    self->memory_left = share_start(free_bytes, MEMORY_LEFT, 100);
    return share_of(free_bytes, spec, MEMORY_USUAL, MEMORY_MOST);
}

/* The pages are taken only as blocks come in. A forked child and a core dump need none of them. */
static riffle_status open_memory(cache_store *self, const store_spec *spec, riffle_error *err) {
    self->capacity = share_of_memory(self, spec);
    if (self->capacity == 0)
        return FAIL(err, RIFFLE_ERR_MEMORY, "no memory is free");
    void *mapped = mmap(NULL, self->capacity, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return FAIL_ERRNO(err, "cannot reserve %.0f MB", (double)self->capacity / 1e6);
    self->memory = mapped;
    madvise(mapped, self->capacity, MADV_HUGEPAGE);
    madvise(mapped, self->capacity, MADV_DONTFORK);
    madvise(mapped, self->capacity, MADV_DONTDUMP);
    return RIFFLE_OK;
}

static riffle_status open_folder(cache_store *self, const store_spec *spec, riffle_error *err) {
    folder_space space;
    TRY(cache_folder_open(spec->folder,
                          min_u64(PATIENCE_MAX, spec->timeout / PATIENCES_IN_A_TIMEOUT),
                          &self->folder, &space, err));
    self->capacity = share_of(space.free_bytes, spec, DISK_USUAL, DISK_MOST);
    self->disk_left =
        share_start(space.free_bytes, spec->bytes ? DISK_LEFT_LEAST : DISK_LEFT_USUAL, 100);
    if (space.is_memory)
        self->capacity = min_u64(self->capacity, share_of_memory(self, spec));
    return self->capacity > 0 ? RIFFLE_OK : FAIL(err, RIFFLE_ERR_IO, "it is full");
}

riffle_status cache_store_open(const store_spec *spec, cache_store **out, riffle_error *err) {
    cache_store *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    const char *name = spec->folder ? spec->folder : "memory";
    riffle_status status = path_format(self->name, err, "%s", name);
    if (status == RIFFLE_OK)
        status = (spec->folder ? open_folder : open_memory)(self, spec, err);
    if (status == RIFFLE_OK) {
        *out = self;
        return RIFFLE_OK;
    }
    error_prepend(err, "the cache in %s: ", name);
    cache_store_close(self);
    return status;
}

void cache_store_close(cache_store *self) {
    if (!self)
        return;
    if (self->memory)
        munmap(self->memory, self->capacity);
    cache_folder_close(self->folder);
    free(self);
}

uint64_t cache_store_capacity(const cache_store *self) {
    return self->capacity;
}

static void note_fault(cache_store *self, const char *cause, const char *effect) {
    if (self->has_fault)
        return;
    error_set(&self->fault, RIFFLE_ERR_IO, "the cache in %s: %s. %s; the stream is the same",
              self->name, cause, effect);
    self->has_fault = true;
}

const char *cache_store_fault(const cache_store *self) {
    return self->has_fault ? self->fault.message : NULL;
}

void cache_store_begin_call(cache_store *self) {
    if (self->folder)
        cache_folder_renew_patience(self->folder);
}

bool cache_store_is_ready(const cache_store *self) {
    return !self->is_lost && !(self->folder && cache_folder_is_busy(self->folder));
}

void cache_store_stop_growing(cache_store *self, const char *cause) {
    self->is_full = true;
    note_fault(self, cause, "It keeps what it has, and the rest is read from the token files");
}

bool cache_store_reserve(cache_store *self, uint64_t bytes, uint64_t *address) {
    const uint64_t pages = ceil_div(bytes, FOLDER_PAGE_DATA);
    const uint64_t taken =
        self->folder ? pages * FOLDER_PAGE_BYTES : ceil_div(bytes, CACHE_LINE) * CACHE_LINE;
    if (self->is_full || taken > self->capacity - self->used)
        return false;
    if (self->memory_left > 0 && self->used + taken > self->next_look) {
        self->next_look = self->used + taken + GROWTH_BETWEEN_LOOKS;
        if (free_memory("") < self->memory_left + taken) {
            cache_store_stop_growing(self, "little memory is left");
            return false;
        }
    }
    *address = self->folder ? self->used / FOLDER_PAGE_BYTES * FOLDER_PAGE_DATA : self->used;
    self->used += taken;
    return true;
}

char *cache_store_memory(const cache_store *self, uint64_t address) {
    return self->memory ? self->memory + address : NULL;
}

static void note_delay(cache_store *self, const riffle_error *cause) {
    note_fault(self, cause->message, "Whenever it is so slow, the token files are read instead");
}

bool cache_store_write(cache_store *self, uint64_t address, const char *data, uint64_t bytes) {
    if (self->memory)
        return true;
    if (self->is_full || !cache_store_is_ready(self))
        return false;
    riffle_error cause;
    const riffle_status status = cache_folder_write(self->folder, address, data, bytes, &cause);
    if (status == RIFFLE_ERR_TIMEOUT)
        note_delay(self, &cause);
    else if (status != RIFFLE_OK)
        cache_store_stop_growing(self, cause.message);
    else if (cache_folder_free_bytes(self->folder) < self->disk_left)
        cache_store_stop_growing(self, "little of its disk is left");
    return status == RIFFLE_OK;
}

/* The CPU prefetches within a run of bytes by itself, but cannot guess where the next begins. */
void cache_store_copy(const cache_store *self, const kept_bytes *wanted, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            prefetch_bytes(self->memory + wanted[i + 1].address, PREFETCHED_BYTES);
        memcpy(wanted[i].into, self->memory + wanted[i].address, wanted[i].bytes);
    }
}

bool cache_store_read(cache_store *self, const kept_bytes *wanted, size_t count) {
    if (self->memory) {
        cache_store_copy(self, wanted, count);
        return true;
    }
    if (!cache_store_is_ready(self))
        return false;
    riffle_error cause;
    const riffle_status status = cache_folder_read(self->folder, wanted, count, &cause);
    if (status == RIFFLE_ERR_TIMEOUT) {
        note_delay(self, &cause);
    } else if (status != RIFFLE_OK) {
        self->is_lost = true;
        note_fault(self, cause.message, "This rank now reads the token files instead");
    }
    return status == RIFFLE_OK;
}
