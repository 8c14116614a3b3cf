#include "io/checks/checksums.h"

#include "base/files.h"
#include "io/formats/native.h"
#include "io/hdf5/side_datasets.h"

#include <inttypes.h>
#include <xxhash.h>

bool checksums_cover(const token_file *file, file_part part) {
    const file_layout *layout = &file->layout;
    if (!layout->has_checksums || part > PART_INDEX || !layout_has(layout, part))
        return false;
    return part == PART_TOKENS || ((part == PART_INDEX || !file->companions[part]) &&
                                   hdf5_companion_is_native(&layout->arrays[part], part));
}

riffle_status checksums_check(const corpus *corpus, file_pool *pool, size_t file, file_part part,
                              uint64_t block, void *room, riffle_error *err) {
    const token_file *entry = &corpus->files.items[file];
    const uint64_t length = layout_length(&entry->layout, part);
    const token_range range = {block * NATIVE_BLOCK_TOKENS, native_block_length(length, block),
                               room};
    uint64_t stored;
    riffle_status status;
    int tries = 0;
    do
        status = native_read_checksum(entry->path, part, length, block, &stored, err);
    while (status > RIFFLE_END && file_should_retry(++tries));
    TRY(status);
    TRY(file_pool_read(pool, file, part, &range, 1, err));
    if (XXH3_64bits(room, range.count * entry->layout.arrays[part].encoding.width) == stored)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: /%s %" PRIu64 " to %" PRIu64 " are damaged: their checksum is wrong; copy or "
                "pack the file again",
                entry->path, native_names[part], range.first, range.first + range.count - 1);
}
