/* The public calls that look along a stream without delivering it: riffle_show, riffle_locate,
 * riffle_count_batches, riffle_plan, riffle_plan_resume and riffle_folder_status. They run on the
 * caller's thread, and hand runtime/trace/ the parts of the loader that it needs. */
#include "runtime/abi/public_struct.h"
#include "runtime/catalog/source_range.h"
#include "runtime/loader/loader.h"
#include "runtime/trace/folder_status.h"
#include "runtime/trace/forecast.h"
#include "runtime/trace/length.h"
#include "runtime/trace/locate.h"
#include "runtime/trace/show.h"

#include <inttypes.h>

/* Makes the loader's tracer if need be, and extends the timeline back to `position`. */
static riffle_status prepare_tracer(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(loader_follow_journal(self, err));
    TRY(tracer_prepare(&self->tracer, &self->history, err));
    return loader_extend_timeline(self, position, err);
}

riffle_status riffle_show(riffle_loader *loader, uint64_t sample, riffle_sample **out,
                          riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(out, err));
    *out = NULL;
    riffle_status status = prepare_tracer(loader, sample, err);
    if (status == RIFFLE_OK)
        status = show_sample(&loader->tracer, sample, out, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "cannot show sample %" PRIu64 ": ", sample);
    return loader_tag_rank(loader, status, err);
}

static riffle_status locate(riffle_loader *self, const riffle_query *query, riffle_hits **out,
                            riffle_error *err) {
    riffle_query whole;
    TRY(public_struct_read(STRUCT_QUERY, query, &whole, err));
    if (locate_check_query(&self->catalog, &whole, err) != RIFFLE_OK) {
        if (self->catalog.job.split == SPLIT_VALIDATION)
            error_append(err, " (`split: validation` leaves out sources with no `holdout`)");
        return err->status;
    }
    TRY(prepare_tracer(self, 0, err));
    bool is_held_out;
    TRY(source_range_holds_out(&self->catalog, catalog_find(&self->catalog, whole.source, 0),
                               self->tracer.cursor.bounds, &whole, &is_held_out, err));
    TRY(locate_samples(&self->tracer, &whole, out, err));
    (*out)->held_out = is_held_out;
    return RIFFLE_OK;
}

riffle_status riffle_locate(riffle_loader *loader, const riffle_query *query, riffle_hits **out,
                            riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(query, err));
    TRY(REQUIRE(out, err));
    *out = NULL;
    return loader_tag_rank(loader, locate(loader, query, out, err), err);
}

static riffle_status measure(riffle_loader *self, bool may_read, stream_length *out,
                             riffle_error *err) {
    /* Frameworks ask for the length before they restore. A journal that only a fresh start would
     * refuse must not stop them. */
    if (loader_follow_journal(self, err) != RIFFLE_OK && self->history.refusal.status == RIFFLE_OK)
        return err->status;
    return length_measure(&self->history, stream_cursor_snapshot(self->cursor),
                          loader_call_samples(self), may_read, out, err);
}

riffle_status riffle_count_batches(riffle_loader *loader, int32_t may_read, uint64_t *total,
                                   uint64_t *left, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    stream_length length = {0};
    TRY(loader_tag_rank(loader, measure(loader, may_read != 0, &length, err), err));
    if (total)
        *total = length.total;
    if (left)
        *left = length.left;
    return RIFFLE_OK;
}

/* The settings for one rank on the CPU, with no journal. They share the memory of `config`. */
static riffle_config settings_for_planning(const riffle_config *config) {
    riffle_config alone = *config;
    alone.journal = NULL;
    alone.job.replay = false;
    alone.only_plans = true;
    alone.job.layout = (layout_settings){1, 1, 1};
    alone.coordinates = (riffle_coordinates){0};
    alone.job.device = DEVICE_CPU;
    alone.job.fanout = FANOUT_HOST;
    return alone;
}

/* With no `dir`, the run starts afresh. */
static riffle_status plan(const riffle_config *config, const char *dir, forecast_request request,
                          riffle_forecast **out, riffle_error *err) {
    *out = NULL;
    const riffle_config alone = settings_for_planning(config);
    riffle_loader *loader;
    TRY(riffle_open(&alone, 0, 1, &loader, err));
    run_state saved = {0};
    request.config = config;
    request.saved = dir ? &saved : NULL;
    riffle_status status =
        dir ? loader_read_checkpoint(loader, dir, config->journal, &request.step, &saved, err)
            : RIFFLE_OK;
    if (status == RIFFLE_OK)
        status = prepare_tracer(loader, 0, err);
    if (status == RIFFLE_OK)
        status = forecast_make(&loader->tracer, &request, out, err);
    state_clear(&saved);
    riffle_close(loader);
    return status;
}

riffle_status riffle_plan(const riffle_config *config, uint64_t tokens, uint64_t replicas,
                          riffle_forecast **out, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(out, err));
    return plan(config, NULL, (forecast_request){.tokens = tokens, .replicas = replicas}, out, err);
}

riffle_status riffle_plan_resume(const riffle_config *config, const char *dir, uint64_t step,
                                 uint64_t tokens, uint64_t replicas, riffle_forecast **out,
                                 riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(dir, err));
    TRY(REQUIRE(out, err));
    const forecast_request request = {.tokens = tokens, .replicas = replicas, .step = step};
    return plan(config, dir, request, out, err);
}

riffle_status riffle_folder_status(const char *dir, char **json, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(dir, err));
    TRY(REQUIRE(json, err));
    *json = NULL;
    json_t *report;
    TRY(folder_status_make(dir, &report, err));
    *json = json_dumps(report, JSON_REAL_PRECISION(6));
    json_decref(report);
    return *json ? RIFFLE_OK : FAIL_MEMORY(err);
}
