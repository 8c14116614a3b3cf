#include "runtime/catalog/common_files.h"

#include "base/arithmetic.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

/* A hash of the paths of a source's first files and of their companions. */
static uint64_t hash_paths(const corpus *corpus, const corpus_source *source, size_t count,
                           uint64_t hash) {
    const token_file *files = corpus->files.items;
    for (size_t i = source->first_file; i < source->first_file + count; i++)
        for (file_part part = 0; part < PART_INDEX; part++) {
            const char *path = files[files[i].companions[part]].path;
            if (part == PART_TOKENS || files[i].companions[part])
                hash = XXH3_64bits_withSeed(path, strlen(path), hash);
        }
    return hash;
}

static riffle_status is_same_everywhere(communicator *comm, uint64_t value, bool *is_same,
                                        riffle_error *err) {
    uint64_t maxima[] = {value, ~value};
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, maxima, LENGTH_OF(maxima), err));
    *is_same = maxima[0] == ~maxima[1];
    return RIFFLE_OK;
}

/* Finds by bisection how many files, of at most `most`, begin every rank's listing. */
static riffle_status count_common(const corpus *corpus, const corpus_source *source, size_t most,
                                  communicator *comm, size_t *common, riffle_error *err) {
    *common = 0;
    for (size_t count = most; *common < most; count = most - (most - *common) / 2) {
        bool is_same;
        TRY(is_same_everywhere(comm, hash_paths(corpus, source, count, 0), &is_same, err));
        if (is_same)
            *common = count;
        else
            most = count - 1;
    }
    return RIFFLE_OK;
}

static riffle_status end_source(corpus *corpus, corpus_source *source, communicator *comm,
                                riffle_error *err) {
    /* The second maximum is the longest listing, together with a rank that has it. */
    uint64_t maxima[] = {~(uint64_t)source->file_count,
                         source->file_count * COMM_RANKS_MAX + (uint64_t)comm->rank};
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, maxima, LENGTH_OF(maxima), err));
    size_t common;
    TRY(count_common(corpus, source, ~maxima[0], comm, &common, err));
    if (common == 0 || common == maxima[1] / COMM_RANKS_MAX)
        return RIFFLE_OK;
    char path[PATH_MAX] = "";
    if (common < source->file_count)
        snprintf(path, sizeof path, "%s", corpus->files.items[source->first_file + common].path);
    TRY(comm_broadcast(comm, path, sizeof path, (int)(maxima[1] % COMM_RANKS_MAX), err));
    source->file_count = common;
    return comm_agree(comm, unfinished_set(&source->unfinished, path, UNFINISHED_UNSEEN, err), err);
}

riffle_status common_files_keep(corpus *corpus, communicator *comm, riffle_error *err) {
    corpus_source *first = corpus->sources.items, *end = first + corpus->sources.count;
    uint64_t hash = 0;
    bool is_same = true, any_grows = false;
    for (const corpus_source *source = first; source < end && comm->size > 1; source++)
        if (source->options.grows) {
            hash = hash_paths(corpus, source, source->file_count, hash);
            any_grows = true;
        }
    if (any_grows)
        TRY(is_same_everywhere(comm, hash, &is_same, err));
    if (is_same)
        return RIFFLE_OK;
    for (corpus_source *source = first; source < end; source++)
        if (source->options.grows)
            TRY(end_source(corpus, source, comm, err));
    corpus_compact(corpus);
    return RIFFLE_OK;
}
