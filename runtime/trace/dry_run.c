#include "runtime/trace/dry_run.h"

/* Kept apart from dry_source, and small, since each period updates it for every source. */
typedef struct source_progress {
    uint64_t given;
    uint64_t next_mark; /* the end of its epoch, or its own */
} source_progress;

typedef struct dry_run {
    const stream_spec *spec;
    dry_source *sources;
    source_progress *progress;
    segment_settings settings;
    change segment;
    stream *stream;
    stream_state *state;
    arena memory;
} dry_run;

/* For a source that has reached its next mark by the `count` samples that it gave in a period. */
static void note_mark(dry_run *self, uint32_t s, span period, uint64_t count) {
    dry_source *source = &self->sources[s];
    source_progress *progress = &self->progress[s];
    const uint64_t had = progress->given - count, to_epoch_end = source->left_in_epoch - had;
    if (had < source->left_in_epoch && to_epoch_end <= count)
        source->epoch_ends_at_tokens = segment_tokens_at(
            &self->settings, period.first + share_start(period.count, to_epoch_end, count));
    progress->next_mark = source->left;
    if (progress->given >= source->left)
        source->runs_out_at_tokens = segment_tokens_at(&self->settings, span_end(period));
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

/* A source stands in as one epoch of as many rows as it has samples left. An epoch cannot be empty,
 * so one that has none left has given its single row. */
static riffle_status stand_in(dry_run *self, uint32_t s, source_plan *plan, cursor *at,
                              riffle_error *err) {
    dry_source *source = &self->sources[s];
    const stream_source rows = {.name = self->spec->sources[s].name, .packing = PACKING_ROWS};
    const source_past past = {.range_count = 1,
                              .ranges = &(span){0, clamp_u64(source->left, 1, COUNT_MAX)}};
    at->given = source->left == 0;
    self->progress[s].next_mark = min_u64(max_u64(source->left_in_epoch, 1), source->left);
    source->epoch_ends_at_tokens = DRY_RUN_NEVER;
    source->runs_out_at_tokens =
        source->left ? DRY_RUN_NEVER : segment_tokens_at(&self->settings, self->segment.position);
    return source_plan_init(plan, &rows, &past, source->left < COUNT_MAX ? 1 : EPOCHS_ENDLESS,
                            (decimal){.digits = 1}, &self->memory, err);
}

static riffle_status begin(dry_run *self, riffle_error *err) {
    const uint32_t count = self->spec->source_count;
    change *segment = &self->segment;
    source_plan *plans;
    TRY_ALLOCATE(&self->memory, plans, count, err);
    TRY_ALLOCATE(&self->memory, segment->start.cursors, count, err);
    TRY_ALLOCATE(&self->memory, self->progress, count, err);
    if (!(self->state = arena_copy(&self->memory, NULL, 1, stream_state_bytes(self->spec))))
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < count; s++)
        TRY(stand_in(self, s, &plans[s], &segment->start.cursors[s], err));
    self->settings.plans = plans;
    segment->settings = &self->settings;
    segment->at_last_change = segment->start;
    segment->next = NULL;
    TRY(stream_create(self->spec, 0, (group_counter){0}, &self->stream, err));
    stream_observe(self->stream, (turn_observer){note_period, self});
    stream_go_to_segment(self->stream, &(timeline){.first = segment}, segment->position, true);
    return RIFFLE_OK;
}

/* Takes the stream's position as the end of the run. */
static void note_totals(dry_run *self, dry_result *out) {
    out->samples = stream_position(self->stream);
    out->tokens = segment_tokens_at(&self->settings, out->samples);
    stream_get_state(self->stream, self->state);
    for (uint32_t s = 0; s < self->spec->source_count; s++)
        self->sources[s].given =
            self->state->cursors[s].given - self->segment.start.cursors[s].given;
}

static riffle_status run_to_the_end(dry_run *self, uint64_t budget, dry_result *out,
                                    riffle_error *err) {
    TRY(begin(self, err));
    uint128 after_epochs = self->segment.position;
    for (uint32_t s = 0; s < self->spec->source_count; s++)
        after_epochs += self->sources[s].in_job_epoch;
    TRY(stream_advance(
        self->stream,
        budget ? segment_position_at(&self->settings, budget) : saturate(after_epochs), err));
    note_totals(self, out);
    TRY(stream_advance(self->stream, UINT64_MAX, err));
    const uint64_t end = segment_tokens_at(&self->settings, stream_position(self->stream));
    const bool is_endless = end + self->settings.seq_len > COUNT_MAX;
    if (!budget && !is_endless)
        note_totals(self, out);
    out->ends_at_tokens = is_endless ? DRY_RUN_NEVER : end;
    out->stop = stream_stopped(self->stream);
    return RIFFLE_OK;
}

riffle_status dry_run_follow(const stream_spec *spec, const change *segment, uint64_t budget,
                             dry_source *sources, dry_result *out, riffle_error *err) {
    dry_run self = {
        .spec = spec, .sources = sources, .settings = *segment->settings, .segment = *segment};
    const riffle_status status = run_to_the_end(&self, budget, out, err);
    stream_destroy(self.stream);
    arena_clear(&self.memory);
    return status;
}
