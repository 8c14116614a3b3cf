#include "io/checks/amplification.h"

#include "io/read/chunk_cache.h"

#include <inttypes.h>
#include <stdio.h>

#define FACTOR_TOLERATED 2.0
enum { UNITS_IN_A_GOOD_BLOCK = 4 };

amplification amplification_of(const corpus *corpus, uint32_t source, uint64_t request_tokens,
                               uint64_t seq_len) {
    const corpus_source *about = &corpus->sources.items[source];
    const token_file *files = corpus->files.items + about->first_file;
    amplification found = {.factor = 1};
    uint64_t largest = 1;
    double cached_bytes = 0;
    for (const token_file *file = files; file < files + about->file_count; file++) {
        const uint64_t unit = layout_of(file).read_unit;
        if (unit <= 1)
            continue;
        /* On average, a request wastes half a unit before its start and half a unit after its
         * end. */
        const double tokens = (double)file->tokens;
        found.factor += tokens / (double)about->tokens * (double)(unit - 1) /
                        (double)max_u64(request_tokens, 1);
        cached_bytes += tokens * file->kind->encoding.width * file->kind->planes;
        largest = max_u64(largest, unit);
    }
    /* What fits the cache is inflated only once. */
    if (found.factor > FACTOR_TOLERATED && cached_bytes > (double)CHUNK_CACHE_BYTES)
        snprintf(found.advice, sizeof found.advice,
                 "about %.0f times more is read than used, since it is stored in pieces of up to "
                 "%" PRIu64 " tokens; convert it with `riffle pack OUT.h5 FILE...`, set a `cache` "
                 "that holds it, or set "
                 "`shuffle: blocks` with `block_samples` of %" PRIu64 " or more",
                 found.factor, largest,
                 UNITS_IN_A_GOOD_BLOCK * ceil_div(largest, max_u64(seq_len, 1)));
    return found;
}
