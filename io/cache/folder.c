#include "io/cache/folder.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/worker.h"
#include "io/read/read_queue.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

#define POLL_INTERVAL (50 * MILLISECOND)
enum { BUFFER_PAGES = 1024, READ_THREADS = 8 };

/* A slow disk is left alone for so many times the patience, so it takes little of a job's time. */
enum { PATIENCES_IN_A_REST = 20 };

typedef struct page {
    char data[FOLDER_PAGE_DATA];
    uint64_t checksum;
} page;

typedef riffle_status (*folder_job)(cache_folder *self, riffle_error *err);

struct cache_folder {
    char path[PATH_MAX];
    uint64_t patience, waited;
    uint64_t resting_until;
    /* Keys the checksums, so that pages which an earlier job left on the disk do not pass. */
    uint64_t seed;
    worker *worker;
    uint64_t issued;

    /* The thread owns the rest while it has a job. */
    folder_job job;
    riffle_error outcome;
    folder_space space;
    open_file file;
    read_queue queue;
    uint64_t first_page; /* of a write */
    size_t page_count, read_count;
    queued_read reads[BUFFER_PAGES];
    kept_bytes wanted[BUFFER_PAGES]; /* by read */
    page pages[BUFFER_PAGES];
};

static void run_job(void *context, uint64_t number) {
    (void)number;
    cache_folder *self = context;
    self->outcome.status = self->job(self, &self->outcome);
}

static riffle_status await_job(cache_folder *self, riffle_error *err) {
    for (bool is_done = false; !is_done && self->waited < self->patience;) {
        const uint64_t start = clock_now();
        is_done = worker_await(self->worker, self->issued, start + POLL_INTERVAL);
        self->waited += clock_now() - start;
    }
    if (self->waited < self->patience)
        return RIFFLE_OK;
    self->resting_until = clock_now() + PATIENCES_IN_A_REST * self->patience;
    return FAIL(err, RIFFLE_ERR_TIMEOUT, "it has not answered within %g s",
                clock_seconds(self->patience));
}

static riffle_status run(cache_folder *self, folder_job job, riffle_error *err) {
    self->job = job;
    worker_issue(self->worker, ++self->issued);
    TRY(await_job(self, err));
    if (self->outcome.status != RIFFLE_OK)
        *err = self->outcome;
    return self->outcome.status;
}

bool cache_folder_is_busy(const cache_folder *self) {
    return worker_done(self->worker) < self->issued || clock_now() < self->resting_until;
}

void cache_folder_renew_patience(cache_folder *self) {
    self->waited = 0;
}

uint64_t cache_folder_free_bytes(const cache_folder *self) {
    return self->space.free_bytes;
}

static riffle_status measure_space(cache_folder *self, riffle_error *err) {
    struct statfs about;
    if (fstatfs(self->file.fd, &about) != 0)
        return FAIL_ERRNO(err, "cannot tell how much of its disk is free");
    self->space = (folder_space){saturate((uint128)about.f_bavail * (uint64_t)about.f_frsize),
                                 about.f_type == TMPFS_MAGIC};
    return RIFFLE_OK;
}

static riffle_status create_file(cache_folder *self, riffle_error *err) {
    const int fd = self->file.fd = open(self->path, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL_ERRNO(err, "cannot make a file without a name there");
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return measure_space(self, err);
}

riffle_status cache_folder_open(const char *path, uint64_t patience, cache_folder **out,
                                folder_space *space, riffle_error *err) {
    cache_folder *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->patience = patience;
    self->seed = clock_now() ^ (uint64_t)getpid() << 40;
    self->file = (open_file){.path = self->path, .fd = -1, .supports_nowait = true};
    self->queue.thread_pool.max_threads = READ_THREADS;
    TRY(path_format(self->path, err, "%s", path));
    TRY(worker_start("riffle-cache", run_job, self, &self->worker, err));
    TRY(run(self, create_file, err));
    *space = self->space;
    return RIFFLE_OK;
}

static riffle_status close_file(cache_folder *self, riffle_error *err) {
    (void)err;
    thread_pool_stop(&self->queue.thread_pool);
    if (self->file.fd >= 0)
        close(self->file.fd);
    return RIFFLE_OK;
}

void cache_folder_close(cache_folder *self) {
    if (!self)
        return;
    riffle_error ignored;
    cache_folder_renew_patience(self);
    if (self->worker && await_job(self, &ignored) == RIFFLE_OK)
        run(self, close_file, &ignored);
    if (worker_stop(self->worker))
        free(self);
}

static uint64_t checksum_of(const cache_folder *self, const page *kept, uint64_t number) {
    return XXH3_64bits(kept->data, sizeof kept->data) ^ (self->seed + number);
}

static riffle_status write_pages(cache_folder *self, riffle_error *err) {
    for (size_t i = 0; i < self->page_count; i++)
        self->pages[i].checksum = checksum_of(self, &self->pages[i], self->first_page + i);
    TRY(file_write_at(self->file.fd, "its file", self->pages, self->page_count * sizeof(page),
                      self->first_page * sizeof(page), err));
    return measure_space(self, err);
}

riffle_status cache_folder_write(cache_folder *self, uint64_t address, const char *data,
                                 uint64_t bytes, riffle_error *err) {
    for (uint64_t done = 0; done < bytes;) {
        self->first_page = (address + done) / FOLDER_PAGE_DATA;
        for (self->page_count = 0; self->page_count < BUFFER_PAGES && done < bytes;) {
            const uint64_t taken = min_u64(bytes - done, FOLDER_PAGE_DATA);
            memcpy(self->pages[self->page_count++].data, data + done, taken);
            done += taken;
        }
        TRY(run(self, write_pages, err));
    }
    return RIFFLE_OK;
}

static riffle_status read_pages(cache_folder *self, riffle_error *err) {
    TRY(read_queue_run(&self->queue, self->reads, self->read_count, err));
    for (const queued_read *read = self->reads; read < self->reads + self->read_count; read++)
        for (uint64_t i = 0; i < read->bytes / sizeof(page); i++) {
            const page *kept = (const page *)read->into + i;
            if (kept->checksum != checksum_of(self, kept, read->offset / sizeof(page) + i))
                return FAIL(err, RIFFLE_ERR_DATA, "it gave back other bytes than were written");
        }
    return RIFFLE_OK;
}

static riffle_status finish_reads(cache_folder *self, riffle_error *err) {
    TRY(run(self, read_pages, err));
    for (size_t i = 0; i < self->read_count; i++) {
        const kept_bytes *wanted = &self->wanted[i];
        const page *from = (const page *)self->reads[i].into;
        for (uint64_t done = 0, skipped = wanted->address % FOLDER_PAGE_DATA; done < wanted->bytes;
             from++, skipped = 0) {
            const uint64_t taken = min_u64(wanted->bytes - done, FOLDER_PAGE_DATA - skipped);
            memcpy(wanted->into + done, from->data + skipped, taken);
            done += taken;
        }
    }
    self->page_count = self->read_count = 0;
    return RIFFLE_OK;
}

/* Adds a read of as many of the bytes as the buffer has room for, and returns how many that is. */
static uint64_t add_read(cache_folder *self, kept_bytes wanted) {
    const uint64_t skipped = wanted.address % FOLDER_PAGE_DATA;
    wanted.bytes =
        min_u64(wanted.bytes, (BUFFER_PAGES - self->page_count) * FOLDER_PAGE_DATA - skipped);
    const uint64_t pages = ceil_div(skipped + wanted.bytes, FOLDER_PAGE_DATA);
    self->wanted[self->read_count] = wanted;
    self->reads[self->read_count++] =
        (queued_read){.file = &self->file,
                      .offset = wanted.address / FOLDER_PAGE_DATA * sizeof(page),
                      .bytes = pages * sizeof(page),
                      .into = (char *)&self->pages[self->page_count]};
    self->page_count += pages;
    return wanted.bytes;
}

riffle_status cache_folder_read(cache_folder *self, const kept_bytes *wanted, size_t count,
                                riffle_error *err) {
    self->page_count = self->read_count = 0;
    for (const kept_bytes *each = wanted; each < wanted + count; each++)
        for (uint64_t done = 0; done < each->bytes;) {
            if (self->page_count == BUFFER_PAGES)
                TRY(finish_reads(self, err));
            done += add_read(
                self, (kept_bytes){each->address + done, each->bytes - done, each->into + done});
        }
    return self->read_count > 0 ? finish_reads(self, err) : RIFFLE_OK;
}
