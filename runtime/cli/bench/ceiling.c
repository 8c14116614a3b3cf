/* The baseline: one core takes random rows from a mapped file and widens them, with no order to
 * keep, no system call and no way to report a failed read. */
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"

#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES_PER_CLOCK_READING = 16 };

typedef struct mapped_rows {
    const char *tokens;
    uint64_t count, seq_len;
    unsigned width;
    widen_kernel widen;
    uint64_t random;
} mapped_rows;

static const char *random_row(mapped_rows *self) {
    self->random = self->random * UINT64_C(6364136223846793005) + 1;
    const uint64_t row = (uint64_t)((uint128)self->random * self->count >> 64);
    return self->tokens + row * self->seq_len * self->width;
}

static void widen_row(const mapped_rows *self, const char *row, const char *next, int64_t *inputs,
                      int64_t *labels) {
    self->widen(inputs, row, self->seq_len, next);
    self->widen(labels, row + self->width, self->seq_len, next + self->seq_len * self->width / 2);
}

static double measure(mapped_rows *self, const trainer *trainer, uint64_t duration) {
    int64_t *inputs = trainer->batch.input_ids, *labels = trainer->batch.labels;
    const uint64_t tokens = trainer_batch_tokens(trainer), start = clock_now();
    const char *row = random_row(self);
    uint64_t batches = 0;
    do {
        for (uint64_t at = 0; at < tokens; at += self->seq_len) {
            const char *next = random_row(self);
            widen_row(self, row, next, inputs + at, labels + at);
            row = next;
        }
    } while (++batches % BATCHES_PER_CLOCK_READING != 0 || clock_now() - start < duration);
    return (double)(batches * tokens) / clock_seconds(clock_now() - start);
}

riffle_status bench_ceiling(const trainer *trainer, uint64_t duration, double *rate,
                            riffle_error *err) {
    const token_file *file = trainer->loader->catalog.corpus.files.items;
    const file_layout layout = layout_of(file);
    const unsigned width = trainer->loader->catalog.corpus.width;
    const uint64_t seq_len = (uint64_t)trainer->info.seq_len;
    *rate = 0;
    if (layout.kind.storage != STORAGE_FLAT || !encoding_is_compact(layout.kind.encoding, width) ||
        layout.offsets[PART_TOKENS] % width != 0 || layout.tokens <= seq_len)
        return RIFFLE_OK;
    /* At most what can stay in memory. */
    const uint64_t tokens = min_u64(layout.tokens, max_u64(GIB / width, seq_len + 1));
    const size_t bytes = layout.offsets[PART_TOKENS] + tokens * width;
    opened_file opened;
    TRY(file_stamp_open(file->path, &opened, &(file_stamp){0}, NULL, err));
    char *mapped = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, opened.fd, 0);
    close(opened.fd);
    if (mapped == MAP_FAILED)
        return FAIL_ERRNO(err, "%s: cannot map", file->path);
    mapped_rows rows = {.tokens = mapped + layout.offsets[PART_TOKENS],
                        .count = (tokens - 1) / seq_len,
                        .seq_len = seq_len,
                        .width = width,
                        .widen = kernels_available()[0]->widen[compact_index(width)][RIFFLE_INT64],
                        .random = clock_now()};
    *rate = measure(&rows, trainer, duration);
    munmap(mapped, bytes);
    return RIFFLE_OK;
}
