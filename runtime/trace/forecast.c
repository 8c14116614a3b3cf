#include "runtime/trace/forecast.h"

#include "io/checks/amplification.h"
#include "io/hdf5/mpi_io.h"
#include "runtime/engine/engine.h"
#include "runtime/history/resume.h"
#include "runtime/mpi/library.h"
#include "runtime/settings/options.h"
#include "runtime/trace/dry_run.h"
#include "runtime/trace/epoch_measure.h"
#include "runtime/trace/read_forecast.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(RIFFLE_NEVER == DRY_RUN_NEVER, "passed on as it is");

/* Published scaling runs found up to about four epochs nearly as good as fresh data. */
#define EPOCHS_WITHOUT_WARNING 4.0
/* Of an epoch, for what is dropped, and for the padding of blocks after a new length. */
#define LOSS_WITHOUT_WARNING 0.05

typedef struct forecast {
    riffle_forecast view;
    const riffle_config *config; /* only while it is made */
    bool is_collective;
    riffle_resume_forecast resume;
    riffle_source_forecast *sources;
    string_list warnings, notices, refusals;
    arena memory;
} forecast;

void riffle_forecast_free(riffle_forecast *view) {
    forecast *self = (forecast *)view;
    if (!self)
        return;
    string_list_clear(&self->warnings);
    string_list_clear(&self->notices);
    string_list_clear(&self->refusals);
    arena_clear(&self->memory);
    free(self);
}

static riffle_status mark_mpi_io_sources(forecast *self, const corpus *corpus, riffle_error *err) {
    mpi_io_files *shared;
    TRY(mpi_io_choose(corpus, &shared, err));
    for (size_t i = 0; i < mpi_io_count(shared); i++)
        self->sources[corpus->files.items[mpi_io_file(shared, i)].source].read_by = "collective";
    mpi_io_close(shared);
    return RIFFLE_OK;
}

/* Fills in what follows from the settings and the files alone. */
static riffle_status describe_job(forecast *self, const catalog *catalog, uint64_t replicas,
                                  riffle_error *err) {
    const bool has_mpi = mpi_library_require(&(riffle_error){0}) == RIFFLE_OK;
    const bool is_collective = self->is_collective =
        has_mpi && catalog->job.engine != ENGINE_DIRECT;
    riffle_forecast *view = &self->view;
    view->source_count = catalog->spec.source_count;
    view->engine = is_collective ? "collective" : "direct";
    view->replicas = replicas ? replicas : catalog->job.group_size;
    view->memory_bytes = engine_memory(
        catalog, is_collective ? min_u64(view->replicas, catalog->job.group_size) : 1);
    TRY(read_forecast_size_caches(view, catalog, self->config, is_collective, err));
    const bool is_cached = view->cached_share > 0;
    const riffle_source_forecast **pointers =
        arena_copy(&self->memory, NULL, view->source_count, sizeof(riffle_source_forecast *));
    if (!(view->sources = pointers))
        return FAIL_MEMORY(err);
    TRY_ALLOCATE(&self->memory, self->sources, view->source_count, err);
    for (uint32_t s = 0; s < view->source_count; s++) {
        const span tokens = catalog->fingerprints[s].tokens;
        pointers[s] = &self->sources[s];
        self->sources[s] = (riffle_source_forecast){
            .name = arena_text(&self->memory, catalog->stream_sources[s].name),
            .packing = packing_names[catalog->stream_sources[s].packing],
            .read_by = "independent",
            .files = catalog->corpus.sources.items[s].file_count,
            .tokens = tokens.count,
            .is_estimate = source_has_groups(&catalog->stream_sources[s]),
            .excluded_tokens = exclusions_count(&catalog->sources[s].exclusions, tokens)};
        if (!self->sources[s].name)
            return FAIL_MEMORY(err);
    }
    const uint64_t members = exchange_group_members(&catalog->job, view->replicas, is_collective);
    riffle_error text = {0}; /* only its message is used */
    if (catalog_lacks_descriptors(catalog, members, &text))
        TRY(string_list_add(&self->warnings, err, "%s", text.message));
    return is_collective && !is_cached && catalog->job.mpi_io != MPI_IO_NEVER
               ? mark_mpi_io_sources(self, &catalog->corpus, err)
               : RIFFLE_OK;
}

static uint64_t tokens_in(uint64_t samples, uint64_t seq_len) {
    return samples > COUNT_MAX / seq_len ? RIFFLE_NEVER : samples * seq_len;
}

static riffle_status measure_source(forecast *self, sample_cursor *reader, const change *segment,
                                    uint32_t s, dry_source *out, riffle_error *err) {
    const source_plan *plan = &segment->settings->plans[s];
    const cursor *at = &segment->start.cursors[s];
    const uint64_t seq_len = segment->settings->seq_len;
    epoch_measure epoch;
    TRY(epoch_measure_take(reader, s, plan, at, &epoch, err));
    const decimal repeat = entry_of(segment)->event.state.sources[s].repeat;
    *out = (dry_source){.left_in_epoch = epoch.rest.samples,
                        .left = epoch.samples_left,
                        .in_job_epoch = decimal_times(repeat, epoch.samples, NULL)};
    riffle_source_forecast *source = &self->sources[s];
    source->samples = epoch.samples;
    source->padding_share = epoch.padding_share;
    source->dropped_share = epoch.dropped_share;
    source->epochs_at_start = source_plan_epochs_given(plan, at);
    source->tokens_left_in_epoch = tokens_in(min_u64(out->left_in_epoch, out->left), seq_len);
    source->tokens_left = tokens_in(out->left, seq_len);
    source->padding_share_in_epoch = epoch.rest.padding_share;
    source->masked_share_in_epoch = epoch.rest.masked_share;
    return RIFFLE_OK;
}

/* Fills in what follows from the samples that the source gives, and adds their padding to the
 * run's. */
static void total_source(forecast *self, const change *segment, uint32_t s, const dry_source *dry) {
    const source_plan *plan = &segment->settings->plans[s];
    const cursor *at = &segment->start.cursors[s];
    const source_totals before = source_plan_totals(plan, at);
    const double samples = (double)max_u64(self->view.samples - segment->position, 1);
    const double in_epoch = (double)min_u64(dry->given, dry->left_in_epoch);
    const double later = (double)dry->given - in_epoch;
    const double unread = (double)source_plan_unread(plan, at) / (double)SHARE_WHOLE;
    riffle_source_forecast *source = &self->sources[s];
    source->samples_given = before.samples + dry->given;
    source->tokens_given = before.tokens + dry->given * segment->settings->seq_len;
    source->epochs_given = source->epochs_at_start +
                           unread * in_epoch / (double)max_u64(dry->left_in_epoch, 1) +
                           later / (double)source->samples;
    source->share = (double)dry->given / samples;
    source->first_epoch_ends_at_tokens = dry->epoch_ends_at_tokens;
    source->runs_out_at_tokens = dry->runs_out_at_tokens;
    self->view.padding_share +=
        (in_epoch * source->padding_share_in_epoch + later * source->padding_share) / samples;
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

static riffle_status warn_of_dropping(forecast *self, const stream_source *settings, double share,
                                      riffle_error *err) {
    const bool has_groups = source_has_groups(settings);
    const struct {
        bool applies;
        const char *name;
    } causes[] = {{settings->drops_tail && settings->packing == PACKING_CONCAT, "`tail: drop`"},
                  {settings->drops_tail && settings->packing == PACKING_DOCUMENTS,
                   "`tail: drop` (which loses less with a larger `group_documents`)"},
                  {has_groups && settings->min_length > 1, "`min_length`"},
                  {has_groups && settings->max_length <= COUNT_MAX, "`max_length`"},
                  {settings->overlong != OVERLONG_CUT, "`overlong`"}};
    riffle_error text = {0}; /* only its message is used */
    for (size_t i = 0; i < LENGTH_OF(causes); i++)
        if (causes[i].applies)
            error_append(&text, "%s%s", *text.message ? ", " : "; check ", causes[i].name);
    return string_list_add(&self->warnings, err,
                           "source `%s`: each epoch drops %.1f%% of its tokens%s", settings->name,
                           100 * share, text.message);
}

static riffle_status warn_of_source(forecast *self, const catalog *catalog, uint32_t s,
                                    riffle_error *err) {
    riffle_source_forecast *source = &self->sources[s];
    const stream_source *settings = &catalog->stream_sources[s];
    const amplification reads = amplification_for(catalog, s);
    source->read_amplification = 1 + (reads.factor - 1) * (1 - self->view.cached_share);
    if (source->epochs_given > EPOCHS_WITHOUT_WARNING && source->share > 0)
        TRY(string_list_add(
            &self->warnings, err,
            "source `%s` would repeat: %.4g epochs; lower its weight, or cap it with `epochs`",
            source->name, source->epochs_given));
    if (source->dropped_share > LOSS_WITHOUT_WARNING)
        TRY(warn_of_dropping(self, settings, source->dropped_share, err));
    if (settings->packing == PACKING_CONCAT &&
        source->padding_share_in_epoch > source->padding_share + LOSS_WITHOUT_WARNING)
        TRY(string_list_add(&self->warnings, err,
                            "source `%s`: the rest of its epoch is %.1f%% padding, as each block "
                            "is cut on its own; choose a `seq_len` that divides a block's tokens",
                            source->name, 100 * source->padding_share_in_epoch));
    if (reads.advice[0] && self->view.cached_share < 1)
        TRY(string_list_add(&self->warnings, err, "source `%s`: %s", source->name, reads.advice));
    return RIFFLE_OK;
}

static riffle_status warn_of_budget(forecast *self, uint64_t budget, stream_stop stop,
                                    riffle_error *err) {
    if (self->view.tokens < budget)
        return string_list_add(&self->warnings, err,
                               "the stream %s at %" PRIu64
                               " tokens, short of the budget; raise `epochs`, or add a source",
                               stop == STOP_EXHAUSTED ? "stops with an error" : "ends",
                               self->view.tokens);
    if (budget == 0 || budget > self->resume.tokens)
        return RIFFLE_OK;
    return string_list_add(&self->warnings, err,
                           "the run has had %" PRIu64 " tokens, which is the budget or more; a "
                           "budget counts from the start of the run",
                           self->resume.tokens);
}

static riffle_status follow_segment(forecast *self, sample_cursor *reader, const change *segment,
                                    uint64_t budget, riffle_error *err) {
    const catalog *catalog = reader->catalog;
    riffle_forecast *view = &self->view;
    dry_source *sources;
    dry_result end;
    TRY_ALLOCATE(&self->memory, sources, view->source_count, err);
    for (uint32_t s = 0; s < view->source_count; s++)
        TRY(measure_source(self, reader, segment, s, &sources[s], err));
    TRY(dry_run_follow(&catalog->spec, segment, budget, sources, &end, err));
    view->samples = end.samples;
    view->tokens = end.tokens;
    view->ends_at_tokens = end.ends_at_tokens;
    for (uint32_t s = 0; s < view->source_count; s++) {
        total_source(self, segment, s, &sources[s]);
        TRY(warn_of_source(self, catalog, s, err));
    }
    TRY(warn_of_budget(self, budget, end.stop, err));
    TRY(read_forecast_count(view, catalog, self->config, self->is_collective, &self->warnings,
                            err));
    view->warning_count = self->warnings.count;
    view->warnings = (const char *const *)self->warnings.items;
    return RIFFLE_OK;
}

static riffle_status note_choice(forecast *self, const carry_over_choice *choice, uint64_t seq_len,
                                 riffle_error *err) {
    riffle_carry_over_cost *both;
    TRY_ALLOCATE(&self->memory, both, 2, err);
    const carry_over_costs *costs = &choice->costs;
    const double labels = (1 - costs->masked_share) * (double)costs->mask_tokens;
    const double unlabelled = 1 - labels / (double)max_u64(costs->join_tokens, 1);
    both[0] = (riffle_carry_over_cost){costs->join_context, costs->join_tokens,
                                       unlabelled > 0 ? unlabelled : 0};
    both[1] = (riffle_carry_over_cost){seq_len, costs->mask_tokens, costs->masked_share};
    self->sources[choice->source].join = &both[0];
    self->sources[choice->source].mask = &both[1];
    return RIFFLE_OK;
}

/* Applies the rules of a resume, and keeps what they say. A refusal is no failure here. */
static riffle_status judge_resume(forecast *self, const history *history,
                                  const forecast_request *request, riffle_error *err) {
    const run_state *saved = request->saved;
    resume_result merged = {0};
    riffle_status status = resume_merge(history->catalog, &history->settings, saved, &merged, err);
    if (merged.refusals.count > 0 && status != RIFFLE_ERR_MEMORY)
        status = RIFFLE_OK;
    for (size_t i = 0; i < merged.choices.count && status == RIFFLE_OK; i++)
        status = note_choice(self, &merged.choices.items[i], history->catalog->job.seq_len, err);
    self->notices = merged.notices;
    self->refusals = merged.refusals;
    merged.notices = merged.refusals = (string_list){0};
    resume_result_clear(&merged);
    self->resume = (riffle_resume_forecast){.step = request->step,
                                            .samples = saved->at[AT_NOW].position,
                                            .tokens = saved->tokens,
                                            .seq_len = saved->sources->identity.seq_len,
                                            .notice_count = self->notices.count,
                                            .refusal_count = self->refusals.count,
                                            .notices = (const char *const *)self->notices.items,
                                            .refusals = (const char *const *)self->refusals.items};
    self->view.resume = &self->resume;
    return status;
}

static riffle_status fill(forecast *self, tracer *trace, const forecast_request *request,
                          riffle_error *err) {
    const history *history = trace->history;
    self->config = request->config;
    TRY(describe_job(self, history->catalog, request->replicas, err));
    if (!request->saved)
        return follow_segment(self, &trace->cursor, history->run.first, request->tokens, err);
    TRY(judge_resume(self, history, request, err));
    if (self->refusals.count > 0)
        return RIFFLE_OK;
    entry *resumed;
    TRY(history_propose_resume(history, request->saved, &(notifier){0}, &resumed, err));
    const riffle_status status =
        follow_segment(self, &trace->cursor, &resumed->change, request->tokens, err);
    entry_destroy(resumed);
    return status;
}

riffle_status forecast_make(tracer *trace, const forecast_request *request, riffle_forecast **out,
                            riffle_error *err) {
    forecast *self = calloc(1, sizeof *self);
    const riffle_status status = self ? fill(self, trace, request, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        *out = &self->view;
    else
        riffle_forecast_free((riffle_forecast *)self);
    return status;
}
