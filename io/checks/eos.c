#include "io/checks/eos.h"

#include "base/arithmetic.h"
#include "io/read/bounds.h"

#include <inttypes.h>

enum { DOCUMENTS_SAMPLED = 32, DOCUMENTS_ENOUGH = 4 };

/* The first file of a source that records an eos other than this one; or NULL. */
static const token_file *find_other_eos(const corpus *corpus, uint32_t source, uint64_t eos) {
    const corpus_source *stored = &corpus->sources.items[source];
    const token_file *files = corpus->files.items + stored->first_file;
    for (const token_file *file = files; file < files + stored->file_count; file++) {
        const uint64_t recorded = file->kind->tokenizer.eos_plus_1;
        if (recorded > 0 && recorded - 1 != eos)
            return file;
    }
    return NULL;
}

static uint32_t eos_of(const token_file *file) {
    return file->kind->tokenizer.eos_plus_1 - 1;
}

riffle_status eos_check_recorded(const corpus *corpus, uint32_t source, uint64_t eos,
                                 riffle_error *err) {
    const token_file *other = find_other_eos(corpus, source, eos);
    if (!other)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "`eos` is %" PRIu64 ", but %s records %" PRIu32 "; leave `eos` out, or if the file "
                "is wrong, set `mix_tokenizers`",
                eos, other->path, eos_of(other));
}

static riffle_status sample_documents(const corpus *corpus, uint32_t source, span *out,
                                      riffle_error *err) {
    const corpus_source *stored = &corpus->sources.items[source];
    const size_t samples = stored->has_bounds ? min_u64(DOCUMENTS_SAMPLED, stored->documents) : 0;
    uint64_t numbers[DOCUMENTS_SAMPLED];
    for (size_t i = 0; i < samples; i++)
        numbers[i] = share_start(stored->documents, i, samples);
    bounds *index;
    TRY(bounds_create(corpus, &index, err));
    const riffle_status status = bounds_read(index, source, numbers, samples, out, err);
    bounds_destroy(index);
    return status;
}

riffle_status eos_check_ends(const corpus *corpus, uint32_t source, uint64_t eos, gather *reads,
                             riffle_error *err) {
    span documents[DOCUMENTS_SAMPLED] = {0};
    uint32_t ends[DOCUMENTS_SAMPLED] = {0};
    size_t count = 0, alike = 0;
    const riffle_status status = sample_documents(corpus, source, documents, err);
    if (status != RIFFLE_OK) /* `concat` can do without bounds that are damaged */
        return status == RIFFLE_ERR_DATA ? RIFFLE_OK : status;
    gather_reset(reads);
    for (const span *each = documents; each < documents + DOCUMENTS_SAMPLED; each++)
        if (each->count > 0)
            TRY(gather_add(reads, source, PLANE_TOKENS, span_end(*each) - 1, 1, &ends[count++],
                           false, err));
    TRY(gather_read_independent(reads, err));
    for (size_t i = 0; i < count; i++)
        alike += ends[i] == *ends;
    if (alike < max_u64(count, DOCUMENTS_ENOUGH) || *ends == eos)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "`eos` is %" PRIu64 ", but all %zu documents looked at in %s end in %" PRIu32
                "; check `eos`, or if it is right, set `mix_tokenizers`",
                eos, count, corpus->files.items[corpus->sources.items[source].first_file].path,
                *ends);
}

riffle_status eos_find_recorded(const corpus *corpus, uint32_t source, uint64_t *eos,
                                riffle_error *err) {
    const token_file *first = find_other_eos(corpus, source, UINT64_MAX);
    *eos = first ? eos_of(first) : UINT64_MAX;
    const token_file *other = first ? find_other_eos(corpus, source, *eos) : NULL;
    if (!other)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s records the eos %" PRIu32 " and %s records %" PRIu32
                "; make them separate sources, or set `eos` to none",
                first->path, eos_of(first), other->path, eos_of(other));
}
