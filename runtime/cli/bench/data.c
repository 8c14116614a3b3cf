/* The data that `riffle bench` makes for itself. */
#include "base/arithmetic.h"
#include "io/formats/native.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/temp_files.h"
#include "shuffle/keys.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

riffle_status bench_write_random(int fd, const char *path, const native_spec *spec,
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

riffle_status bench_generate(const char *folder, uint64_t tokens, bool sparse, char path[PATH_MAX],
                             riffle_error *err) {
    const native_spec spec = {
        .tokens = tokens, .width = 2, .eos = -1, .vocab_size = -1, .lacks_checksums = sparse};
    native_offsets extents;
    char absolute[PATH_MAX];
    TRY(path_absolute(folder, absolute, err));
    TRY(temp_file_create(absolute, "bench", path, err));
    TRY(native_create(path, &spec, &extents, err));
    if (sparse)
        return RIFFLE_OK;
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", path);
    const riffle_status status = bench_write_random(fd, path, &spec, &extents, err);
    /* Flushed, so that no write-back runs beside the measurements. */
    if (status == RIFFLE_OK)
        return file_sync_and_close(fd, path, err);
    close(fd);
    return status;
}

riffle_status bench_settings(const bench *self, const char *path, riffle_config **config,
                             riffle_error *err) {
    TRY(riffle_config_create(config, err));
    riffle_config_set_notice_handler(*config, NULL, NULL); /* sparse files would get notices */
    TRY(riffle_config_set(*config, "seq_len", "4096", err));
    TRY(riffle_config_set(*config, "batch", "8", err));
    TRY(riffle_config_add_source(*config, "default", path, err));
    return bench_adjust(self, *config, err);
}

riffle_status bench_adjust(const bench *self, riffle_config *config, riffle_error *err) {
    TRY(arguments_apply_sets(self->given, config, err));
    TRY(riffle_config_set(config, "journal", "null", err));
    TRY(riffle_config_set(config, "replay", "false", err));
    return riffle_config_set(config, "layout", "{}", err);
}
