#include "io/checks/amplification.h"

#include "io/format_table.h"
#include "io/hdf5/probe.h"
#include "io/read/chunk_cache.h"

#include <inttypes.h>
#include <stdio.h>

#define WORTH_MENDING 2.0
enum { UNITS_IN_A_GOOD_BLOCK = 4 };

/* The tokens that can only be read together. */
static uint64_t unit_of(const file_layout *layout) {
    if (layout->has_ragged_rows)
        return layout->tokens / max_u64(layout->documents, 1);
    if (format_of(layout) != &hdf5_format || !hdf5_reads_whole_chunks(layout, PART_TOKENS))
        return 1;
    const uint32_t *chunk = layout->arrays[PART_TOKENS].chunk;
    return min_u64(layout->tokens,
                   chunk[0] > 1 ? saturate((uint128)chunk[0] * layout->row_tokens) : chunk[2]);
}

amplification amplification_of(const corpus *corpus, uint32_t source, uint64_t request_tokens,
                               uint64_t seq_len) {
    const corpus_source *about = &corpus->sources.items[source];
    const token_file *files = corpus->files.items + about->first_file;
    amplification found = {.factor = 1};
    uint64_t largest = 1;
    double cached_bytes = 0;
    for (const token_file *file = files; file < files + about->file_count; file++) {
        const uint64_t unit = unit_of(&file->layout);
        if (unit <= 1)
            continue;
        /* A request begins half a unit into one, on average, and ends half a unit early. */
        const double tokens = (double)file->layout.tokens;
        found.factor += tokens / (double)about->tokens * (double)(unit - 1) /
                        (double)max_u64(request_tokens, 1);
        cached_bytes += tokens * file->layout.encoding.width * file->layout.planes;
        largest = max_u64(largest, unit);
    }
    /* What fits the cache is inflated only once. */
    if (found.factor > WORTH_MENDING && cached_bytes > (double)CHUNK_CACHE_BYTES)
        snprintf(found.advice, sizeof found.advice,
                 "about %.0f times more is read than used, since it is stored in pieces of up to "
                 "%" PRIu64 " tokens; convert it with `riffle pack OUT.h5 FILE...`, or set "
                 "`shuffle: blocks` with `block_samples` of %" PRIu64 " or more",
                 found.factor, largest,
                 UNITS_IN_A_GOOD_BLOCK * ceil_div(largest, max_u64(seq_len, 1)));
    return found;
}
