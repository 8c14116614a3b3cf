#include "io/format.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/metadata.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LFS_POINTER "version https://git-lfs"

const char *const part_keys[] = {"tokens", "mask", "labels", "padding", "positions"};

riffle_status probed_file_open(probed_file *file, file_stamp *stamp, riffle_error *err) {
    watchdog_note(file->path);
    opened_file opened;
    const riffle_status status = file_stamp_open(file->path, &opened, stamp, &file->blocks, err);
    file->fd = opened.fd;
    TRY(status);
    file->inode = opened.inode;
    file->bytes = stamp->bytes;
    file->head_bytes = min_u64(sizeof file->head, file->bytes);
    memcpy(file->head, file->blocks.content, file->head_bytes);
    if (memcmp(file->head, LFS_POINTER, strlen(LFS_POINTER)) == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "this is a Git LFS pointer, not the data; run `git lfs pull`");
    return RIFFLE_OK;
}

void probed_file_close(probed_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

riffle_status probed_file_read(const probed_file *file, void *into, size_t bytes, uint64_t offset,
                               riffle_error *err) {
    const unsigned char *known = stamp_blocks_find(&file->blocks, offset, bytes);
    if (!known)
        return file_read_at(file->fd, NULL, into, bytes, offset, err);
    memcpy(into, known, bytes);
    return RIFFLE_OK;
}

bool path_may_exist(const char *path) {
    struct stat info;
    return metadata_lstat(path, &info) == 0 || (errno != ENOENT && errno != ENAMETOOLONG);
}

/* Opens a side file, has `probe` look into it unless that is NULL, and closes it. */
static riffle_status look_into_side(probed_file *side, file_stamp *stamp, side_probe probe,
                                    file_layout *layout, riffle_error *err) {
    riffle_status status = probed_file_open(side, stamp, err);
    if (status == RIFFLE_OK && probe)
        status = probe(side, layout, err);
    probed_file_close(side);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", basename(side->path));
    return status;
}

riffle_status format_probe_side(const probed_file *file, file_part part, file_layout *layout,
                                side_probe probe, riffle_error *err) {
    char path[PATH_MAX] = "";
    file->format->side_path(file->path, part, path);
    probed_file side = {.path = path, .options = file->options};
    return look_into_side(&side, part == PART_MASK ? &layout->mask_stamp : &layout->index_stamp,
                          probe, layout, err);
}

riffle_status format_read_head(const char *path, probed_file *side, riffle_error *err) {
    *side = (probed_file){.path = path};
    return look_into_side(side, &(file_stamp){0}, NULL, NULL, err);
}

riffle_status format_check_size(const probed_file *file, const file_layout *layout,
                                riffle_error *err) {
    const stored_array *array = &layout->kind.arrays[PART_TOKENS];
    const uint64_t bytes =
        saturate(layout->offsets[PART_TOKENS] + (uint128)layout->tokens * array->encoding.width);
    if (bytes == file->bytes)
        return RIFFLE_OK;
    return cut_short_if(bytes > file->bytes,
                        FAIL(err, RIFFLE_ERR_DATA,
                             "its header gives %" PRIu64 " tokens, or %" PRIu64
                             " bytes in all, but the file has %" PRIu64 "; %s",
                             layout->tokens, bytes, file->bytes,
                             bytes > file->bytes ? "it was cut short, so copy it again whole"
                                                 : "something was added to it, so write it again"));
}

riffle_status format_read_index(open_file *file, index_loader load, const token_range *ranges,
                                size_t count, riffle_error *err) {
    if (!*file->index) {
        uint64_t *entries = calloc(layout_length(file->layout, PART_INDEX), sizeof *entries);
        const riffle_status status = entries ? load(file, entries, err) : FAIL_MEMORY(err);
        if (status != RIFFLE_OK) {
            free(entries);
            return status;
        }
        *file->index = entries;
    }
    for (const token_range *range = ranges; range < ranges + count; range++)
        memcpy(range->stored, *file->index + range->first, range->count * sizeof(uint64_t));
    return RIFFLE_OK;
}
