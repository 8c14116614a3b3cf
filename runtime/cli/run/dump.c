#include "runtime/cli/run/dump.h"

#include "base/hash.h"

#include <inttypes.h>
#include <jansson.h>

riffle_status dump_open(dump *self, const char *prefix, int rank, riffle_error *err) {
    TRY(path_format(self->path, err, "%s.%d.jsonl", prefix, rank));
    self->file = fopen(self->path, "we");
    return self->file ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot create", self->path);
}

static void write_ids(FILE *file, const char *key, const trainer *trainer, const int64_t *ids,
                      int32_t row) {
    const int64_t length = trainer->info.row_len;
    fprintf(file, ", \"%s\": [", key);
    for (int64_t i = 0; i < length; i++)
        fprintf(file, i ? ", %" PRId64 : "%" PRId64, ids[row * length + i]);
    fputc(']', file);
}

static riffle_status write_row(dump *self, const trainer *trainer, int32_t row, riffle_error *err) {
    const riffle_batch *batch = &trainer->batch;
    riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
    TRY(riffle_get_source(trainer->loader, batch->sources[row], &source, err));
    json_t *name = json_string(source.name);
    if (!name)
        return FAIL_MEMORY(err);
    fprintf(self->file, "{\"sample\": %" PRId64 ", \"source\": ", batch->samples[row]);
    json_dumpf(name, self->file, JSON_ENCODE_ANY);
    json_decref(name);
    write_ids(self->file, "input_ids", trainer, batch->input_ids, row);
    write_ids(self->file, "labels", trainer, batch->labels, row);
    write_ids(self->file, "position_ids", trainer, batch->position_ids, row);
    fputs("}\n", self->file);
    return ferror(self->file) ? FAIL_ERRNO(err, "%s: cannot write", self->path) : RIFFLE_OK;
}

riffle_status dump_batch(dump *self, const trainer *trainer, riffle_error *err) {
    for (int32_t row = 0; self->file && trainer->info.loads && row < trainer->batch.row_count;
         row++)
        TRY(write_row(self, trainer, row, err));
    return RIFFLE_OK;
}

riffle_status dump_flush(dump *self, riffle_error *err) {
    if (self->file && fflush(self->file) != 0)
        return FAIL_ERRNO(err, "%s: cannot write", self->path);
    return RIFFLE_OK;
}

void dump_close(dump *self) {
    if (self->file)
        fclose(self->file);
}

/* Of `count` ids from number `at` on, which lie side by side in their row, from `column` on. */
static uint64_t digest_chunk(const trainer *trainer, int64_t at, int64_t column, int64_t count) {
    const riffle_batch *batch = &trainer->batch;
    const int64_t *inputs = batch->input_ids, *labels = batch->labels;
    uint64_t sum = 0;
    const uint64_t key = key_derive(0, (uint64_t)batch->samples[at / trainer->info.row_len]);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t pair = (uint64_t)inputs[at + i] << 32 | (uint32_t)labels[at + i];
        sum += avalanche(avalanche(key + (uint64_t)(column + i)) + pair);
    }
    return sum;
}

static uint64_t digest_sequences(const trainer *trainer) {
    const riffle_info *info = &trainer->info;
    uint64_t sum = 0;
    for (const int32_t *bound = trainer->batch.cu_seqlens;
         *bound < trainer->batch.row_count * info->seq_len; bound++) {
        const int64_t length = bound[1] - bound[0], chunk = length / info->cp_size / 2;
        const int64_t at = *bound / info->cp_size, from = *bound % info->seq_len;
        sum +=
            digest_chunk(trainer, at, from + info->cp_rank * chunk, chunk) +
            digest_chunk(trainer, at + chunk, from + length - (info->cp_rank + 1) * chunk, chunk);
    }
    return sum;
}

uint64_t digest_batch(const trainer *trainer) {
    if (trainer->batch.cu_seqlens)
        return digest_sequences(trainer);
    const riffle_info *info = &trainer->info;
    const int64_t half = info->row_len / 2;
    uint64_t sum = 0;
    for (int64_t at = 0; at < trainer->batch.row_count * info->row_len; at += info->row_len)
        sum += digest_chunk(trainer, at, info->half_starts[0], half) +
               digest_chunk(trainer, at + half, info->half_starts[1], info->row_len - half);
    return sum;
}
