#include "io/file_stamp.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "io/metadata.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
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

const unsigned char *stamp_blocks_find(const stamp_blocks *self, uint64_t offset, size_t bytes) {
    const unsigned char *content = self->content;
    for (const struct stamp_block *block = self->blocks; block < self->blocks + self->count;
         content += block++->bytes)
        if (offset >= block->offset && bytes <= block->bytes &&
            offset - block->offset <= block->bytes - bytes)
            return content + (offset - block->offset);
    return NULL;
}

/* Reads and hashes a few blocks, spread evenly from the first byte to the last. HDF5's probe makes
 * a dozen reads of its own anyway, so such a file gets more blocks, which are smaller. */
static riffle_status hash_content(int fd, uint64_t bytes, stamp_blocks *out, uint64_t *content_hash,
                                  riffle_error *err) {
    const size_t first = bytes <= STAMP_BYTES ? bytes : STAMP_BLOCK_BYTES;
    TRY(file_read_at(fd, NULL, out->content, first, 0, err));
    out->blocks[0] = (struct stamp_block){0, first};
    out->count = 1;
    if (first < bytes) {
        const bool is_hdf5 = memcmp(out->content, HDF5_SIGNATURE, strlen(HDF5_SIGNATURE)) == 0;
        const size_t more = is_hdf5 ? STAMP_BLOCKS_MAX - 1 : 2, each = (STAMP_BYTES - first) / more;
        for (size_t i = 0; i < more; i++) {
            const uint64_t offset = share_start(bytes - each, i + 1, more);
            TRY(file_read_at(fd, NULL, out->content + first + i * each, each, offset, err));
            out->blocks[out->count++] = (struct stamp_block){offset, each};
        }
    }
    *content_hash = XXH3_64bits(out->content, min_u64(bytes, STAMP_BYTES));
    return RIFFLE_OK;
}

static riffle_status open_regular(const char *path, opened_file *opened, struct stat *info,
                                  riffle_error *err) {
    const int fd = opened->fd = metadata_open(path);
    if (fd < 0 || metadata_fstat(fd, info) != 0 || fcntl(fd, F_SETFL, 0) != 0)
        return FAIL_ERRNO(err, "cannot open");
    if (!S_ISREG(info->st_mode))
        return FAIL(err, RIFFLE_ERR_DATA, "a %s, but a regular file is needed here",
                    S_ISDIR(info->st_mode) ? "folder" : "pipe or device");
    opened->inode = info->st_ino;
    return RIFFLE_OK;
}

static riffle_status close_on_failure(riffle_status status, opened_file *opened) {
    if (status != RIFFLE_OK && opened->fd >= 0) {
        close(opened->fd);
        opened->fd = -1;
    }
    return status;
}

riffle_status file_stamp_open(const char *path, opened_file *opened, file_stamp *out,
                              stamp_blocks *blocks, riffle_error *err) {
    struct stat info;
    stamp_blocks own;
    TRY(close_on_failure(open_regular(path, opened, &info, err), opened));
    *out = (file_stamp){.bytes = (uint64_t)info.st_size,
                        .stat_hash = stat_hash_of(&info),
                        .modified = nanoseconds(info.st_mtim)};
    return close_on_failure(
        hash_content(opened->fd, out->bytes, blocks ? blocks : &own, &out->content_hash, err),
        opened);
}

static void note_time(stamp_check check, uint64_t modified) {
    file_stat *seen = check.seen;
    const uint32_t hash = (uint32_t)XXH3_64bits(&modified, sizeof modified);
    if (!seen->stat_hash)
        seen->first_modified_hash = hash;
    seen->was_touched = hash != seen->first_modified_hash ||
                        (modified != check.probed->modified && modified >= check.listed_at);
}

static riffle_status compare(int fd, const struct stat *info, stamp_check check,
                             riffle_error *err) {
    const file_stamp *probed = check.probed;
    file_stat *seen = check.seen;
    const uint64_t bytes = (uint64_t)info->st_size;
    const uint32_t stat_hash = (uint32_t)stat_hash_of(info);
    if (bytes != probed->bytes)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "the file was %s: it had %" PRIu64 " bytes when the job opened it, and has "
                    "%" PRIu64 " here now; put it back, and restart from a checkpoint that is "
                    "older than the change",
                    bytes < probed->bytes ? "cut short" : "changed", probed->bytes, bytes);
    uint64_t content_hash = probed->content_hash;
    stamp_blocks blocks;
    if (stat_hash != (seen->stat_hash ? seen->stat_hash : (uint32_t)probed->stat_hash))
        TRY(hash_content(fd, bytes, &blocks, &content_hash, err));
    if (content_hash != probed->content_hash)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "the file was changed, or another file took its place, while the job ran%s; "
                    "put it back, and restart from a checkpoint that is older than the change",
                    seen->stat_hash ? "" : ", or it differs between nodes");
    note_time(check, nanoseconds(info->st_mtim));
    seen->stat_hash = stat_hash;
    return RIFFLE_OK;
}

riffle_status file_stamp_reopen(const char *path, stamp_check check, opened_file *opened,
                                riffle_error *err) {
    struct stat info;
    TRY(close_on_failure(open_regular(path, opened, &info, err), opened));
    return close_on_failure(compare(opened->fd, &info, check, err), opened);
}

riffle_status file_stamp_check(int fd, stamp_check check, riffle_error *err) {
    struct stat info;
    if (metadata_fstat(fd, &info) != 0)
        return FAIL_ERRNO(err, "cannot read");
    return compare(fd, &info, check, err);
}
