#include "runtime/engine/source_prefetch.h"

#include "base/prefetch.h"

enum { SOURCES_MIN = 64, SAMPLES_AHEAD = 2 };

/* The records that are found by the source's number. */
static void prefetch_direct(const sample_cursor *cursor, uint32_t source) {
    const catalog *catalog = cursor->catalog;
    const corpus_source *stored = &catalog->corpus.sources.items[source];
    stream_prefetch(cursor->stream, source);
    sampler_prefetch(cursor->sampler, source);
    __builtin_prefetch(&catalog->sources[source].planes);
    __builtin_prefetch(&catalog->sources[source].exclusions.ranges.count);
    prefetch_bytes(&stored->options, sizeof stored->options);
    __builtin_prefetch(&stored->first_file);
}

/* What those point to. By now they have arrived. */
static void prefetch_indirect(const sample_cursor *cursor, uint32_t source) {
    const corpus *corpus = &cursor->catalog->corpus;
    sampler_prefetch_order(cursor->sampler, source, stream_plan(cursor->stream, source));
    prefetch_bytes(&corpus->files.items[corpus->sources.items[source].first_file],
                   sizeof(token_file));
}

void source_prefetch_begin(source_prefetch *self, const sample_cursor *cursor, const plan *begun) {
    *self = (source_prefetch){.cursor =
                                  cursor->catalog->spec.source_count >= SOURCES_MIN ? cursor : NULL,
                              .ahead = *begun};
    for (int i = 0; i < SAMPLES_AHEAD; i++)
        source_prefetch_next(self);
}

void source_prefetch_next(source_prefetch *self) {
    if (!self->cursor)
        return;
    prefetch_indirect(self->cursor, self->source);
    planned_row row;
    if (plan_next(&self->ahead, &row) &&
        stream_guess_source(self->cursor->stream, row.sample, &self->source))
        prefetch_direct(self->cursor, self->source);
}
