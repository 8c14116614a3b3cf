#include "runtime/engine/file_checks.h"

/* Together that is at most 0.03 calls a sample. docs/formats.md and slurm/riffle_scale/model.py
 * have these numbers too. */
enum { SAMPLES_PER_TOKEN_CHECK = 50, SAMPLES_PER_OTHER_CHECK = 200, READERS_MAX = 3 };

static size_t list_readers(const sample_cursor *cursor, corpus_reader *tokens,
                           corpus_reader *out[READERS_MAX]) {
    size_t count = 0;
    if (tokens)
        out[count++] = tokens;
    out[count++] = bounds_reader(cursor->bounds);
    if (cursor->labels)
        out[count++] = label_search_reader(cursor->labels);
    return count;
}

void file_checks_begin(const sample_cursor *cursor, corpus_reader *tokens) {
    corpus_reader *readers[READERS_MAX];
    for (size_t i = 0, count = list_readers(cursor, tokens, readers); i < count; i++)
        corpus_reader_defer_checks(readers[i], readers[i] == tokens ? SAMPLES_PER_TOKEN_CHECK
                                                                    : SAMPLES_PER_OTHER_CHECK);
}

riffle_status file_checks_after_round(const sample_cursor *cursor, corpus_reader *tokens,
                                      uint64_t samples, riffle_error *err) {
    if (stream_stopped(cursor->stream) != STOP_NONE)
        return file_checks_finish(cursor, tokens, err);
    corpus_reader *readers[READERS_MAX];
    for (size_t i = 0, count = list_readers(cursor, tokens, readers); i < count; i++)
        TRY(corpus_reader_check_some(readers[i], samples, err));
    return RIFFLE_OK;
}

riffle_status file_checks_finish(const sample_cursor *cursor, corpus_reader *tokens,
                                 riffle_error *err) {
    corpus_reader *readers[READERS_MAX];
    for (size_t i = 0, count = list_readers(cursor, tokens, readers); i < count; i++)
        TRY(corpus_reader_check_all(readers[i], err));
    return RIFFLE_OK;
}
