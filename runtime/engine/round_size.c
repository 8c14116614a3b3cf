/* Chooses how large the rounds are and how many a rank holds, and from that estimates its memory
 * for `riffle plan`. Both are pure functions of the catalog, so every rank gets the same answer. */
#include "runtime/engine/engine.h"
#include "runtime/engine/exchange.h"

#include <string.h>

/* A small round stays in the CPU's cache, and takes one collective read at 4096 tokens a row. A
 * large group needs more, to spread the cost of its many messages. */
#define ROUND_BYTES_SMALL (896 * KIB)
#define ROUND_BYTES_LARGE (2 * MIB)
enum { SMALL_GROUP_MAX = 8 };
enum { ROUND_ROWS_MAX = 4096, DEPTH_MIN = 2, DEPTH_USUAL = 4, DEPTH_MAX = 8192 };

round_shape engine_shape_for(const catalog *catalog, uint64_t members) {
    const job_settings *job = &catalog->job;
    const row_format format = catalog_row_format(catalog, job->seq_len);
    const uint64_t row_bytes = format.row_bytes;
    const uint64_t bytes =
        min_u64(job->read_ahead / DEPTH_USUAL,
                members <= SMALL_GROUP_MAX ? ROUND_BYTES_SMALL : ROUND_BYTES_LARGE);
    const uint64_t calls = max_u64(min_u64(bytes / row_bytes, ROUND_ROWS_MAX) / job->batch, 1);
    const uint64_t depth =
        job->read_ahead / max_u64(calls * job->batch * row_bytes, bytes + !bytes);
    return (round_shape){.batch = (uint32_t)job->batch,
                         .calls = (uint32_t)calls,
                         .depth = (uint32_t)clamp_u64(depth, DEPTH_MIN, DEPTH_MAX),
                         .format = format};
}

uint64_t engine_memory(const catalog *catalog, uint64_t members) {
    /* Reading's staging buffer, the caches of chunks and of bounds, and a source's tables. */
    const uint64_t staging = 8 * MIB, cache = 48 * MIB, source_bytes = 4 * KIB, document_bytes = 32;
    const round_shape shape = engine_shape_for(catalog, members);
    const uint64_t mark_bytes = catalog_always_has_marks(catalog)
                                    ? row_marks_offset(&shape.format, 1) * sizeof(uint64_t)
                                    : 0;
    const uint64_t round = round_rows_max(&shape) * (shape.format.row_bytes + mark_bytes);
    const uint64_t copies = catalog->job.device == DEVICE_CUDA ? 2 : 1;
    uint64_t bytes =
        staging + copies * shape.depth * round + exchange_rounds(members) * catalog->planes * round;
    uint64_t index_bytes = 0, window_bytes = 0, chunk_bytes = 0;
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        const stream_source *source = &catalog->stream_sources[s];
        const uint64_t window = catalog->job.window_blocks * catalog->job.block_samples;
        bytes += source_bytes +
                 (source_has_groups(source)
                      ? min_u64(source->range.count, source->group_documents) * document_bytes
                      : 0);
        bytes += exclusions_memory(&catalog->sources[s].exclusions);
        index_bytes +=
            source->packing != PACKING_CONCAT ? min_u64(source->range.count, cache) * 8 : 0;
        if (source->order.mode == SHUFFLE_BLOCKS)
            window_bytes += min_u64(min_u64(saturate((uint128)window * source->seq_len),
                                            catalog->fingerprints[s].tokens.count) /
                                        members,
                                    catalog->job.block_cache) *
                            shape.format.width;
    }
    for (size_t i = 0; i < catalog->corpus.files.count; i++) {
        const token_file *file = &catalog->corpus.files.items[i];
        bytes += sizeof *file + strlen(file->path) + 128;
        chunk_bytes += file->kind->storage == STORAGE_FLAT
                           ? 0
                           : min_u64(file->tokens, cache) * file->kind->encoding.width;
    }
    return bytes + min_u64(index_bytes, cache) + min_u64(chunk_bytes, 2 * cache) +
           min_u64(window_bytes, catalog->job.block_cache);
}
