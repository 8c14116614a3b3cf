/* Files with document bounds, for the benchmarks of the packings. */
#include "io/formats/native.h"
#include "io/read/bounds.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"
#include "shuffle/keys.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Most are short and a few are long, as on the web; their mean is about 1,000. */
uint64_t bench_document_length(const void *context, uint64_t document) {
    (void)context;
    const uint64_t draw = avalanche(document + 1);
    return 40 + (draw >> 8) % (draw % 16 == 0 ? 12000 : 1250);
}

static riffle_status write_offsets(int fd, const char *path, const native_spec *spec,
                                   const native_offsets *extents, const bench_lengths *lengths,
                                   riffle_error *err) {
    uint64_t *offsets = calloc(NATIVE_BLOCK_TOKENS, sizeof *offsets), next = 0;
    riffle_status status = offsets ? RIFFLE_OK : FAIL_MEMORY(err);
    for (uint64_t d = 0; d <= lengths->documents && status == RIFFLE_OK; d++) {
        offsets[d % NATIVE_BLOCK_TOKENS] = next;
        next += lengths->of(lengths->context, d);
        if ((d + 1) % NATIVE_BLOCK_TOKENS == 0 || d == lengths->documents)
            status = native_write_part(fd, path, spec, extents, PART_INDEX, d / NATIVE_BLOCK_TOKENS,
                                       offsets, err);
    }
    free(offsets);
    return status;
}

riffle_status bench_generate_documents(const char *path, const bench_lengths *lengths, bool sparse,
                                       riffle_error *err) {
    native_spec spec = {.width = 2,
                        .eos = -1,
                        .vocab_size = -1,
                        .documents = lengths->documents,
                        .lacks_checksums = sparse};
    for (uint64_t d = 0; d < lengths->documents; d++)
        spec.tokens += lengths->of(lengths->context, d);
    native_offsets extents;
    TRY(native_create(path, &spec, &extents, err));
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", path);
    riffle_status status = write_offsets(fd, path, &spec, &extents, lengths, err);
    if (status == RIFFLE_OK && !sparse)
        status = bench_write_random(fd, path, &spec, &extents, err);
    if (status == RIFFLE_OK)
        return file_sync_and_close(fd, path, err);
    close(fd);
    return status;
}

static riffle_status read_lengths(const riffle_loader *loader, span *out, uint64_t count,
                                  riffle_error *err) {
    bounds *reader;
    TRY(bounds_create(&loader->catalog.corpus, &reader, err));
    riffle_status status = RIFFLE_OK;
    for (uint64_t d = 0; d < count && status == RIFFLE_OK; d++)
        status = bounds_read(reader, 0, &d, 1, &out[d], err);
    bounds_destroy(reader);
    return status;
}

riffle_status bench_read_documents(const bench *self, const char *path, span *out, uint64_t *count,
                                   riffle_error *err) {
    riffle_config *config = NULL;
    riffle_loader *loader = NULL;
    riffle_status status = bench_settings(self, path, &config, err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "packing", "best_fit", err);
    if (status == RIFFLE_OK)
        status = riffle_open(config, 0, 1, &loader, err);
    if (status == RIFFLE_OK) {
        *count = min_u64(*count, loader->catalog.corpus.sources.items->documents);
        status = read_lengths(loader, out, *count, err);
    }
    riffle_close(loader);
    riffle_config_destroy(config);
    return status;
}
