#include "runtime/trace/forecast.h"

#include "runtime/trace/tracer.h"

#include <stdlib.h>

enum { GROUPS_LOOKED_AT = 16, ROWS_LOOKED_AT = 1024 };

static riffle_status look_at_groups(sample_cursor *walk, uint32_t s, source_forecast *out,
                                    riffle_error *err) {
    const stream_source *source = &walk->catalog->stream_sources[s];
    const uint64_t groups = source_groups(source), looks = min_u64(groups, GROUPS_LOOKED_AT);
    uint64_t documents = 0, samples = 0, padding = 0;
    for (uint64_t i = 0; i < looks; i++) {
        sample_index group = {.group = share_start(groups, i, looks)};
        TRY(sampler_count(walk->sampler, s, &group, err));
        documents += min_u64(source->range.count - group.group * GROUP_DOCUMENTS, GROUP_DOCUMENTS);
        samples += group.group_samples;
        padding += sampler_padding(walk->sampler, s);
    }
    if (samples == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s`: the documents looked at give no sample; check `min_length`, "
                    "`overlong` and `tail` against their lengths",
                    source->name);
    out->epoch_samples = share_start(source->range.count, samples, documents);
    out->padding_share = (double)padding / (double)(samples * source->seq_len);
    out->is_estimate = true;
    return RIFFLE_OK;
}

static riffle_status look_at_rows(sample_cursor *walk, uint32_t s, source_forecast *out,
                                  riffle_error *err) {
    const stream_source *source = &walk->catalog->stream_sources[s];
    const uint64_t looks = min_u64(source->range.count, ROWS_LOOKED_AT);
    uint64_t inputs = 0;
    for (uint64_t i = 0; i < looks; i++) {
        sample_ranges row;
        TRY(sampler_ranges(walk->sampler, s,
                           &(sample_index){.index = share_start(source->range.count, i, looks)},
                           &row, err));
        inputs += min_u64(row.length, source->seq_len);
    }
    out->padding_share = 1 - (double)inputs / (double)(looks * source->seq_len);
    return RIFFLE_OK;
}

static riffle_status look_at_source(sample_cursor *walk, uint32_t s, source_forecast *out,
                                    riffle_error *err) {
    const stream_source *source = &walk->catalog->stream_sources[s];
    *out = (source_forecast){.epoch_samples = source_units(source),
                             .first_epoch_end = FORECAST_NEVER,
                             .exhausted_at = FORECAST_NEVER};
    if (source_has_groups(source))
        return look_at_groups(walk, s, out, err);
    if (source->packing == PACKING_ROWS)
        return look_at_rows(walk, s, out, err);
    const uint64_t inputs = out->epoch_samples * source->seq_len;
    out->padding_share = (double)(inputs - min_u64(inputs, source->range.count)) / (double)inputs;
    return RIFFLE_OK;
}

typedef struct dry_run {
    stream_spec spec;
    stream_source *sources;
    stream *stream;
    stream_state *before, *after;
} dry_run;

static void note_period(forecast *self, const dry_run *run) {
    const uint64_t start = run->before->now.position, end = run->after->now.position;
    for (uint32_t s = 0; s < run->spec.source_count; s++) {
        source_forecast *source = &self->sources[s];
        const uint64_t had = run->before->cursors[s].given, has = run->after->cursors[s].given;
        if (had < source->epoch_samples && has >= source->epoch_samples)
            source->first_epoch_end =
                start + share_start(end - start, source->epoch_samples - had, has - had);
        if (has > had &&
            source_is_exhausted(&run->sources[s], run->after->last->settings->epochs[s],
                                &run->after->cursors[s]))
            source->exhausted_at = end;
    }
}

static riffle_status find_ends(forecast *self, dry_run *run, riffle_error *err) {
    stream_get_state(run->stream, run->before);
    while (stream_stopped(run->stream) == STOP_NONE) {
        TRY(stream_advance(run->stream, stream_horizon(run->stream), err));
        stream_get_state(run->stream, run->after);
        note_period(self, run);
        stream_state *reached = run->after;
        run->after = run->before;
        run->before = reached;
    }
    const uint64_t end = stream_position(run->stream);
    self->stop = stream_stopped(run->stream);
    self->end = end < COUNT_MAX / run->sources->seq_len ? end : FORECAST_NEVER;
    return RIFFLE_OK;
}

static riffle_status walk_through(forecast *self, dry_run *run, riffle_loader *loader,
                                  uint64_t tokens, riffle_error *err) {
    uint64_t all_samples = 0;
    TRY(tracer_prepare(loader, 0, err));
    for (uint32_t s = 0; s < run->spec.source_count; s++) {
        TRY(look_at_source(&loader->tracer->sample_cursor, s, &self->sources[s], err));
        run->sources[s] = loader->catalog.stream_sources[s];
        run->sources[s].packing = PACKING_ROWS;
        all_samples += run->sources[s].range.count = self->sources[s].epoch_samples;
    }
    TRY(stream_create(&run->spec, 0, (group_counter){0}, &run->stream, err));
    stream_go_to_segment(run->stream, &loader->history.run, 0, true);
    TRY(find_ends(self, run, err));
    const uint64_t usual = self->end != FORECAST_NEVER ? self->end : all_samples;
    stream_go_to_segment(run->stream, &loader->history.run, 0, true);
    TRY(stream_advance(run->stream,
                       tokens != UINT64_MAX ? ceil_div(tokens, loader->catalog.job.seq_len) : usual,
                       err));
    stream_get_state(run->stream, run->after);
    self->samples = stream_position(run->stream);
    for (uint32_t s = 0; s < run->spec.source_count; s++)
        self->sources[s].given = run->after->cursors[s].given;
    return RIFFLE_OK;
}

riffle_status forecast_make(forecast *self, riffle_loader *loader, uint64_t tokens,
                            riffle_error *err) {
    const stream_spec *spec = &loader->catalog.spec;
    *self = (forecast){.sources = calloc(spec->source_count, sizeof *self->sources)};
    dry_run run = {.sources = calloc(spec->source_count, sizeof *run.sources),
                   .before = malloc(stream_state_bytes(spec)),
                   .after = malloc(stream_state_bytes(spec))};
    run.spec = (stream_spec){spec->source_count, run.sources};
    const riffle_status status = self->sources && run.sources && run.before && run.after
                                     ? walk_through(self, &run, loader, tokens, err)
                                     : FAIL_MEMORY(err);
    stream_destroy(run.stream);
    free(run.sources);
    free(run.before);
    free(run.after);
    return status;
}
