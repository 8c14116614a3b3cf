/* How the cache cuts a file's arrays into blocks. The engine gives each block to one member of an
 * exchange group, so it cuts by the same rule. Pure arithmetic, for any thread. */
#ifndef IO_CACHE_BLOCKS_H
#define IO_CACHE_BLOCKS_H

#include "base/arithmetic.h"
#include "base/span.h"
#include "io/corpus.h"
#include "io/formats/native.h"

/* How many of a part's values can only be read together; or 0. */
static inline uint64_t cache_read_unit(const token_file *file, file_part part) {
    return part < PART_INDEX && file->kind->storage != STORAGE_FLAT ? layout_of(file).read_unit : 0;
}

/* The values in a block of that part. A block has whole chunks, so that each is inflated once, or
 * whole runs of those that a checksum covers. */
static inline uint64_t cache_block_values(const token_file *file, file_part part) {
    const uint64_t unit = cache_read_unit(file, part);
    if (unit <= 1)
        return NATIVE_BLOCK_TOKENS;
    if (file->kind->checksummed_parts)
        return ceil_div(unit, NATIVE_BLOCK_TOKENS) * NATIVE_BLOCK_TOKENS;
    return max_u64(NATIVE_BLOCK_TOKENS / unit, 1) * unit;
}

/* The values of block `number`. A file's last block may be short. */
static inline span cache_block_span(const token_file *file, file_part part, uint64_t number) {
    const uint64_t values = cache_block_values(file, part), first = number * values;
    return (span){first, min_u64(values, token_file_length(file, part) - first)};
}

#endif
