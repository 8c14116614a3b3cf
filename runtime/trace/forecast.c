#include "runtime/trace/forecast.h"

#include "io/checks/amplification.h"
#include "io/hdf5/mpi_io.h"
#include "runtime/engine/engine.h"
#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GROUPS_SAMPLED = 16, ROWS_SAMPLED = 1024 };

/* Published scaling runs found up to about four epochs nearly as good as fresh data. */
#define EPOCHS_WITHOUT_WARNING 4.0

typedef struct forecast {
    riffle_forecast view;
    riffle_source_forecast *sources;
    const riffle_source_forecast **pointers;
    string_list names, warnings;
} forecast;

void riffle_forecast_free(riffle_forecast *view) {
    forecast *self = (forecast *)view;
    if (!self)
        return;
    free(self->sources);
    free(self->pointers);
    string_list_clear(&self->names);
    string_list_clear(&self->warnings);
    free(self);
}

static riffle_status sample_groups(sample_cursor *cursor, uint32_t s, riffle_source_forecast *out,
                                   riffle_error *err) {
    const source_plan *plan = stream_plan(cursor->stream, s);
    const stream_source *source = &plan->source;
    const uint64_t groups = epoch_plan_groups(&plan->usual).count,
                   count = min_u64(groups, GROUPS_SAMPLED);
    uint64_t documents = 0, samples = 0, padding = 0;
    for (uint64_t i = 0; i < count; i++) {
        sample_index group = {.group = share_start(groups, i, count)};
        TRY(sampler_count(cursor->sampler, s, plan, &group, err));
        documents += epoch_plan_group_places(&plan->usual, group.group).count;
        samples += group.group_samples;
        padding += group_padding(sampler_group(cursor->sampler, s));
    }
    if (samples == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s`: the documents looked at give no sample; check `min_length`, "
                    "`overlong` and `tail` against their lengths",
                    source->name);
    out->samples = share_start(source->range.count, samples, documents);
    out->padding_share = (double)padding / (double)(samples * source->seq_len);
    out->is_estimate = true;
    return RIFFLE_OK;
}

static riffle_status sample_rows(sample_cursor *cursor, uint32_t s, riffle_source_forecast *out,
                                 riffle_error *err) {
    const stream_source *source = &cursor->catalog->stream_sources[s];
    const uint64_t count = min_u64(source->range.count, ROWS_SAMPLED);
    uint64_t inputs = 0;
    for (uint64_t i = 0; i < count; i++) {
        const sample_index at = {.index = share_start(source->range.count, i, count)};
        sample_ranges row;
        TRY(sampler_ranges(cursor->sampler, s, stream_plan(cursor->stream, s), &at, &row, err));
        inputs += min_u64(row.length, source->seq_len);
    }
    out->padding_share = 1 - (double)inputs / (double)(count * source->seq_len);
    return RIFFLE_OK;
}

/* Finds an epoch's samples and their padding. */
static riffle_status measure_epoch(sample_cursor *cursor, uint32_t s, riffle_source_forecast *out,
                                   riffle_error *err) {
    const stream_source *source = &cursor->catalog->stream_sources[s];
    out->samples = source_units(source, source->range);
    if (source_has_groups(source))
        return sample_groups(cursor, s, out, err);
    if (source->packing == PACKING_ROWS)
        return sample_rows(cursor, s, out, err);
    const uint64_t inputs = out->samples * source->seq_len;
    out->padding_share = (double)(inputs - min_u64(inputs, source->range.count)) / (double)inputs;
    return RIFFLE_OK;
}

static riffle_status list_sources(forecast *self, sample_cursor *cursor, riffle_error *err) {
    const catalog *catalog = cursor->catalog;
    self->sources = calloc(self->view.source_count, sizeof *self->sources);
    self->view.sources = self->pointers =
        calloc(self->view.source_count, sizeof(riffle_source_forecast *));
    if (!self->sources || !self->pointers)
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < self->view.source_count; s++) {
        TRY(string_list_add(&self->names, err, "%s", catalog->stream_sources[s].name));
        self->pointers[s] = &self->sources[s];
        self->sources[s] = (riffle_source_forecast){
            .name = self->names.items[s],
            .packing = packing_names[catalog->stream_sources[s].packing],
            .read_by = "independent",
            .files = catalog->corpus.sources.items[s].file_count,
            .tokens = catalog->fingerprints[s].tokens.count,
            .excluded_tokens =
                exclusions_count(&catalog->sources[s].exclusions, catalog->fingerprints[s].tokens),
            .first_epoch_ends_at_tokens = RIFFLE_NEVER,
            .runs_out_at_tokens = RIFFLE_NEVER};
        TRY(measure_epoch(cursor, s, &self->sources[s], err));
    }
    return RIFFLE_OK;
}

static riffle_status mark_mpi_io_sources(forecast *self, const corpus *corpus, riffle_error *err) {
    mpi_io_files *shared;
    TRY(mpi_io_choose(corpus, &shared, err));
    for (size_t i = 0; i < mpi_io_count(shared); i++)
        self->sources[corpus->files.items[mpi_io_file(shared, i)].source].read_by = "collective";
    mpi_io_close(shared);
    return RIFFLE_OK;
}

/* Kept apart from riffle_source_forecast, and small, since each period updates it for every
 * source. */
typedef struct source_progress {
    uint64_t given;
    uint64_t next_mark; /* the end of its first epoch, and after that of its last */
} source_progress;

typedef struct dry_run {
    forecast *result;
    const change *segment;
    uint64_t seq_len;
    stream_spec spec;
    source_plan *plans;
    arena memory;
    source_progress *progress;
    stream *stream;
    stream_state *state;
} dry_run;

/* For a source that has reached its next mark by the `count` samples that it gave in a period. */
static void note_mark(dry_run *self, uint32_t s, span period, uint64_t count) {
    riffle_source_forecast *source = &self->result->sources[s];
    source_progress *progress = &self->progress[s];
    const uint64_t had = progress->given - count;
    if (had < source->samples)
        source->first_epoch_ends_at_tokens =
            (period.first + share_start(period.count, source->samples - had, count)) *
            self->seq_len;
    progress->next_mark = self->plans[s].ends_at;
    if (progress->given >= progress->next_mark)
        source->runs_out_at_tokens = span_end(period) * self->seq_len;
}

static void note_period(void *context, span period, const weighting *weights,
                        const uint64_t *counts) {
    dry_run *self = context;
    for (size_t i = 0; i < weights->count; i++) {
        if (counts[i] == 0)
            continue;
        source_progress *progress = &self->progress[weights->shares[i].source];
        if ((progress->given += counts[i]) >= progress->next_mark)
            note_mark(self, weights->shares[i].source, period, counts[i]);
    }
}

/* Takes the stream's position as the end of the run. */
static void note_totals(dry_run *self) {
    riffle_forecast *view = &self->result->view;
    view->samples = stream_position(self->stream);
    view->tokens = view->samples * self->seq_len;
    stream_get_state(self->stream, self->state);
    for (uint32_t s = 0; s < self->spec.source_count; s++)
        self->result->sources[s].samples_given = self->state->cursors[s].given;
}

static riffle_status run_to_the_end(dry_run *self, uint64_t tokens, stream_stop *stop,
                                    riffle_error *err) {
    uint64_t all_samples = 0;
    for (uint32_t s = 0; s < self->spec.source_count; s++) {
        const uint64_t samples = self->result->sources[s].samples;
        const source_state *source = &entry_of(self->segment)->event.state.sources[s];
        const stream_source rows = {.name = source->name, .packing = PACKING_ROWS};
        const source_past past = {.range_count = 1, .ranges = &(span){0, samples}};
        TRY(source_plan_init(&self->plans[s], &rows, &past,
                             source->epochs ? source->epochs : EPOCHS_ENDLESS, source->repeat,
                             &self->memory, err));
        self->progress[s].next_mark = samples;
        all_samples += samples;
    }
    TRY(stream_create(&self->spec, 0, (group_counter){0}, &self->stream, err));
    stream_observe(self->stream, (turn_observer){note_period, self});
    segment_settings settings = *self->segment->settings;
    change segment = *self->segment;
    settings.plans = self->plans;
    segment.settings = &settings;
    stream_go_to_segment(self->stream, &(timeline){.first = &segment}, 0, true);
    TRY(stream_advance(self->stream, tokens ? ceil_div(tokens, self->seq_len) : all_samples, err));
    note_totals(self);
    TRY(stream_advance(self->stream, UINT64_MAX, err));
    const uint64_t end = stream_position(self->stream);
    const bool is_endless = end >= COUNT_MAX / self->seq_len;
    if (!tokens && !is_endless)
        note_totals(self);
    self->result->view.ends_at_tokens = is_endless ? RIFFLE_NEVER : end * self->seq_len;
    *stop = stream_stopped(self->stream);
    return RIFFLE_OK;
}

static riffle_status follow_stream(forecast *self, const history *history, uint64_t tokens,
                                   stream_stop *stop, riffle_error *err) {
    const stream_spec *spec = &history->catalog->spec;
    dry_run run = {.result = self,
                   .segment = history->run.first,
                   .seq_len = history->catalog->job.seq_len,
                   .spec = *spec,
                   .plans = calloc(spec->source_count, sizeof *run.plans),
                   .progress = calloc(spec->source_count, sizeof *run.progress),
                   .state = malloc(stream_state_bytes(spec))};
    const riffle_status status = run.plans && run.progress && run.state
                                     ? run_to_the_end(&run, tokens, stop, err)
                                     : FAIL_MEMORY(err);
    stream_destroy(run.stream);
    free(run.plans);
    arena_clear(&run.memory);
    free(run.progress);
    free(run.state);
    return status;
}

static amplification amplification_for(const catalog *catalog, uint32_t s) {
    const stream_source *source = &catalog->stream_sources[s];
    const uint64_t tokens = catalog->fingerprints[s].tokens.count;
    const uint64_t unit = source->packing == PACKING_CONCAT ? source->seq_len + 1
                                                            : ceil_div(tokens, source->range.count);
    const uint64_t request = source->order.mode == SHUFFLE_NONE ? tokens
                             : source->order.mode == SHUFFLE_BLOCKS
                                 ? unit * source->order.block_samples
                                 : min_u64(unit, source->seq_len + 1);
    return amplification_of(&catalog->corpus, s, request, source->seq_len);
}

/* Fills in what follows from the samples that the source has given, and warns of it. */
static riffle_status finish_source(forecast *self, const catalog *catalog, uint32_t s,
                                   riffle_error *err) {
    riffle_source_forecast *source = &self->sources[s];
    const amplification reads = amplification_for(catalog, s);
    source->tokens_given = source->samples_given * catalog->job.seq_len;
    source->epochs_given = (double)source->samples_given / (double)source->samples;
    source->share = (double)source->samples_given / (double)max_u64(self->view.samples, 1);
    source->read_amplification = reads.factor;
    if (source->epochs_given > EPOCHS_WITHOUT_WARNING)
        TRY(string_list_add(
            &self->warnings, err,
            "source `%s` would repeat: %.4g epochs; lower its weight, or cap it with `epochs`",
            source->name, source->epochs_given));
    if (reads.advice[0])
        TRY(string_list_add(&self->warnings, err, "source `%s`: %s", source->name, reads.advice));
    return RIFFLE_OK;
}

static riffle_status fill(forecast *self, tracer *trace, uint64_t tokens, uint64_t replicas,
                          riffle_error *err) {
    const catalog *catalog = trace->history->catalog;
    const bool is_collective = catalog->job.engine != ENGINE_DIRECT;
    riffle_forecast *view = &self->view;
    view->source_count = catalog->spec.source_count;
    view->engine = is_collective ? "collective" : "direct";
    view->replicas = replicas ? replicas : catalog->job.group_size;
    view->memory_bytes = engine_memory(
        catalog, is_collective ? min_u64(view->replicas, catalog->job.group_size) : 1);
    TRY(tracer_go_to(trace, 0, err));
    TRY(list_sources(self, &trace->cursor, err));
    if (is_collective && catalog->job.mpi_io != MPI_IO_NEVER)
        TRY(mark_mpi_io_sources(self, &catalog->corpus, err));
    stream_stop stop;
    TRY(follow_stream(self, trace->history, tokens, &stop, err));
    double padding = 0;
    for (uint32_t s = 0; s < view->source_count; s++) {
        TRY(finish_source(self, catalog, s, err));
        padding += self->sources[s].padding_share * (double)self->sources[s].samples_given;
    }
    view->padding_share = padding / (double)max_u64(view->samples, 1);
    if (view->tokens < tokens)
        TRY(string_list_add(&self->warnings, err,
                            "the stream %s at %" PRIu64
                            " tokens, short of the budget; raise `epochs`, or add a source",
                            stop == STOP_EXHAUSTED ? "stops with an error" : "ends", view->tokens));
    view->warning_count = self->warnings.count;
    view->warnings = (const char *const *)self->warnings.items;
    return RIFFLE_OK;
}

riffle_status forecast_make(tracer *trace, uint64_t tokens, uint64_t replicas,
                            riffle_forecast **out, riffle_error *err) {
    forecast *self = calloc(1, sizeof *self);
    const riffle_status status = self ? fill(self, trace, tokens, replicas, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        *out = &self->view;
    else
        riffle_forecast_free((riffle_forecast *)self);
    return status;
}
