/* The parsers of token files. */
#include "io/format_table.h"
#include "io/hdf5/btree.h"
#include "io/hdf5/filters.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fuzz_header(const uint8_t *data, size_t bytes) {
    probed_file file = {.path = "tokens", .options = &(read_options){0}, .fd = -1, .bytes = bytes};
    file.head_bytes = min_u64(bytes, sizeof file.head);
    memcpy(file.head, data, file.head_bytes);
    const file_format *reader = numpy_format.recognises(&file) ? &numpy_format : &llmc_format;
    file_layout layout = {0};
    if (!reader->recognises(&file) ||
        !succeeds(reader->probe(&file, &layout, &(file_details){0}, &problem)))
        return;
    const stored_array *tokens = &layout.kind.arrays[PART_TOKENS];
    assert(layout.offsets[PART_TOKENS] + (uint128)layout.tokens * tokens->encoding.width == bytes);
    assert(layout.kind.bounds != BOUNDS_ROWS ||
           (uint128)layout.documents * layout.kind.row_tokens == layout.tokens);
}

static void read_with_index(const char *index, const uint8_t *data, size_t bytes,
                            const char *settings) {
    put_file(index, data, bytes);
    riffle_loader *loader = open_job(settings);
    if (!loader)
        return;
    take_batches(loader);
    riffle_sample *sample;
    succeeds(riffle_show(loader, 1, &sample, &problem));
    riffle_sample_free(sample);
    riffle_close(loader);
}

void fuzz_megatron(const uint8_t *data, size_t bytes) {
    read_with_index("m.idx", data, bytes, "megatron.json");
}

void fuzz_datatrove(const uint8_t *data, size_t bytes) {
    read_with_index("d.ds.index", data, bytes, "datatrove.json");
}

/* The input is a file that begins with a dataset's object header. */
void fuzz_tree(const uint8_t *data, size_t bytes) {
    put_file("tree", data, bytes);
    const file_layout layout = {.stamp.bytes = bytes};
    chunk_cache cache = {0};
    open_file file = {.layout = &layout, .fd = open("tree", O_RDONLY), .chunks = &cache};
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        hdf5_storage storage;
        if (!succeeds(hdf5_btree_read_header(file.fd, bytes, 0, dimensions, &storage, &problem)))
            continue;
        hdf5_btree tree = {&file, storage.btree_root, dimensions};
        chunk_location found;
        for (uint64_t row = 0; storage.route == ROUTE_BTREE && row < 160; row += 16)
            if (succeeds(hdf5_btree_find(&tree, (uint64_t[]){row, 0, 0}, &found, &problem)))
                assert((uint128)found.offset + found.bytes <= bytes);
    }
    close(file.fd);
    chunk_cache_clear(&cache);
}

/* The input is 4 filters, those skipped, the width's logarithm, the size in 2 bytes, and a chunk.
 */
void fuzz_filters(const uint8_t *data, size_t bytes) {
    enum { HEAD = 8 };
    if (bytes <= HEAD)
        return;
    uint8_t filters[ARRAY_FILTERS_MAX];
    for (int i = 0; i < ARRAY_FILTERS_MAX; i++)
        filters[i] = data[i] % (FILTER_LZF + 1);
    const filtered_chunk chunk = {filters, data[4], bytes - HEAD, load_little_endian(data + 6, 2),
                                  1U << data[5] % 4};
    byte_buffer scratch[2] = {0};
    void *out = malloc(chunk.bytes + FILTER_SLACK_BYTES);
    if (!out || ARRAY_RESERVE(&scratch[0], chunk.stored_bytes, &problem) != RIFFLE_OK)
        abort();
    memcpy(scratch[0].items, data + HEAD, chunk.stored_bytes);
    succeeds(hdf5_filters_undo(&chunk, scratch, out, &problem));
    free(out);
    free(scratch[0].items);
    free(scratch[1].items);
}
