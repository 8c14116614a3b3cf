#include "io/read/file_pool.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/checks/corpus_notices.h"
#include "io/format_table.h"
#include "io/read/chunk_cache.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define HANDLE_MEMORY_MAX (48 * MIB)
enum { DESCRIPTORS_MIN = 4, DESCRIPTORS_MAX = 4096, SHARE_OF_DESCRIPTORS = 8 };

/* A token file may come with an index and a mask in side files. So each file on disk has a key:
 * KEYS_PER_FILE times the token file's number, plus one of these. */
enum { KEY_TOKENS, KEY_INDEX, KEY_MASK, KEYS_PER_FILE };

typedef struct pool_slot {
    open_file file;
    size_t key;
    uint64_t memory; /* that its format's handle may keep; a handle has a descriptor too */
    uint64_t last_use;
} pool_slot;

typedef struct file_state {
    file_stat seen;
    size_t slot; /* plus 1; 0 while closed */
    uint64_t *index;
} file_state;

struct file_pool {
    const corpus *corpus;
    bool scattered, has_index;
    file_state *states;
    pool_slot *slots;
    chunk_cache chunks;
    size_t slot_count, descriptors, descriptor_limit;
    uint64_t memory, uses;

    read_queue *queue;
    bool opens_are_slow;
    size_t opening[REQUEST_RANGES_MAX]; /* the keys that open_all is opening */
    queued_read reads[REQUEST_RANGES_MAX];
};

riffle_status file_pool_create(const corpus *corpus, read_queue *queue, bool scattered,
                               file_pool **out, riffle_error *err) {
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    file_pool *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    self->scattered = scattered;
    self->queue = queue;
    self->descriptor_limit =
        clamp_u64(descriptors.rlim_cur / SHARE_OF_DESCRIPTORS, DESCRIPTORS_MIN, DESCRIPTORS_MAX);
    self->states = calloc(KEYS_PER_FILE * corpus->files.count, sizeof *self->states);
    self->slots = calloc(min_u64(self->descriptor_limit, KEYS_PER_FILE * corpus->files.count),
                         sizeof *self->slots);
    if (!self->states || !self->slots) {
        file_pool_destroy(self);
        return FAIL_MEMORY(err);
    }
    *out = self;
    return RIFFLE_OK;
}

static size_t descriptors_of(const pool_slot *slot) {
    return slot->memory > 0 ? 2 : 1;
}

static void close_slot(file_pool *self, size_t number) {
    pool_slot *slot = &self->slots[number];
    const size_t key = slot->key;
    if (slot->file.handle)
        format_of(slot->file.layout)->close(&slot->file);
    if (slot->file.fd >= 0)
        close(slot->file.fd);
    self->memory -= slot->memory;
    self->descriptors -= descriptors_of(slot);
    *slot = self->slots[--self->slot_count];
    self->states[slot->key].slot = number + 1;
    self->states[key].slot = 0;
}

void file_pool_close_all(file_pool *self) {
    while (self->slot_count > 0)
        close_slot(self, 0);
    thread_pool_stop(&self->queue->thread_pool);
}

void file_pool_destroy(file_pool *self) {
    if (!self)
        return;
    file_pool_close_all(self);
    for (size_t i = 0; self->has_index && i < KEYS_PER_FILE * self->corpus->files.count; i++)
        free(self->states[i].index);
    chunk_cache_clear(&self->chunks);
    free(self->states);
    free(self->slots);
    free(self);
}

static void make_room(file_pool *self, const pool_slot *wanted) {
    while (self->slot_count > 0 &&
           (self->descriptors + descriptors_of(wanted) > self->descriptor_limit ||
            self->memory + wanted->memory > HANDLE_MEMORY_MAX)) {
        size_t oldest = 0;
        for (size_t slot = 1; slot < self->slot_count; slot++)
            if (self->slots[slot].last_use < self->slots[oldest].last_use)
                oldest = slot;
        close_slot(self, oldest);
    }
}

static const token_file *file_of(const file_pool *self, size_t key) {
    return &self->corpus->files.items[key / KEYS_PER_FILE];
}

static const file_stamp *stamp_of(const file_pool *self, size_t key) {
    const file_layout *layout = &file_of(self, key)->layout;
    return key % KEYS_PER_FILE == KEY_INDEX  ? &layout->index_stamp
           : key % KEYS_PER_FILE == KEY_MASK ? &layout->mask_stamp
                                             : &layout->stamp;
}

static const char *path_of(const file_pool *self, size_t key, char buffer[PATH_MAX]) {
    const token_file *file = file_of(self, key);
    if (key % KEYS_PER_FILE == KEY_TOKENS)
        return file->path;
    format_of(&file->layout)
        ->side_path(file->path, key % KEYS_PER_FILE == KEY_MASK ? PART_MASK : PART_INDEX, buffer);
    return buffer;
}

static size_t key_of(const file_pool *self, const range_request *request) {
    const part_location at = corpus_locate(self->corpus, request->file, request->part);
    if (at.part == PART_TOKENS || !format_of(&self->corpus->files.items[at.file].layout)->side_path)
        return KEYS_PER_FILE * at.file;
    return KEYS_PER_FILE * at.file + (at.part == PART_MASK ? KEY_MASK : KEY_INDEX);
}

static const stored_array *array_of(const file_pool *self, const range_request *request) {
    const part_location at = corpus_locate(self->corpus, request->file, request->part);
    return &self->corpus->files.items[at.file].layout.arrays[at.part];
}

static pool_slot *slot_of(const file_pool *self, size_t key) {
    return &self->slots[self->states[key].slot - 1];
}

static uint64_t handle_memory(const token_file *file) {
    const file_format *format = format_of(&file->layout);
    return format->memory ? format->memory(&file->layout) : 0;
}

/* Gives a file a slot, which has no descriptor yet. */
static void add_slot(file_pool *self, size_t key) {
    const token_file *file = file_of(self, key);
    file_state *state = &self->states[key];
    const pool_slot slot = {.file = {.path = file->path,
                                     .options = corpus_options(self->corpus, file),
                                     .layout = &file->layout,
                                     .number = key / KEYS_PER_FILE,
                                     .fd = -1,
                                     .supports_nowait = true,
                                     .index = &state->index,
                                     .chunks = &self->chunks,
                                     .queue = self->queue},
                            .key = key,
                            .memory = handle_memory(file),
                            .last_use = ++self->uses};
    make_room(self, &slot);
    self->memory += slot.memory;
    self->descriptors += descriptors_of(&slot);
    self->slots[self->slot_count++] = slot;
    state->slot = self->slot_count;
}

/* Several threads may call this at once, for different files. */
static riffle_status open_slot(const file_pool *self, size_t key, riffle_error *err) {
    int *fd = &slot_of(self, key)->file.fd;
    char buffer[PATH_MAX];
    TRY(file_stamp_reopen(path_of(self, key, buffer), stamp_of(self, key), fd,
                          &self->states[key].seen, err));
    if (self->scattered)
        posix_fadvise(*fd, 0, 0, POSIX_FADV_RANDOM);
    return RIFFLE_OK;
}

static riffle_status check_stamp(file_pool *self, size_t key, riffle_error *err) {
    file_stat *seen = &self->states[key].seen;
    const file_stamp *probed = stamp_of(self, key);
    TRY(file_stamp_check(slot_of(self, key)->file.fd, probed, seen, err));
    if (file_stamp_was_touched(probed, seen, self->corpus->listed_at))
        corpus_note_touched(self->corpus, key / KEYS_PER_FILE);
    return RIFFLE_OK;
}

static size_t list_reads(file_pool *self, const range_request *requests, size_t count) {
    size_t listed = 0;
    for (const range_request *request = requests; request < requests + count; request++) {
        open_file *file = &slot_of(self, key_of(self, request))->file;
        const stored_array *array = array_of(self, request);
        const uint64_t width = array->encoding.width;
        for (const token_range *range = request->ranges; range < request->ranges + request->count;
             range++)
            self->reads[listed++] =
                (queued_read){.file = file,
                              .offset = array->offset + range->first * width,
                              .bytes = range->count * width,
                              .into = range->stored,
                              .state = file->fd < 0 ? READ_DONE : READ_PENDING,
                              .token_width = request->largest ? (unsigned)width : 0,
                              .largest = UINT64_MAX};
    }
    return listed;
}

static riffle_status read_once(file_pool *self, size_t key, const range_request *request,
                               riffle_error *err) {
    file_state *state = &self->states[key];
    if (state->slot == 0)
        add_slot(self, key);
    pool_slot *slot = slot_of(self, key);
    if (slot->file.fd < 0)
        TRY(open_slot(self, key, err));
    slot->last_use = ++self->uses;
    open_file *file = &slot->file;
    const file_part part = corpus_locate(self->corpus, request->file, request->part).part;
    const riffle_status status =
        file->layout->arrays[part].storage == STORAGE_FLAT || request->count == 0
            ? read_queue_run(self->queue, self->reads, list_reads(self, request, 1), err)
            : format_of(file->layout)->read(file, part, request->ranges, request->count, err);
    self->has_index |= state->index != NULL;
    /* HDF5 reads past the end of a file as zeros, and any file can be overwritten in place. If the
     * read has failed, a change to the file is also the better explanation. */
    TRY(check_stamp(self, key, err));
    return status;
}

riffle_status file_pool_read(file_pool *self, const range_request *request, riffle_error *err) {
    const size_t key = key_of(self, request);
    const uint64_t before = file_retry_count();
    riffle_status status;
    self->queue->paths[0] = file_of(self, key)->path;
    watchdog_note(file_of(self, key)->path);
    for (int tries = 1;; tries++) {
        status = read_once(self, key, request, err);
        if (status == RIFFLE_OK || !file_should_retry(tries))
            break;
        if (self->states[key].slot > 0) /* only a new descriptor cures ESTALE */
            close_slot(self, self->states[key].slot - 1);
    }
    self->queue->paths[0] = NULL;
    self->queue->retries += file_retry_count() - before;
    char buffer[PATH_MAX];
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path_of(self, key, buffer));
    return status;
}

static bool is_plain(const file_pool *self, const range_request *request) {
    return array_of(self, request)->storage == STORAGE_FLAT &&
           handle_memory(file_of(self, key_of(self, request))) == 0;
}

static void open_one(void *context, size_t number, unsigned thread) {
    file_pool *self = context;
    riffle_error ignored;
    self->queue->paths[thread] = file_of(self, self->opening[number])->path;
    open_slot(self, self->opening[number], &ignored);
    self->queue->paths[thread] = NULL;
}

/* Opens the requests' files in parallel. Those that are open already are marked as used first, so
 * that none of them is closed to make room for another. */
static void open_all(file_pool *self, const range_request *requests, size_t count) {
    size_t closed = 0;
    for (int pass = 0; pass < 2; pass++)
        for (const range_request *request = requests; request < requests + count; request++) {
            const size_t key = key_of(self, request);
            if (self->states[key].slot > 0)
                slot_of(self, key)->last_use = ++self->uses;
            else if (pass == 1)
                add_slot(self, self->opening[closed++] = key);
        }
    if (closed > 0)
        thread_pool_run_tasks(&self->queue->thread_pool, closed, open_one, self,
                              &self->opens_are_slow);
}

static bool is_unchanged(file_pool *self, size_t key) {
    const int fd = slot_of(self, key)->file.fd;
    riffle_error ignored;
    atomic_store_explicit(self->queue->paths, file_of(self, key)->path, memory_order_relaxed);
    return fd >= 0 && check_stamp(self, key, &ignored) == RIFFLE_OK;
}

/* Requests that are being read in parallel. Each file's stamp is checked as soon as its reads have
 * ended. */
typedef struct parallel_read {
    file_pool *pool;
    const range_request *requests;
    size_t count, checked, reads_checked;
    bool *failed;
} parallel_read;

static void check_ended(void *context, size_t ended_reads) {
    parallel_read *progress = context;
    for (; progress->checked < progress->count; progress->checked++) {
        const range_request *request = &progress->requests[progress->checked];
        if (progress->reads_checked + request->count > ended_reads)
            return;
        bool failed = false;
        uint64_t largest = 0;
        for (size_t r = 0; r < request->count; r++) {
            const queued_read *read = &progress->pool->reads[progress->reads_checked++];
            failed |= read->state != READ_DONE;
            largest = max_u64(largest, read->largest);
        }
        failed = failed || !is_unchanged(progress->pool, key_of(progress->pool, request));
        progress->failed[progress->checked] = failed;
        if (request->largest && !failed)
            *request->largest = largest;
    }
}

static const char *current_path(void *queue) {
    return read_queue_current_path(queue);
}

/* A request that fails here is made again by file_pool_read, which retries it or sets the error. */
static riffle_status read_in_parallel(file_pool *self, const range_request *requests, size_t count,
                                      riffle_error *err) {
    const uint64_t before = file_retry_count();
    bool failed[REQUEST_RANGES_MAX];
    parallel_read progress = {.pool = self, .requests = requests, .count = count, .failed = failed};
    watchdog_note(file_of(self, KEYS_PER_FILE * requests->file)->path);
    watchdog_follow(current_path, self->queue);
    open_all(self, requests, count);
    const size_t reads = list_reads(self, requests, count);
    self->queue->on_progress = check_ended;
    self->queue->context = &progress;
    read_queue_run(self->queue, self->reads, reads, err);
    self->queue->on_progress = NULL;
    watchdog_follow(NULL, NULL);
    check_ended(&progress, reads);
    self->queue->paths[0] = NULL;
    self->queue->retries += file_retry_count() - before;
    for (size_t i = 0; i < count; i++) {
        self->queue->retries += failed[i];
        if (failed[i])
            TRY(file_pool_read(self, &requests[i], err));
    }
    return RIFFLE_OK;
}

riffle_status file_pool_read_all(file_pool *self, const range_request *requests, size_t count,
                                 riffle_error *err) {
    for (size_t at = 0, plain; at < count; at += max_u64(plain, 1)) {
        const range_request *first = &requests[at];
        plain = 0;
        while (at + plain < count && plain < self->descriptor_limit &&
               is_plain(self, first + plain))
            plain++;
        TRY(plain > 0 ? read_in_parallel(self, first, plain, err)
                      : file_pool_read(self, first, err));
    }
    return RIFFLE_OK;
}
