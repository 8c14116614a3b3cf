#include "io/file_pool.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define HANDLE_MEMORY_MAX (48 * MIB)
enum { OPEN_FILES_MIN = 4, OPEN_FILES_MAX = 4096, SHARE_OF_DESCRIPTORS = 8 };

typedef struct open_file {
    size_t file;
    int fd;
    void *handle;    /* the format's, for storage that is not flat */
    uint64_t memory; /* that the handle may keep */
    uint64_t last_use;
    bool can_try; /* whether the file system takes RWF_NOWAIT */
} open_file;

typedef struct file_state {
    uint64_t inode; /* at this process's first open, or 0 */
    size_t slot;    /* in `open`, plus 1; 0 while closed */
} file_state;

struct file_pool {
    const corpus *corpus;
    bool scattered;
    file_state *states;
    open_file *open;
    size_t open_count, open_limit;
    uint64_t memory, uses;
};

riffle_status file_pool_create(const corpus *corpus, bool scattered, file_pool **out,
                               riffle_error *err) {
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    file_pool *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    self->scattered = scattered;
    self->open_limit =
        clamp_u64(descriptors.rlim_cur / SHARE_OF_DESCRIPTORS, OPEN_FILES_MIN, OPEN_FILES_MAX);
    self->states = calloc(corpus->files.count, sizeof *self->states);
    self->open = calloc(self->open_limit, sizeof *self->open);
    if (!self->states || !self->open) {
        file_pool_destroy(self);
        return FAIL_MEMORY(err);
    }
    *out = self;
    return RIFFLE_OK;
}

static void close_slot(file_pool *self, size_t slot) {
    open_file *entry = &self->open[slot];
    const size_t file = entry->file;
    if (entry->handle)
        reader_of(&self->corpus->files.items[file].layout)->close(entry->handle);
    close(entry->fd);
    self->memory -= entry->memory;
    *entry = self->open[--self->open_count];
    self->states[entry->file].slot = slot + 1;
    self->states[file].slot = 0;
}

void file_pool_close_all(file_pool *self) {
    while (self->open_count > 0)
        close_slot(self, 0);
}

void file_pool_destroy(file_pool *self) {
    if (!self)
        return;
    file_pool_close_all(self);
    free(self->states);
    free(self->open);
    free(self);
}

static void make_room(file_pool *self, uint64_t memory) {
    while (self->open_count == self->open_limit ||
           (self->open_count > 0 && self->memory + memory > HANDLE_MEMORY_MAX)) {
        size_t oldest = 0;
        for (size_t slot = 1; slot < self->open_count; slot++)
            if (self->open[slot].last_use < self->open[oldest].last_use)
                oldest = slot;
        close_slot(self, oldest);
    }
}

static riffle_status check_size(const token_file *file, uint64_t bytes, riffle_error *err) {
    if (bytes == file->layout.file_bytes)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: the file was %s: it had %" PRIu64 " bytes when the job opened it, and has "
                "%" PRIu64 " here now; put it back",
                file->path, bytes < file->layout.file_bytes ? "cut short" : "changed",
                file->layout.file_bytes, bytes);
}

static riffle_status open_checked(file_pool *self, open_file *entry, riffle_error *err) {
    const token_file *file = &self->corpus->files.items[entry->file];
    file_state *state = &self->states[entry->file];
    uint64_t bytes, inode;
    TRY(reader_open_file(file->path, &entry->fd, &bytes, &inode, err));
    TRY(check_size(file, bytes, err));
    if (state->inode != 0 && state->inode != inode)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: another file took its place while the job ran; restart from a checkpoint",
                    file->path);
    state->inode = inode;
    if (self->scattered)
        posix_fadvise(entry->fd, 0, 0, POSIX_FADV_RANDOM);
    if (file->layout.storage == STORAGE_FLAT)
        return RIFFLE_OK;
    const read_options *options = &self->corpus->sources.items[file->source].options;
    const riffle_status status =
        reader_of(&file->layout)->open(file->path, options, &file->layout, &entry->handle, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", file->path);
    return status;
}

static riffle_status use_file(file_pool *self, size_t file, open_file **out, riffle_error *err) {
    file_state *state = &self->states[file];
    if (state->slot == 0) {
        const file_layout *layout = &self->corpus->files.items[file].layout;
        open_file entry = {.file = file, .fd = -1, .can_try = true};
        entry.memory = layout->storage == STORAGE_FLAT ? 0 : reader_of(layout)->memory(layout);
        make_room(self, entry.memory);
        const riffle_status status = open_checked(self, &entry, err);
        if (status != RIFFLE_OK) {
            if (entry.fd >= 0)
                close(entry.fd);
            return status;
        }
        self->memory += entry.memory;
        self->open[self->open_count++] = entry;
        state->slot = self->open_count;
    }
    *out = &self->open[state->slot - 1];
    (*out)->last_use = ++self->uses;
    return RIFFLE_OK;
}

riffle_status file_pool_check(file_pool *self, size_t file, riffle_error *err) {
    const token_file *about = &self->corpus->files.items[file];
    open_file *entry;
    struct stat info;
    TRY(use_file(self, file, &entry, err));
    if (fstat(entry->fd, &info) != 0)
        return FAIL_ERRNO(err, "%s: cannot read", about->path);
    return check_size(about, (uint64_t)info.st_size, err);
}

static uint64_t byte_offset(const file_layout *layout, const token_range *range) {
    return layout->data_offset + range->first * layout->encoding.width;
}

/* Reads ranges until one is not in the page cache. Returns how many that was. */
static size_t read_while_cached(open_file *entry, const file_layout *layout,
                                const token_range *ranges, size_t count) {
    size_t done = 0;
    for (; done < count && entry->can_try; done++) {
        const struct iovec into = {ranges[done].stored,
                                   ranges[done].count * layout->encoding.width};
        const ssize_t got =
            preadv2(entry->fd, &into, 1, (off_t)byte_offset(layout, &ranges[done]), RWF_NOWAIT);
        entry->can_try = got >= 0 || errno == EAGAIN;
        if (got != (ssize_t)into.iov_len)
            break;
    }
    return done;
}

/* Storage is many times faster with all requests in flight at once, so after the first miss the
 * rest are announced before any is waited for. */
static riffle_status read_flat(open_file *entry, const token_file *file, const token_range *ranges,
                               size_t count, riffle_error *err) {
    const file_layout *layout = &file->layout;
    const unsigned width = layout->encoding.width;
    const size_t done = count > 1 ? read_while_cached(entry, layout, ranges, count) : 0;
    for (size_t i = done + 1; i < count; i++)
        posix_fadvise(entry->fd, (off_t)byte_offset(layout, &ranges[i]),
                      (off_t)(ranges[i].count * width), POSIX_FADV_WILLNEED);
    for (size_t i = done; i < count; i++)
        TRY(file_read_at(entry->fd, file->path, ranges[i].stored, ranges[i].count * width,
                         byte_offset(layout, &ranges[i]), err));
    return RIFFLE_OK;
}

riffle_status file_pool_read(file_pool *self, size_t file, const token_range *ranges, size_t count,
                             riffle_error *err) {
    const token_file *about = &self->corpus->files.items[file];
    open_file *entry;
    TRY(use_file(self, file, &entry, err));
    if (!entry->handle)
        return read_flat(entry, about, ranges, count, err);
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < count && status == RIFFLE_OK; i++)
        status = reader_of(&about->layout)->read(entry->handle, &ranges[i], err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", about->path);
    /* A file that was cut short is the better explanation of a failed read, too. */
    TRY(file_pool_check(self, file, err));
    return status;
}
