/* Through any series of changes, each label comes once in an epoch, and the counts are true.
 *
 * The expected values come from tokens that count their offsets, and not from the reference. */
#include "tests/support/label_audit.h"

#include <stdlib.h>

TestSuite(exactly_once, .init = workspace_enter, .fini = workspace_leave);

enum { SOURCES = 3, REPLICAS_MAX = 2, BATCH_MAX = 3, LENGTH_MAX = 24 };
enum { ROWS_MAX = REPLICAS_MAX * BATCH_MAX };

typedef struct audited_source {
    label_audit labels;
    uint64_t samples, tokens;
    double epochs, epochs_at_start; /* as the loader told them: last, and before the last restart */
} audited_source;

typedef struct audited_run {
    reference_job job;
    size_t replicas, batch;
    uint64_t taken; /* the position up to which samples have been audited */
    riffle_loader *loaders[REPLICAS_MAX];
    audited_source sources[SOURCES];
} audited_run;

static uint64_t any_length(void) {
    return 1 + random_below(random_below(4) ? LENGTH_MAX : 2);
}

/* Most sources lose no label on purpose, so that each must come. */
static void draw_packing(reference_job *job, int s) {
    const bool may_lose = random_below(5) == 0;
    reference_source *source = &job->sources[s];
    do
        random_packing(job, s);
    while (!may_lose && label_audit_may_lose(source));
}

/* The sources are small, so that a run passes many epochs' edges. */
static reference_job draw_job(void) {
    static const char *const names[SOURCES] = {"books", "code", "web"};
    reference_job job = {.seq_len = any_length()};
    job.seed = random_below(UINT64_MAX);
    job.shuffle = ANY_OF(const char *, "global", "blocks", "none");
    job.block_samples = 1 + random_below(5);
    job.window_blocks = 1 + random_below(4);
    if (random_below(2))
        random_padding(&job);
    for (int s = 0, count = 1 + (int)random_below(SOURCES); s < count; s++) {
        reference_source *source = &job.sources[s];
        *source = (reference_source){names[s], 10 + random_below(ANY_OF(uint64_t, 10, 200, 1500))};
        source->has_mask = random_below(5) == 0;
        source->document_length = random_below(2) ? 2 + random_below(20) : 0;
        random_passes(&job, s);
        draw_packing(&job, s);
    }
    return job;
}

static audited_source *source_named(audited_run *self, const char *name) {
    int s = 0;
    while (self->job.sources[s].name && strcmp(self->job.sources[s].name, name) != 0)
        s++;
    return &self->sources[s];
}

typedef struct delivered_rows {
    size_t count;
    int64_t numbers[ROWS_MAX], inputs[ROWS_MAX * LENGTH_MAX], labels[ROWS_MAX * LENGTH_MAX];
    int64_t positions[ROWS_MAX * LENGTH_MAX];
} delivered_rows;

static void must_begin_sequences_at_multiples(const reference_job *job, const int64_t *positions) {
    for (uint64_t column = 0; job->pad_documents_to > 1 && column < job->seq_len; column++)
        cr_assert_eq((uint64_t)positions[column] % job->pad_documents_to,
                     column % job->pad_documents_to);
}

/* Audits the samples up to the loaders' position. riffle_show gives those that were skipped. */
static void audit_samples(audited_run *self, const delivered_rows *rows) {
    for (; self->taken < riffle_position(*self->loaders); self->taken++) {
        size_t row = 0;
        while (row < rows->count && rows->numbers[row] != (int64_t)self->taken)
            row++;
        riffle_sample *shown;
        MUST(riffle_show(*self->loaders, self->taken, &shown, &problem));
        cr_assert_eq(shown->skipped, row == rows->count, "sample %lu", self->taken);
        audited_source *source = source_named(self, shown->source);
        const size_t first = row * self->job.seq_len;
        if (shown->skipped)
            label_audit_take(&source->labels, shown->epoch, shown->input_ids, shown->labels);
        else
            label_audit_take(&source->labels, shown->epoch, rows->inputs + first,
                             rows->labels + first);
        must_begin_sequences_at_multiples(&self->job, shown->skipped ? shown->position_ids
                                                                     : rows->positions + first);
        source->samples++;
        source->tokens += self->job.seq_len;
        riffle_sample_free(shown);
    }
}

/* Returns false at the stream's end. */
static bool take_call(audited_run *self) {
    delivered_rows rows = {0};
    riffle_status status = RIFFLE_OK;
    for (size_t r = 0; r < self->replicas; r++) {
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = rows.inputs + rows.count * self->job.seq_len;
        batch.labels = rows.labels + rows.count * self->job.seq_len;
        batch.position_ids = rows.positions + rows.count * self->job.seq_len;
        batch.samples = rows.numbers + rows.count;
        status = riffle_next(self->loaders[r], &batch, &problem);
        cr_assert(status == RIFFLE_OK || status == RIFFLE_END, "%s", problem.message);
        rows.count += (size_t)batch.row_count;
    }
    audit_samples(self, &rows);
    return status == RIFFLE_OK;
}

static void skip(audited_run *self) {
    const uint64_t count = 1 + random_below(30);
    for (size_t r = 0; r < self->replicas; r++)
        MUST(riffle_skip(self->loaders[r], self->taken, count, &problem));
    audit_samples(self, &(delivered_rows){0});
}

/* None is 0, so the stream ends only once every source has run out. */
static void set_weights(audited_run *self) {
    riffle_weight weights[SOURCES];
    size_t count = 0;
    for (const reference_source *source = self->job.sources; source->name; source++)
        if (!source->is_absent)
            weights[count++] = (riffle_weight){source->name, (double)(1 + random_below(5))};
    for (size_t r = 0; r < self->replicas; r++)
        MUST(riffle_set_weights(self->loaders[r], weights, count, &problem));
}

static void check_epochs(audited_source *source, double epochs) {
    label_audit *labels = &source->labels;
    const double rounding = 1e-6;
    double share = epochs - source->epochs_at_start - (double)labels->epoch, least, most;
    /* A source passes groups without samples at once, also the first ones of its next epoch. */
    if (labels->source.packing && share > 1 + rounding) {
        label_audit_end_epoch(labels);
        share--;
    }
    if (share > 1 - rounding)
        label_audit_must_be_complete(labels);
    /* The loader counts samples or documents, which are near to the labels if there are many. */
    const double slack = labels->source.tokens > 1000 && !labels->source.packing ? 0.1 : 2;
    label_audit_share(labels, &least, &most);
    cr_assert(share > -rounding && share < 1 + rounding && share > least - slack &&
                  share < most + slack,
              "`%s` tells %g of epoch %lu, and gave %g to %g of its labels", labels->source.name,
              share, labels->epoch, least, most);
    source->epochs = epochs;
}

static void check_counts(audited_run *self) {
    uint64_t tokens[SOURCES];
    double epochs[SOURCES];
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    statistics.source_tokens = tokens, statistics.source_epochs = epochs;
    MUST(riffle_stats(*self->loaders, &statistics, &problem));
    riffle_source_info info = RIFFLE_SOURCE_INFO_INIT;
    for (int32_t s = 0; riffle_get_source(*self->loaders, s, &info, NULL) == RIFFLE_OK; s++) {
        audited_source *source = source_named(self, info.name);
        cr_assert_eq(info.samples_given, source->samples);
        cr_assert(info.tokens_given == source->tokens && tokens[s] == source->tokens);
        cr_assert_eq(info.epochs_given, epochs[s]);
        check_epochs(source, info.epochs_given);
    }
}

static void check_all_ran_out(const audited_run *self) {
    for (int s = 0; self->job.sources[s].name; s++) {
        const reference_source *source = &self->job.sources[s];
        const label_audit *labels = &self->sources[s].labels;
        const uint64_t passes =
            source->epochs * (source->repeat_percent ? source->repeat_percent : 100) / 100;
        if (source->is_absent || labels->epoch >= passes)
            continue;
        cr_assert_eq(labels->epoch + 1, passes, "`%s` ran out early", source->name);
        label_audit_must_be_complete(labels);
    }
}

static void open_replicas(audited_run *self, const void *state, size_t size) {
    self->replicas = 1 + random_below(REPLICAS_MAX);
    self->batch = 1 + random_below(BATCH_MAX);
    for (size_t r = 0; r < self->replicas; r++) {
        self->loaders[r] =
            open_replica(settings_for(&self->job, "batch=%zu read_ahead=2Ki", self->batch), (int)r,
                         (int)self->replicas);
        if (state)
            MUST(riffle_state_set(self->loaders[r], state, size, &problem));
    }
    for (int s = 0; self->job.sources[s].name; s++)
        if (!self->job.sources[s].is_absent &&
            label_audit_adopt(&self->sources[s].labels, &self->job, s))
            self->sources[s].epochs_at_start = self->sources[s].epochs;
    set_weights(self);
    /* A skip that reached past the stream's end goes on if the stream does. */
    audit_samples(self, &(delivered_rows){0});
}

static void close_replicas(audited_run *self) {
    for (size_t r = 0; r < self->replicas; r++)
        MUST(riffle_close(self->loaders[r]));
}

static void edit(reference_job *job) {
    int s = (int)random_below(SOURCES);
    s = job->sources[s].name ? s : 0;
    const uint64_t kind = random_below(17);
    if (kind == 0) {
        job->sources[s].restart++;
        draw_packing(job, s);
    } else if (kind == 1) {
        job->sources[s].is_absent = s > 0 && !job->sources[s].is_absent;
    } else if (kind == 2) {
        random_group_documents(job, s);
    } else if (kind == 3) {
        random_passes(job, s);
    } else if (kind < 6) {
        random_exclusions(job, s);
    } else if (kind < 9) {
        random_growth(job, s);
        write_sources(job, (storage){0});
    } else if (kind < 12) {
        random_padding(job);
    } else {
        random_length(job, any_length());
    }
}

static void resume(audited_run *self) {
    void *state;
    size_t size;
    MUST(riffle_state_get(self->loaders[self->replicas - 1], &state, &size, &problem));
    close_replicas(self);
    for (uint64_t edits = 1 + random_below(2); edits > 0; edits--)
        edit(&self->job);
    open_replicas(self, state, size);
    riffle_state_free(state);
}

static void take_calls(audited_run *self, uint64_t calls) {
    bool has_ended = false;
    while (!has_ended && calls-- > 0) {
        has_ended = !take_call(self);
        check_counts(self);
    }
    if (has_ended)
        check_all_ran_out(self);
}

Test(exactly_once, through_any_series_of_changes) {
    for (int trial = 0; trial < trials(40); trial++) {
        audited_run *self = calloc(1, sizeof *self);
        self->job = draw_job();
        write_sources(&self->job, (storage){0});
        open_replicas(self, NULL, 0);
        for (int segment = 0; segment < 10; segment++) {
            take_calls(self, random_below(ANY_OF(uint64_t, 2, 8, 40)));
            if (random_below(4) == 0)
                skip(self);
            check_counts(self);
            resume(self);
            check_counts(self);
        }
        take_calls(self, 200);
        close_replicas(self);
        free(self);
    }
}
