/* The data that `riffle bench` makes for itself. */
#include "io/formats/native.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/temp_files.h"
#include "shuffle/keys.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static riffle_status write_random(int fd, const char *path, const native_spec *spec,
                                  const native_offsets *extents, riffle_error *err) {
    enum { WORDS = NATIVE_BLOCK_TOKENS / 4 };
    uint64_t *words = calloc(WORDS, sizeof *words);
    riffle_status status = words ? RIFFLE_OK : FAIL_MEMORY(err);
    progress shown = progress_begin(0, "tokens generated", 0, spec->tokens);
    for (uint64_t block = 0; block < native_block_count(spec->tokens) && status == RIFFLE_OK;
         block++) {
        for (uint64_t i = 0; i < min_u64(WORDS, ceil_div(spec->tokens, 4)); i++)
            words[i] = avalanche(block * WORDS + i + 1) &
                       (BENCH_VOCAB_SIZE - 1) * UINT64_C(0x0001000100010001);
        status = native_write_part(fd, path, spec, extents, PART_TOKENS, block, words, err);
        progress_update(&shown, block * NATIVE_BLOCK_TOKENS);
    }
    progress_end(&shown);
    free(words);
    return status;
}

/* Most made-up documents are short and a few are long, as on the web; their mean is about 1,000. */
static uint64_t length_of(const bench_documents *documents, uint64_t number) {
    if (documents->models)
        return documents->models[number % documents->model_count].count;
    const uint64_t draw = avalanche(number + 1);
    return 40 + (draw >> 8) % (draw % 16 == 0 ? 12000 : 1250);
}

static riffle_status write_offsets(int fd, const char *path, const native_spec *spec,
                                   const native_offsets *extents, const bench_documents *documents,
                                   riffle_error *err) {
    uint64_t *offsets = calloc(NATIVE_BLOCK_TOKENS, sizeof *offsets), next = 0;
    riffle_status status = offsets ? RIFFLE_OK : FAIL_MEMORY(err);
    for (uint64_t d = 0; d <= documents->count && status == RIFFLE_OK; d++) {
        offsets[d % NATIVE_BLOCK_TOKENS] = next;
        next += length_of(documents, d);
        if ((d + 1) % NATIVE_BLOCK_TOKENS == 0 || d == documents->count)
            status = native_write_part(fd, path, spec, extents, PART_INDEX, d / NATIVE_BLOCK_TOKENS,
                                       offsets, err);
    }
    free(offsets);
    return status;
}

static riffle_status write_file(const char *path, uint64_t tokens, const bench_documents *documents,
                                riffle_error *err) {
    const native_spec spec = {.tokens = tokens,
                              .width = 2,
                              .eos = -1,
                              .vocab_size = -1,
                              .documents = documents->count,
                              .lacks_checksums = documents->is_sparse};
    native_offsets extents;
    TRY(native_create(path, &spec, &extents, err));
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", path);
    riffle_status status =
        documents->count > 0 ? write_offsets(fd, path, &spec, &extents, documents, err) : RIFFLE_OK;
    if (status == RIFFLE_OK && !documents->is_sparse)
        status = write_random(fd, path, &spec, &extents, err);
    /* Flushed, so that no write-back runs beside the measurements. */
    if (status == RIFFLE_OK)
        return file_sync_and_close(fd, path, err);
    close(fd);
    return status;
}

riffle_status bench_generate(const char *folder, uint64_t tokens, bool sparse, char path[PATH_MAX],
                             riffle_error *err) {
    char absolute[PATH_MAX];
    TRY(path_absolute(folder, absolute, err));
    TRY(temp_file_create(absolute, "bench", path, err));
    return write_file(path, tokens, &(bench_documents){.is_sparse = sparse}, err);
}

riffle_status bench_generate_sparse(bench *self, uint64_t tokens, char path[PATH_MAX],
                                    riffle_error *err) {
    const char *folder = self->given->sparse_dir ? self->given->sparse_dir : "/dev/shm";
    if (bench_generate(folder, tokens, true, path, err) != RIFFLE_OK) {
        self->job->must_abort = true; /* HDF5 crashes at exit over a file that it could not close */
        error_append(err, "; name a tmpfs or XFS folder with --sparse-dir");
        return err->status;
    }
    return RIFFLE_OK;
}

riffle_status bench_generate_documents(const char *path, bench_documents documents,
                                       riffle_error *err) {
    uint64_t tokens = 0;
    for (uint64_t d = 0; d < documents.count; d++)
        tokens += length_of(&documents, d);
    return write_file(path, tokens, &documents, err);
}
