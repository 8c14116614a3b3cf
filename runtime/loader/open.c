/* Opening and closing a loader: makes its parts in order, and frees them. Opening is collective,
 * and after each step that can fail the ranks agree, so that an error on one is an error on all. */
#include "base/clock.h"
#include "riffle_mpi.h"
#include "runtime/catalog/overlap.h"
#include "runtime/history/history_open.h"
#include "runtime/loader/loader.h"
#include "runtime/loader/open_loaders.h"
#include "runtime/mpi/at_exit.h"
#include "runtime/mpi/launch.h"
#include "runtime/mpi/library.h"
#include "runtime/mpi/same_everywhere.h"
#include "runtime/settings/config_check.h"
#include "runtime/settings/config_json.h"
#include "runtime/settings/evaluation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* For a rank that has no settings to take its timeout from. */
#define FALLBACK_TIMEOUT (600 * SECOND)

static void destroy(riffle_loader *self) {
    status_writer_destroy(self->news.writer);
    free(self->news.snapshot);
    read_ahead_destroy(self->read_ahead);
    output_close(&self->output, &(riffle_error){0});
    engine_destroy(self->engine);
    stream_cursor_destroy(self->cursor);
    tracer_clear(&self->tracer);
    history_clear(&self->history);
    catalog_clear(&self->catalog);
    if (self->stream_comm != self->job_comm)
        comm_destroy(self->stream_comm);
    comm_destroy(self->job_comm);
    free(self->reported_exhausted);
    free(self->scratch);
    control_file_clear(&self->control);
    json_decref(self->settings);
    free(self);
}

/* If the settings ask for an evaluation, *config comes back as `evaluation`, which this fills. */
static riffle_status check_request(const riffle_config **config, riffle_config *evaluation,
                                   riffle_loader **loader, riffle_error *err) {
    if (!*config)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it has no settings: `config` is NULL");
    if (!loader)
        return FAIL(err, RIFFLE_ERR_USAGE, "there is no place for the loader: `loader` is NULL");
    if (settings_evaluate(&(*config)->job)) {
        TRY(evaluation_settings(*config, evaluation, err));
        *config = evaluation;
    }
    return config_check(*config, err);
}

/* Makes the parts that involve no other rank. */
static riffle_status create_local_parts(riffle_loader *self, const riffle_config *config,
                                        riffle_error *err) {
    const catalog *catalog = &self->catalog;
    const uint32_t sources = catalog->spec.source_count;
    self->run = self->history.start_id;
    self->generation = 1;
    self->reported_exhausted = calloc(sources, sizeof(bool));
    self->scratch = calloc(1, loader_snapshot_bytes(self));
    if (!self->reported_exhausted || !self->scratch ||
        (config->control && !(self->control.path = strdup(config->control))))
        return FAIL_MEMORY(err);
    TRY(stream_cursor_create(&catalog->spec, catalog->job.seq_len,
                             (group_counter){loader_count_group, self}, &self->cursor, err));
    self->stream = stream_cursor_stream(self->cursor);
    stream_cursor_go_to_segment(self->cursor, &self->history.run, 0, true);
    const read_ahead_spec spec = {self->engine,
                                  &self->history.run,
                                  loader_call_samples(self),
                                  settings_timeout(&catalog->job),
                                  config->is_interrupted,
                                  config->interrupt_context};
    TRY(read_ahead_create(&spec, &self->read_ahead, err));
    TRY(loader_restart_read_ahead(self, err));
    TRY(news_start(self, err));
    TRY(loader_start_saver(self, false, err));
    if (self->is_collective)
        return RIFFLE_OK;
    return comm_alone(self->job_comm->job_rank, self->job_comm->job_size, &self->stream_comm, err);
}

static riffle_status find_rank_place(riffle_loader *self, const riffle_config *config,
                                     riffle_error *err) {
    communicator *job_comm = self->stream_comm;
    json_t *settings = config_describe(config);
    if (job_comm->size < job_comm->job_size)
        self->settings = json_incref(settings);
    TRY(same_everywhere(job_comm, settings, SAME_SETTINGS_ADVICE, err));
    TRY(comm_agree(
        job_comm,
        rank_place_find(&self->rank_place, config, job_comm->job_rank, job_comm->job_size, err),
        err));
    if (config->coordinates.size == 0)
        return RIFFLE_OK;
    return rank_place_check_together(&self->rank_place, job_comm, self->is_collective, err);
}

/* Gives the job a random id, by which it knows its own checkpoint folder. A rank that was opened on
 * its own cannot learn rank 0's, and keeps 0. */
static riffle_status name_job(riffle_loader *self, riffle_error *err) {
    communicator *job_comm = self->stream_comm;
    riffle_status status = RIFFLE_OK;
    if (job_comm->size > 1 ? job_comm->rank == 0 : self->rank_place.number == 0) {
        if (getentropy(&self->job_id, sizeof self->job_id) != 0)
            status = FAIL_ERRNO(err, "cannot get random bytes");
        self->job_id |= 1;
    }
    TRY(comm_agree(job_comm, status, err));
    return comm_broadcast(job_comm, &self->job_id, sizeof self->job_id, 0, err);
}

static riffle_status check_overlaps(riffle_loader *self, const riffle_config *config,
                                    riffle_error *err) {
    TRY(overlap_check_holdouts(&self->catalog, err));
    return config->only_plans ? RIFFLE_OK : open_loaders_add(&self->catalog, err);
}

static void warn_of_descriptors(const riffle_loader *self, const riffle_config *config) {
    const uint64_t replicas = (uint64_t)self->rank_place.at.replicas;
    const uint64_t members = exchange_group_members(&config->job, replicas, self->is_collective);
    riffle_error text = {0};
    if (self->job_notices.handler && !config->only_plans &&
        catalog_lacks_descriptors(&self->catalog, members, &text))
        notify(&self->job_notices, "%s", text.message);
}

static riffle_status start_engine(riffle_loader *self, const riffle_config *config,
                                  riffle_error *err) {
    const engine_spec spec = {
        config,        &self->catalog,     &self->history.run, &self->rank_place,
        &self->output, self->is_collective};
    return engine_open(&spec, self->stream_comm, &self->engine, err);
}

static riffle_status build(riffle_loader *self, const riffle_config *config, riffle_error *err) {
    communicator *job_comm = self->stream_comm;
    const bool has_mpi = comm_has_mpi(job_comm);
    self->is_collective = has_mpi && config->job.engine != ENGINE_DIRECT;
    self->own_notices = config->notices;
    self->job_notices = job_comm->job_rank == 0 ? config->notices : (notifier){0};
    at_exit_let_threads_finish(has_mpi);
    TRY(comm_learn_members(job_comm, err));
    TRY(find_rank_place(self, config, err));
    TRY(name_job(self, err));
    TRY(history_open(&self->history, &self->catalog, config, job_comm,
                     self->rank_place.number == 0 ? self->job_id : 0, err));
    TRY(comm_agree(job_comm, check_overlaps(self, config, err), err));
    catalog_warn(&self->catalog, &self->job_notices);
    corpus_warn_of_reads(&self->catalog.corpus, &self->told, &self->own_notices);
    warn_of_descriptors(self, config);
    TRY(start_engine(self, config, err));
    if (comm_agree(job_comm, create_local_parts(self, config, err), err) != RIFFLE_OK) {
        if (job_comm->broken)
            engine_abandon(self->engine);
        return err->status;
    }
    if (stream_position(self->stream) > 0)
        notify(&self->job_notices, "%s begins at sample %" PRIu64 ", and so does the replay",
               config->journal, stream_position(self->stream));
    if (!has_mpi && config->job.engine == ENGINE_COLLECTIVE && job_comm->job_size > 1)
        notify(&self->job_notices, "`engine: collective` needs riffle_open_mpi; the direct engine "
                                   "gives the same stream, and is used instead");
    if (!engine_allows_thread(self->engine))
        notify(&self->job_notices,
               "MPI was not started with MPI_THREAD_MULTIPLE on every rank, so nothing is read "
               "ahead, and riffle_next waits for storage; ask MPI_Init_thread for that level, or "
               "set `engine: direct`");
    return RIFFLE_OK;
}

/* Takes over `job_comm`. */
static riffle_status open_on(communicator *job_comm, const riffle_config *config,
                             riffle_loader **loader, riffle_error *err) {
    riffle_loader *self = calloc(1, sizeof *self);
    riffle_config evaluation = {0};
    riffle_status status = comm_agree(
        job_comm, self ? check_request(&config, &evaluation, loader, err) : FAIL_MEMORY(err), err);
    if (!self) {
        comm_destroy(job_comm);
        return status;
    }
    self->job_comm = self->stream_comm = job_comm;
    assert(status != RIFFLE_OK || (config && loader));
    if (status == RIFFLE_OK)
        status = build(self, config, err);
    free(evaluation.sources.items);
    if (status == RIFFLE_OK) {
        *loader = self;
        return RIFFLE_OK;
    }
    loader_tag_rank(self, status, err);
    open_loaders_remove(&self->catalog);
    if (engine_has_stalled(self->engine))
        return status; /* NOLINT(clang-analyzer-unix.Malloc): the stalled thread keeps it */
    saver_destroy(self->saver);
    journal_writer_destroy(self->history.journal_writer);
    destroy(self);
    return status;
}

riffle_status riffle_open(const riffle_config *config, int rank, int size, riffle_loader **loader,
                          riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    if (loader)
        *loader = NULL;
    if (rank < 0 || rank >= size || size > LAYOUT_RANKS_MAX)
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "riffle_open: there is no rank %d of %d; ranks count from 0, and are at most %d", rank,
            size, LAYOUT_RANKS_MAX);
    communicator *alone;
    TRY(comm_alone(rank, size, &alone, err));
    return open_on(alone, config, loader, err);
}

static uint64_t timeout_of(const riffle_config *config) {
    const uint64_t timeout = config ? settings_timeout(&config->job) : 0;
    return timeout ? timeout : FALLBACK_TIMEOUT;
}

riffle_status riffle_open_with(const riffle_config *config, const riffle_collectives *ranks,
                               riffle_loader **loader, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    if (loader)
        *loader = NULL;
    communicator *job_comm;
    TRY(loader_make_comm(ranks, timeout_of(config), &job_comm, err));
    return open_on(job_comm, config, loader, err);
}

riffle_status riffle_open_mpi(const riffle_config *config, MPI_Comm comm, riffle_loader **loader,
                              riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    if (loader)
        *loader = NULL;
    TRY(mpi_library_require(err));
    if (!mpi_library_is_running())
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_open_mpi: MPI is not running; call MPI_Init_thread first, or use "
                    "riffle_open");
    if (comm == MPI_COMM_NULL)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_open_mpi: `comm` is MPI_COMM_NULL");
    TRY(launch_check(err));
    communicator *job_comm;
    TRY(comm_of_mpi(comm, timeout_of(config), &job_comm, err));
    return open_on(job_comm, config, loader, err);
}

static riffle_status end_streaming(riffle_loader *self, riffle_error *err) {
    if (self->is_collective && !mpi_library_is_running())
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_close: call it before MPI_Finalize");
    if (self->stream_comm->broken)
        engine_abandon(self->engine);
    TRY(read_ahead_end(self->read_ahead, err));
    return output_close(&self->output, err);
}

riffle_status riffle_close_checked(riffle_loader *self, int32_t *is_stuck, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    is_stuck = is_stuck ? is_stuck : &(int32_t){0};
    *is_stuck = false;
    if (!self)
        return RIFFLE_OK;
    open_loaders_remove(&self->catalog);
    riffle_status status = riffle_save_wait(self, err);
    if (status != RIFFLE_OK && status != RIFFLE_ERR_TIMEOUT)
        riffle_save_wait(self, &(riffle_error){0}); /* the first stopped short of the journal */
    const bool saver_ended =
        saver_destroy(self->saver) && journal_writer_destroy(self->history.journal_writer);
    riffle_error ending;
    const bool streaming_ended = end_streaming(self, &ending) == RIFFLE_OK;
    if (!streaming_ended || read_ahead_report_changes(self->read_ahead, &ending) != RIFFLE_OK) {
        if (status != RIFFLE_OK)
            error_append(&ending, "; also, %s", err->message);
        *err = ending;
        status = loader_tag_rank(self, ending.status, err);
    }
    news_note_close(self, status, err);
    /* A thread or a GPU that is stuck may yet wake, and use any part of the loader. */
    *is_stuck = !saver_ended || !streaming_ended;
    if (!*is_stuck)
        destroy(self);
    return status;
}

riffle_status riffle_close(riffle_loader *loader) {
    if (!loader)
        return RIFFLE_OK;
    const notifier notices = loader->own_notices;
    riffle_error err;
    const riffle_status status = riffle_close_checked(loader, NULL, &err);
    if (status != RIFFLE_OK)
        notify(&notices, "while closing: %s", err.message);
    return status;
}
