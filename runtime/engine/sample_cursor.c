#include "runtime/engine/sample_cursor.h"

#include "shuffle/keys.h"

#include <inttypes.h>
#include <stdlib.h>

static riffle_status read_alone(sample_cursor *self, uint32_t source, const stream_source *framing,
                                const uint64_t *documents, size_t count, span *out,
                                riffle_error *err) {
    const span all = catalog_readable_tokens(self->catalog, source);
    TRY(bounds_read(self->bounds, source, documents, count, out, err));
    for (size_t i = 0; i < count; i++)
        if (out[i].first < all.first || span_end(out[i]) > span_end(all))
            return FAIL(err, RIFFLE_ERR_DATA,
                        "source `%s`: document %" PRIu64 " lies outside its neighbours; check its "
                        "files with `riffle verify`",
                        self->catalog->stream_sources[source].name, documents[i]);
    if (self->catalog->sources[source].drops_unlabelled)
        return label_search_drop(self->labels, source, framing, out, count, err);
    return RIFFLE_OK;
}

/* Each member reads the bounds in its own part of the source, and all then share them. So each
 * node's page cache holds a different part of the index. */
static riffle_status read_together(sample_cursor *self, uint32_t source,
                                   const stream_source *framing, const uint64_t *documents,
                                   size_t count, span *out, riffle_error *err) {
    communicator *members = self->readers->communicator;
    const span range = framing->range;
    const uint64_t rank = (uint64_t)members->rank, size = (uint64_t)members->size;
    const uint64_t first = range.first + share_start(range.count, rank, size);
    const uint64_t owned = range.first + share_start(range.count, rank + 1, size) - first;
    size_t own = 0;
    for (size_t i = 0; i < count; i++)
        if (documents[i] - first < owned)
            self->own_documents[own++] = documents[i];
    const riffle_status status =
        read_alone(self, source, framing, self->own_documents, own, self->own_spans, err);
    TRY(lockstep_agree(self->readers, status, key_derive(source, *documents), NULL, 0, err));
    own = 0;
    for (size_t i = 0; i < count; i++)
        out[i] = documents[i] - first < owned ? self->own_spans[own++] : (span){0};
    return comm_reduce(members, out, count * sizeof *out / sizeof(uint64_t), MPI_BOR, err);
}

static riffle_status fetch(void *context, uint32_t source, const stream_source *framing,
                           const uint64_t *documents, size_t count, span *out, riffle_error *err) {
    sample_cursor *self = context;
    if (!source_has_groups(framing))
        return read_alone(self, source, framing, documents, count, out, err);
    communicator *readers = self->readers ? self->readers->communicator : NULL;
    TRY((readers && readers->size > 1 ? read_together : read_alone)(self, source, framing,
                                                                    documents, count, out, err));
    /* A large group takes several calls, and each is progress. The readers count in step, so the
     * first of them speaks for all. */
    self->bounds_fetched++;
    if (readers && readers->rank == 0)
        comm_note_progress(readers);
    return RIFFLE_OK;
}

static riffle_status count_group(void *context, uint32_t source, sample_index *group,
                                 riffle_error *err) {
    sample_cursor *self = context;
    TRY(sampler_count(self->sampler, source, stream_plan(self->stream, source), group, err));
    const group_count counted = {source, *group,
                                 group_dropped(sampler_group(self->sampler, source))};
    return self->round ? ARRAY_PUSH(&self->round->group_counts, counted, err) : RIFFLE_OK;
}

riffle_status sample_cursor_init(sample_cursor *self, const catalog *catalog, uint64_t seq_len,
                                 riffle_error *err) {
    *self = (sample_cursor){.catalog = catalog,
                            .own_documents = malloc(FETCH_DOCUMENTS_MAX * sizeof(uint64_t)),
                            .own_spans = malloc(FETCH_DOCUMENTS_MAX * sizeof(span))};
    if (!self->own_documents || !self->own_spans)
        return FAIL_MEMORY(err);
    TRY(bounds_create(&catalog->corpus, &self->bounds, err));
    for (uint32_t s = 0; s < catalog->spec.source_count && !self->labels; s++)
        if (catalog->sources[s].drops_unlabelled)
            TRY(label_search_create(catalog, &self->labels, err));
    TRY(sampler_create(&catalog->spec, (bounds_fetcher){fetch, self}, &self->sampler, err));
    return stream_create(&catalog->spec, seq_len, (group_counter){count_group, self}, &self->stream,
                         err);
}

void sample_cursor_clear(sample_cursor *self) {
    stream_destroy(self->stream);
    sampler_destroy(self->sampler);
    bounds_destroy(self->bounds);
    label_search_destroy(self->labels);
    free(self->own_documents);
    free(self->own_spans);
}

riffle_status sample_cursor_ranges(sample_cursor *self, sample_ranges *out, riffle_error *err) {
    uint32_t source;
    sample_index sample;
    stream_peek(self->stream, &source, &sample);
    return sampler_ranges(self->sampler, source, stream_plan(self->stream, source), &sample, out,
                          err);
}
