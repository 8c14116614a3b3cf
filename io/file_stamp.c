#include "io/file_stamp.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t file_stamp_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now);
}

static uint64_t stat_hash_of(const struct stat *info) {
    const uint64_t facts[] = {info->st_ino, (uint64_t)info->st_size, nanoseconds(info->st_mtim)};
    return XXH3_64bits(facts, sizeof facts) | 1;
}

/* Hashes a few blocks, spread evenly from the first byte to the last. A small file is read whole,
 * in one call. */
static riffle_status hash_content(int fd, uint64_t bytes, uint64_t *content_hash,
                                  riffle_error *err) {
    enum { BLOCKS = 5, BLOCK_BYTES = 4 * KIB };
    char blocks[BLOCKS][BLOCK_BYTES];
    if (bytes <= sizeof blocks)
        TRY(file_read_at(fd, NULL, blocks, bytes, 0, err));
    for (uint64_t i = 0; i < BLOCKS && bytes > sizeof blocks; i++)
        TRY(file_read_at(fd, NULL, blocks[i], BLOCK_BYTES,
                         share_start(bytes - BLOCK_BYTES, i, BLOCKS - 1), err));
    *content_hash = XXH3_64bits(blocks, min_u64(bytes, sizeof blocks));
    return RIFFLE_OK;
}

static riffle_status open_regular(const char *path, int *fd, struct stat *info, riffle_error *err) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0 || fstat(*fd, info) != 0 || fcntl(*fd, F_SETFL, 0) != 0)
        return FAIL_ERRNO(err, "cannot open");
    if (!S_ISREG(info->st_mode))
        return FAIL(err, RIFFLE_ERR_DATA, "a %s, but a regular file is needed here",
                    S_ISDIR(info->st_mode) ? "folder" : "pipe or device");
    return RIFFLE_OK;
}

static riffle_status close_on_failure(riffle_status status, int *fd) {
    if (status != RIFFLE_OK && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
    return status;
}

riffle_status file_stamp_open(const char *path, int *fd, file_stamp *out, riffle_error *err) {
    struct stat info;
    TRY(close_on_failure(open_regular(path, fd, &info, err), fd));
    *out = (file_stamp){.bytes = (uint64_t)info.st_size,
                        .stat_hash = stat_hash_of(&info),
                        .modified = nanoseconds(info.st_mtim)};
    return close_on_failure(hash_content(*fd, out->bytes, &out->content_hash, err), fd);
}

static riffle_status compare(int fd, const struct stat *info, const file_stamp *probed,
                             file_stat *seen, riffle_error *err) {
    const uint64_t bytes = (uint64_t)info->st_size, stat_hash = stat_hash_of(info);
    if (bytes != probed->bytes)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "the file was %s: it had %" PRIu64 " bytes when the job opened it, and has "
                    "%" PRIu64 " here now; put it back",
                    bytes < probed->bytes ? "cut short" : "changed", probed->bytes, bytes);
    uint64_t content_hash = probed->content_hash;
    if (stat_hash != (seen->stat_hash ? seen->stat_hash : probed->stat_hash))
        TRY(hash_content(fd, bytes, &content_hash, err));
    if (content_hash != probed->content_hash)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "the file was changed, or another file took its place, while the job ran%s; "
                    "put it back, and restart from a checkpoint",
                    seen->stat_hash ? "" : ", or it differs between nodes");
    seen->modified = nanoseconds(info->st_mtim);
    if (!seen->stat_hash)
        seen->first_modified = seen->modified;
    seen->stat_hash = stat_hash;
    return RIFFLE_OK;
}

riffle_status file_stamp_reopen(const char *path, const file_stamp *probed, int *fd,
                                file_stat *seen, riffle_error *err) {
    struct stat info;
    TRY(close_on_failure(open_regular(path, fd, &info, err), fd));
    return close_on_failure(compare(*fd, &info, probed, seen, err), fd);
}

riffle_status file_stamp_check(int fd, const file_stamp *probed, file_stat *seen,
                               riffle_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return FAIL_ERRNO(err, "cannot read");
    return compare(fd, &info, probed, seen, err);
}
