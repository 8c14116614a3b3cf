#include "io/read/file_pool.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/prefetch.h"
#include "base/watchdog.h"
#include "io/checks/corpus_notices.h"
#include "io/format_table.h"
#include "io/read/chunk_cache.h"
#include "io/read/descriptors.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* The pools of a process share one budget of descriptors. Each may take this part of it even if the
 * others have taken all. */
enum { SURE_PART_OF_BUDGET = 8, SURE_DESCRIPTORS_MIN = 4 };

/* A pool that defers its checks begins with this many to spend, and saves up no more. */
enum { CHECKS_SAVED_MAX = 16 };

/* A file with this many unchecked reads waits in a shorter line. */
enum { MANY_READS = 64 };

/* A token file may come with an index and a mask in side files. So each file on disk has a key: the
 * token file's number, plus the corpus's file count times one of these. */
enum { KEY_TOKENS, KEY_INDEX, KEY_MASK, KEYS_PER_FILE };

typedef struct pool_slot {
    open_file file;
    size_t key;
    uint64_t memory; /* that its format's handle may keep; a handle has a descriptor too */
    uint64_t unchecked_reads;
    TAILQ_ENTRY(pool_slot) by_use;  /* in `used` or `unused` */
    TAILQ_ENTRY(pool_slot) by_wait; /* in one of `unchecked`, while it has such reads */
    file_layout layout;
} pool_slot;

typedef TAILQ_HEAD(slot_list, pool_slot) slot_list;

typedef struct file_state {
    file_stat seen;
    uint32_t slot; /* plus 1; 0 while closed */
} file_state;

struct file_pool {
    const corpus *corpus;
    bool scattered;
    file_state *states; /* by key */
    uint64_t **indexes; /* by file, once one needs it: see format_read_index */
    chunk_cache chunks;

    pool_slot *slots;
    size_t slots_begun;
    slot_list used, unused; /* the first of `used` was read longest ago */
    uint64_t limit, budget; /* see descriptors.h */
    uint64_t descriptors, sure_descriptors, most_descriptors;
    uint64_t memory;

    uint64_t samples_per_check; /* 0 if each read is checked */
    uint64_t credit;            /* in samples */
    slot_list unchecked[2];     /* the files with fewer than MANY_READS, and the others */
    bool turn;                  /* which of those is next */

    read_queue *queue;
    bool opens_are_slow;
    pool_slot *opening[REQUEST_RANGES_MAX]; /* those that open_all is opening */
    queued_read reads[REQUEST_RANGES_MAX];
};

static _Atomic uint64_t descriptors_of_all_pools;

riffle_status file_pool_create(const corpus *corpus, read_queue *queue, bool scattered,
                               file_pool **out, riffle_error *err) {
    file_pool *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    self->scattered = scattered;
    self->queue = queue;
    TAILQ_INIT(&self->used);
    TAILQ_INIT(&self->unused);
    TAILQ_INIT(&self->unchecked[0]);
    TAILQ_INIT(&self->unchecked[1]);
    self->limit = descriptors_limit();
    self->most_descriptors = self->budget = descriptors_budget(self->limit);
    self->sure_descriptors = max_u64(self->budget / SURE_PART_OF_BUDGET, SURE_DESCRIPTORS_MIN);
    const size_t keys = KEYS_PER_FILE * corpus->files.count;
    self->states = calloc(keys, sizeof *self->states);
    self->slots = reallocarray(NULL, min_u64(self->budget, keys), sizeof *self->slots);
    if (!self->states || !self->slots) {
        file_pool_destroy(self);
        return FAIL_MEMORY(err);
    }
    *out = self;
    return RIFFLE_OK;
}

static size_t number_of(const file_pool *self, size_t key) {
    return key < self->corpus->files.count ? key : key % self->corpus->files.count;
}

static const token_file *file_of(const file_pool *self, size_t key) {
    return &self->corpus->files.items[number_of(self, key)];
}

static const char *path_of(const file_pool *self, size_t key, char buffer[PATH_MAX]) {
    const token_file *file = file_of(self, key);
    const size_t side = key / self->corpus->files.count;
    if (side == KEY_TOKENS)
        return file->path;
    format_of(file->kind)->side_path(file->path, side == KEY_MASK ? PART_MASK : PART_INDEX, buffer);
    return buffer;
}

static size_t key_of(const file_pool *self, const range_request *request) {
    const part_location at = corpus_locate(self->corpus, request->file, request->part);
    if (at.part == PART_TOKENS || !format_of(self->corpus->files.items[at.file].kind)->side_path)
        return at.file;
    return at.file + self->corpus->files.count * (at.part == PART_MASK ? KEY_MASK : KEY_INDEX);
}

static pool_slot *slot_of(const file_pool *self, size_t key) {
    return &self->slots[self->states[key].slot - 1];
}

static stamp_check check_of(const file_pool *self, const pool_slot *slot) {
    const size_t side = slot->key / self->corpus->files.count;
    return (stamp_check){.probed = side == KEY_INDEX  ? &slot->layout.index_stamp
                                   : side == KEY_MASK ? &slot->layout.mask_stamp
                                                      : &slot->layout.stamp,
                         .seen = &self->states[slot->key].seen,
                         .listed_at = self->corpus->listed_at};
}

static size_t descriptors_for(uint64_t handle_memory) {
    return handle_memory > 0 ? 2 : 1;
}

static uint64_t handle_memory(const file_layout *layout) {
    const file_format *format = format_of(&layout->kind);
    return format->memory ? format->memory(layout) : 0;
}

static slot_list *line_for(file_pool *self, uint64_t unchecked_reads) {
    return unchecked_reads == 0 ? NULL : &self->unchecked[unchecked_reads >= MANY_READS];
}

static void set_unchecked_reads(file_pool *self, pool_slot *slot, uint64_t reads) {
    slot_list *from = line_for(self, slot->unchecked_reads), *to = line_for(self, reads);
    if (from && from != to)
        TAILQ_REMOVE(from, slot, by_wait);
    if (to && to != from)
        TAILQ_INSERT_TAIL(to, slot, by_wait);
    slot->unchecked_reads = reads;
}

static void close_file(pool_slot *slot) {
    if (slot->file.handle)
        format_of(&slot->layout.kind)->close(&slot->file);
    if (slot->file.fd >= 0)
        close(slot->file.fd);
    slot->file.fd = -1;
}

static void remove_slot(file_pool *self, pool_slot *slot) {
    close_file(slot);
    set_unchecked_reads(self, slot, 0);
    self->memory -= slot->memory;
    self->descriptors -= descriptors_for(slot->memory);
    descriptors_of_all_pools -= descriptors_for(slot->memory);
    self->states[slot->key].slot = 0;
    TAILQ_REMOVE(&self->used, slot, by_use);
    TAILQ_INSERT_HEAD(&self->unused, slot, by_use);
}

void file_pool_close_all(file_pool *self) {
    while (!TAILQ_EMPTY(&self->used))
        remove_slot(self, TAILQ_FIRST(&self->used));
    thread_pool_stop(&self->queue->thread_pool);
}

void file_pool_destroy(file_pool *self) {
    if (!self)
        return;
    file_pool_close_all(self);
    for (size_t i = 0; self->indexes && i < self->corpus->files.count; i++)
        free(self->indexes[i]);
    chunk_cache_clear(&self->chunks);
    free(self->states);
    free(self->indexes);
    free(self->slots);
    free(self);
}

static void note_if_touched(const file_pool *self, const pool_slot *slot) {
    if (self->states[slot->key].seen.was_touched)
        corpus_note_touched(self->corpus, slot->file.number);
}

/* Several threads may call this at once, for different files. */
static riffle_status open_slot(const file_pool *self, pool_slot *slot, riffle_error *err) {
    char buffer[PATH_MAX];
    opened_file opened;
    TRY(file_stamp_reopen(path_of(self, slot->key, buffer), check_of(self, slot), &opened, err));
    slot->file.fd = descriptors_move_up(opened.fd, self->limit);
    slot->file.inode = opened.inode;
    if (self->scattered)
        posix_fadvise(slot->file.fd, 0, 0, POSIX_FADV_RANDOM);
    note_if_touched(self, slot);
    return RIFFLE_OK;
}

/* A new descriptor is the lowest that is free. So a high one shows that the rest of the process
 * needs more than the budget leaves it, and the pool then grows no further. */
static void note_opened(file_pool *self, const pool_slot *slot) {
    if (slot->file.fd >= 0 && (uint64_t)slot->file.fd >= self->limit - self->limit / 4)
        self->most_descriptors = min_u64(self->most_descriptors, self->descriptors);
}

static riffle_status check_stamp(file_pool *self, pool_slot *slot, riffle_error *err) {
    TRY(file_stamp_check(slot->file.fd, check_of(self, slot), err));
    note_if_touched(self, slot);
    set_unchecked_reads(self, slot, 0);
    return RIFFLE_OK;
}

/* A flat read of a file that was cut short fails by itself, but a library may return zeros. So
 * where the stamp's check is deferred, this reads the file's last byte. */
static bool has_last_byte(const file_pool *self, const pool_slot *slot) {
    const uint64_t bytes = check_of(self, slot).probed->bytes;
    return bytes == 0 || pread(slot->file.fd, &(char){0}, 1, (off_t)bytes - 1) == 1;
}

/* Checks a file that was just read, or puts that off. `is_flat` if Riffle itself made the reads. */
static riffle_status check_after_read(file_pool *self, pool_slot *slot, size_t reads, bool is_flat,
                                      riffle_error *err) {
    if (self->samples_per_check == 0)
        return check_stamp(self, slot, err);
    set_unchecked_reads(self, slot, slot->unchecked_reads + max_u64(reads, 1));
    /* A round's reads through MPI-IO come after its checks, so they take what those have left. */
    if (reads == 0 && self->credit >= self->samples_per_check) {
        self->credit -= self->samples_per_check;
        return check_stamp(self, slot, err);
    }
    return is_flat || has_last_byte(self, slot) ? RIFFLE_OK : check_stamp(self, slot, err);
}

/* One try at something with an open file. */
typedef riffle_status (*slot_action)(file_pool *self, pool_slot *slot, const range_request *request,
                                     riffle_error *err);

static riffle_status with_retries(file_pool *self, pool_slot *slot, slot_action action,
                                  const range_request *request, riffle_error *err) {
    const uint64_t before = file_retry_count();
    riffle_status status;
    self->queue->paths[0] = slot->file.path;
    watchdog_note(slot->file.path);
    for (int tries = 1;; tries++) {
        status = slot->file.fd < 0 ? open_slot(self, slot, err) : RIFFLE_OK;
        note_opened(self, slot);
        if (status == RIFFLE_OK)
            status = action(self, slot, request, err);
        if (status == RIFFLE_OK || !file_should_retry(tries))
            break;
        close_file(slot); /* only a new descriptor cures ESTALE */
    }
    self->queue->paths[0] = NULL;
    self->queue->retries += file_retry_count() - before;
    char buffer[PATH_MAX];
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path_of(self, slot->key, buffer));
    return status;
}

static riffle_status check_once(file_pool *self, pool_slot *slot, const range_request *request,
                                riffle_error *err) {
    (void)request;
    return check_stamp(self, slot, err);
}

void file_pool_defer_checks(file_pool *self, uint64_t samples_per_check) {
    self->samples_per_check = samples_per_check;
    self->credit = saturate((uint128)CHECKS_SAVED_MAX * samples_per_check);
}

/* The two lines take turns. So a file that is read often is checked often, and no other waits for
 * ever. NULL if there is none. */
static pool_slot *next_unchecked(file_pool *self) {
    self->turn = !self->turn;
    pool_slot *first = TAILQ_FIRST(&self->unchecked[self->turn]);
    return first ? first : TAILQ_FIRST(&self->unchecked[!self->turn]);
}

riffle_status file_pool_check_some(file_pool *self, uint64_t samples, riffle_error *err) {
    self->credit += samples;
    for (pool_slot *slot; self->credit >= self->samples_per_check && (slot = next_unchecked(self));
         self->credit -= self->samples_per_check)
        TRY(with_retries(self, slot, check_once, NULL, err));
    self->credit = min_u64(self->credit, CHECKS_SAVED_MAX * self->samples_per_check);
    return RIFFLE_OK;
}

riffle_status file_pool_check_all(file_pool *self, riffle_error *err) {
    for (pool_slot *slot; (slot = next_unchecked(self));)
        TRY(with_retries(self, slot, check_once, NULL, err));
    return RIFFLE_OK;
}

static bool has_descriptors(const file_pool *self, size_t more) {
    return self->descriptors + more <= self->sure_descriptors ||
           (self->descriptors + more <= self->most_descriptors &&
            descriptors_of_all_pools + more <= self->budget);
}

/* The file to close next, to make room for one whose handle takes `memory`; NULL if there is room.
 */
static pool_slot *next_to_close(const file_pool *self, uint64_t memory) {
    pool_slot *oldest = TAILQ_FIRST(&self->used);
    if (!has_descriptors(self, descriptors_for(memory)))
        return oldest;
    if (memory == 0 || self->memory + memory <= HANDLE_MEMORY_MAX)
        return NULL;
    while (oldest && oldest->memory == 0)
        oldest = TAILQ_NEXT(oldest, by_use);
    return oldest;
}

static riffle_status make_room(file_pool *self, uint64_t memory, riffle_error *err) {
    for (pool_slot *slot; (slot = next_to_close(self, memory));) {
        if (slot->unchecked_reads > 0)
            TRY(with_retries(self, slot, check_once, NULL, err));
        remove_slot(self, slot);
    }
    return RIFFLE_OK;
}

/* Gives a file a slot, which has no descriptor yet. */
static riffle_status add_slot(file_pool *self, size_t key, riffle_error *err) {
    const token_file *file = file_of(self, key);
    const file_layout layout = layout_of(file);
    const uint64_t memory = handle_memory(&layout);
    if (!self->indexes && layout.kind.arrays[PART_INDEX].storage == STORAGE_OTHER &&
        !(self->indexes = calloc(self->corpus->files.count, sizeof *self->indexes)))
        return FAIL_MEMORY(err);
    TRY(make_room(self, memory, err));
    pool_slot *slot = TAILQ_FIRST(&self->unused);
    if (slot)
        TAILQ_REMOVE(&self->unused, slot, by_use);
    else
        slot = &self->slots[self->slots_begun++];
    *slot =
        (pool_slot){.file = {.path = file->path,
                             .options = corpus_options(self->corpus, file),
                             .layout = &slot->layout,
                             .number = number_of(self, key),
                             .fd = -1,
                             .supports_nowait = true,
                             .index = self->indexes ? &self->indexes[number_of(self, key)] : NULL,
                             .chunks = &self->chunks,
                             .queue = self->queue},
                    .key = key,
                    .memory = memory,
                    .layout = layout};
    TAILQ_INSERT_TAIL(&self->used, slot, by_use);
    self->memory += memory;
    self->descriptors += descriptors_for(memory);
    descriptors_of_all_pools += descriptors_for(memory);
    self->states[key].slot = (uint32_t)(slot - self->slots) + 1;
    return RIFFLE_OK;
}

static void note_use(file_pool *self, pool_slot *slot) {
    TAILQ_REMOVE(&self->used, slot, by_use);
    TAILQ_INSERT_TAIL(&self->used, slot, by_use);
}

riffle_status file_pool_adopt(file_pool *self, size_t file, probed_file *probed,
                              riffle_error *err) {
    assert(self->states[file].slot == 0);
    TRY(add_slot(self, file, err));
    slot_of(self, file)->file.fd = probed->fd;
    slot_of(self, file)->file.inode = probed->inode;
    probed->fd = -1;
    return RIFFLE_OK;
}

static size_t list_reads(file_pool *self, const range_request *requests, size_t count) {
    size_t listed = 0;
    for (const range_request *request = requests; request < requests + count; request++) {
        open_file *file = &slot_of(self, key_of(self, request))->file;
        const file_part part = corpus_locate(self->corpus, request->file, request->part).part;
        const uint64_t width = file->layout->kind.arrays[part].encoding.width;
        for (const token_range *range = request->ranges; range < request->ranges + request->count;
             range++)
            self->reads[listed++] =
                (queued_read){.file = file,
                              .offset = file->layout->offsets[part] + range->first * width,
                              .bytes = range->count * width,
                              .into = range->stored,
                              .state = file->fd < 0 ? READ_DONE : READ_PENDING,
                              .token_width = request->largest ? (unsigned)width : 0,
                              .largest = UINT64_MAX};
    }
    return listed;
}

static riffle_status read_once(file_pool *self, pool_slot *slot, const range_request *request,
                               riffle_error *err) {
    open_file *file = &slot->file;
    const file_kind *kind = &slot->layout.kind;
    const file_part part = corpus_locate(self->corpus, request->file, request->part).part;
    const riffle_status status =
        kind->arrays[part].storage == STORAGE_FLAT || request->count == 0
            ? read_queue_run(self->queue, self->reads, list_reads(self, request, 1), err)
            : format_of(kind)->read(file, part, request->ranges, request->count, err);
    /* A request for nothing stands for reads through MPI-IO. */
    if (status == RIFFLE_OK)
        return check_after_read(self, slot, request->count, request->count > 0 && !file->handle,
                                err);
    /* A change to the file is the better explanation of a failure. */
    TRY(check_stamp(self, slot, err));
    return status;
}

riffle_status file_pool_read(file_pool *self, const range_request *request, riffle_error *err) {
    const size_t key = key_of(self, request);
    if (self->states[key].slot == 0)
        TRY(add_slot(self, key, err));
    note_use(self, slot_of(self, key));
    return with_retries(self, slot_of(self, key), read_once, request, err);
}

static bool is_plain(const file_pool *self, const range_request *request) {
    const part_location at = corpus_locate(self->corpus, request->file, request->part);
    const token_file *file = &self->corpus->files.items[at.file];
    const size_t key = key_of(self, request);
    if (file->kind->arrays[at.part].storage != STORAGE_FLAT)
        return false;
    if (self->states[key].slot > 0)
        return slot_of(self, key)->memory == 0;
    const file_layout layout = layout_of(file);
    return handle_memory(&layout) == 0;
}

static void open_one(void *context, size_t number, unsigned thread) {
    file_pool *self = context;
    riffle_error ignored;
    self->queue->paths[thread] = self->opening[number]->file.path;
    open_slot(self, self->opening[number], &ignored);
    self->queue->paths[thread] = NULL;
}

/* Gives the requests' files slots, and lists the new ones in `opening`. Those that are open already
 * are marked as used first, so that none of them is closed to make room for another. */
static riffle_status add_slots(file_pool *self, const range_request *requests, size_t count,
                               size_t *added, riffle_error *err) {
    for (const range_request *request = requests; request < requests + count; request++)
        if (self->states[key_of(self, request)].slot > 0)
            note_use(self, slot_of(self, key_of(self, request)));
    for (const range_request *request = requests; request < requests + count; request++) {
        const size_t key = key_of(self, request);
        if (self->states[key].slot > 0)
            continue;
        TRY(add_slot(self, key, err));
        self->opening[(*added)++] = slot_of(self, key);
    }
    return RIFFLE_OK;
}

static void open_all(file_pool *self, size_t count) {
    if (count > 0)
        thread_pool_run_tasks(&self->queue->thread_pool, count, open_one, self,
                              &self->opens_are_slow);
    for (size_t i = 0; i < count; i++)
        note_opened(self, self->opening[i]);
}

static bool passes_check(file_pool *self, const range_request *request) {
    pool_slot *slot = slot_of(self, key_of(self, request));
    riffle_error ignored;
    atomic_store_explicit(self->queue->paths, slot->file.path, memory_order_relaxed);
    return slot->file.fd >= 0 &&
           check_after_read(self, slot, request->count, true, &ignored) == RIFFLE_OK;
}

/* Requests that are being read in parallel. Each file goes to check_after_read as soon as its reads
 * have ended. */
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
        failed = failed || !passes_check(progress->pool, request);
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
    size_t added = 0;
    TRY(add_slots(self, requests, count, &added, err));
    const uint64_t before = file_retry_count();
    bool failed[REQUEST_RANGES_MAX];
    parallel_read progress = {.pool = self, .requests = requests, .count = count, .failed = failed};
    watchdog_note(file_of(self, requests->file)->path);
    watchdog_follow(current_path, self->queue);
    open_all(self, added);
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

/* With many files, each request is for another, whose slot has left the CPU's cache. */
static void prefetch_slots(const file_pool *self, const range_request *requests, size_t count) {
    for (const range_request *request = requests; request < requests + count; request++) {
        const size_t key = key_of(self, request);
        if (self->states[key].slot > 0)
            prefetch_bytes(slot_of(self, key), offsetof(pool_slot, layout.stamp));
    }
}

riffle_status file_pool_read_all(file_pool *self, const range_request *requests, size_t count,
                                 riffle_error *err) {
    prefetch_slots(self, requests, count);
    for (size_t at = 0, plain; at < count; at += max_u64(plain, 1)) {
        const range_request *first = &requests[at];
        plain = 0;
        while (at + plain < count && plain < self->sure_descriptors &&
               is_plain(self, first + plain))
            plain++;
        TRY(plain > 0 ? read_in_parallel(self, first, plain, err)
                      : file_pool_read(self, first, err));
    }
    return RIFFLE_OK;
}
