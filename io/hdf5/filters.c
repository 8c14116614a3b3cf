#include "io/hdf5/filters.h"

#include <hdf5.h>
#include <string.h>
#include <zlib.h>

enum { FLETCHER_BYTES = 4 };

#ifdef HAS_LZF
#include <lzf.h>

/* The lzf decoder as an HDF5 filter. h5py puts the chunk's size in values[2] if it knows it;
 * otherwise the buffer is doubled until the chunk fits. */
static size_t lzf_for_hdf5(unsigned flags, size_t value_count, const unsigned values[],
                           size_t bytes, size_t *capacity, void **buffer) {
    const size_t expected = value_count > 2 && values[2] > 0 ? values[2] : 4 * bytes;
    for (size_t limit = expected + FILTER_SLACK_BYTES;
         (flags & H5Z_FLAG_REVERSE) && limit <= 2 * CHUNK_BYTES_MAX; limit *= 2) {
        void *out = H5allocate_memory(limit, true);
        errno = 0;
        const size_t made =
            out ? lzf_decompress(*buffer, (unsigned)bytes, out, (unsigned)limit) : 0;
        const bool needs_room = errno == E2BIG;
        H5free_memory(made > 0 ? *buffer : out);
        if (made > 0) {
            *buffer = out;
            *capacity = limit;
        }
        if (made > 0 || !needs_room)
            return made;
    }
    return 0;
}

static void register_lzf(void) {
    static const H5Z_class2_t lzf = {.version = H5Z_CLASS_T_VERS,
                                     .id = LZF_ID,
                                     .decoder_present = 1,
                                     .name = "lzf",
                                     .filter = lzf_for_hdf5};
    if (H5Zfilter_avail(LZF_ID) <= 0)
        H5Zregister(&lzf);
}
#endif

chunk_filter hdf5_filter_adopt(int id) {
#ifdef HAS_LZF
    if (id == LZF_ID)
        register_lzf();
#endif
    return hdf5_filter_of(id);
}

chunk_filter hdf5_filter_of(int id) {
#ifdef HAS_LZF
    if (id == LZF_ID)
        return FILTER_LZF;
#endif
    return id == H5Z_FILTER_DEFLATE      ? FILTER_GZIP
           : id == H5Z_FILTER_SHUFFLE    ? FILTER_SHUFFLE
           : id == H5Z_FILTER_FLETCHER32 ? FILTER_FLETCHER32
                                         : FILTER_NONE;
}

/* Reduces a sum modulo 65,535, as HDF5 does: to the range 1 to 65,535, unless it is 0. */
static uint32_t fold(uint64_t sum) {
    return sum == 0 ? 0 : (uint32_t)((sum - 1) % UINT16_MAX + 1);
}

/* HDF5's checksum, over big-endian 16-bit words. An odd last byte is padded with zero. */
static uint32_t fletcher32(const unsigned char *data, size_t bytes) {
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t at = 0; at < bytes;) {
        for (const size_t end = min_u64(bytes, at + MIB); at < end; at += 2) {
            sum += (uint64_t)data[at] << 8 | (at + 1 < bytes ? data[at + 1] : 0);
            sum_of_sums += sum;
        }
        sum = fold(sum);
        sum_of_sums = fold(sum_of_sums);
    }
    return (uint32_t)(sum_of_sums << 16 | sum);
}

__attribute__((always_inline)) static inline void interleave(const unsigned char *restrict in,
                                                             size_t count, unsigned width,
                                                             unsigned char *restrict out) {
    for (size_t i = 0; i < count; i++)
        for (unsigned byte = 0; byte < width; byte++)
            out[i * width + byte] = in[byte * count + i];
}

static void unshuffle(const unsigned char *in, size_t bytes, unsigned width, unsigned char *out) {
    const size_t count = bytes / width;
    if (width == 2)
        interleave(in, count, 2, out);
    else if (width == 4)
        interleave(in, count, 4, out);
    else if (width == 8)
        interleave(in, count, 8, out);
    else
        interleave(in, count, width, out);
    memcpy(out + count * width, in + count * width, bytes % width);
}

/* Returns the bytes made, or 0 if the input is damaged. */
static size_t undo(chunk_filter filter, const unsigned char *in, size_t bytes, unsigned width,
                   unsigned char *out, size_t limit) {
    if (filter == FILTER_GZIP) {
        uLongf made = limit;
        return uncompress(out, &made, in, bytes) == Z_OK ? made : 0;
    }
#ifdef HAS_LZF
    if (filter == FILTER_LZF)
        return lzf_decompress(in, (unsigned)bytes, out, (unsigned)limit);
#endif
    if (filter == FILTER_FLETCHER32) {
        bytes = bytes > FLETCHER_BYTES ? bytes - FLETCHER_BYTES : 0;
        if (bytes == 0 || bytes > limit ||
            fletcher32(in, bytes) != load_little_endian(in + bytes, FLETCHER_BYTES))
            return 0;
        memcpy(out, in, bytes);
        return bytes;
    }
    if (bytes > limit)
        return 0;
    unshuffle(in, bytes, filter == FILTER_SHUFFLE ? width : 1, out);
    return bytes;
}

riffle_status hdf5_filters_undo(const filtered_chunk *chunk, byte_buffer scratch[2], void *out,
                                riffle_error *err) {
    static const char *const faults[] = {[FILTER_NONE] = "it has the wrong size",
                                         [FILTER_GZIP] = "gzip cannot inflate it",
                                         [FILTER_SHUFFLE] = "it has the wrong size",
                                         [FILTER_FLETCHER32] = "its Fletcher32 checksum is wrong",
                                         [FILTER_LZF] = "lzf cannot inflate it"};
    chunk_filter steps[ARRAY_FILTERS_MAX] = {FILTER_NONE};
    int count = 0;
    for (int i = ARRAY_FILTERS_MAX - 1; i >= 0; i--)
        if (chunk->filters[i] != FILTER_NONE && !(chunk->skipped >> i & 1))
            steps[count++] = (chunk_filter)chunk->filters[i];
    count += count == 0; /* with no filter left, one step copies */
    size_t bytes = chunk->stored_bytes;
    chunk_filter last = FILTER_NONE;
    for (int i = 0; i < count && bytes > 0; i++) {
        const bool is_last = i == count - 1;
        const size_t limit =
            (is_last ? chunk->bytes : max_u64(chunk->bytes, bytes)) + FILTER_SLACK_BYTES;
        byte_buffer *next = &scratch[(i + 1) % 2];
        if (!is_last)
            TRY(ARRAY_RESERVE(next, limit, err));
        last = steps[i];
        bytes = undo(last, scratch[i % 2].items, bytes, chunk->width, is_last ? out : next->items,
                     limit);
    }
    if (bytes == chunk->bytes)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_DATA, "the chunk is damaged: %s; copy the file again",
                faults[bytes == 0 ? last : FILTER_NONE]);
}
