#include "runtime/engine/engine.h"

#include "base/clock.h"
#include "runtime/engine/cache_load.h"
#include "runtime/engine/cache_setup.h"
#include "runtime/engine/file_checks.h"
#include "runtime/engine/round_reader.h"
#include "shuffle/keys.h"

#include <stdlib.h>

/* A full round spends about this long at most on filling the cache, and reads its other samples
 * one by one. So a job that starts on busy storage slows down little, and cannot time out. */
#define FILL_TIME_MAX SECOND
enum { FILL_TIMES_IN_A_TIMEOUT = 8 };

struct engine {
    round_shape shape;
    bool reads, fans_out_by_nccl;
    bool has_cursor; /* it reads, or is on a stage that does not load and must count groups */
    sample_cursor sample_cursor;
    round_reader round_reader;
    collective collective; /* zeroed under the direct engine */
    cache_setup caching;
    uint64_t fill_time; /* of a full round; 0 until the first batch is read */
    bool has_told_of_cache;
    output *output;
    atomic_bool is_closing_files;
};

static corpus_reader *token_reader(const engine *self) {
    return self->reads ? gather_reader(self->round_reader.reads) : NULL;
}

static riffle_status create(const engine_spec *spec, engine **out, riffle_error *err) {
    const job_settings *job = &spec->catalog->job;
    const rank_place *rank_place = spec->rank_place;
    engine *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->output = spec->output;
    self->shape = engine_shape_for(
        spec->catalog,
        spec->is_collective ? min_u64((uint64_t)rank_place->at.replicas, job->group_size) : 1);
    self->reads = rank_place->loads && (rank_place->sibling == 0 || !spec->is_collective);
    self->fans_out_by_nccl = job->fanout == FANOUT_NCCL && rank_place_siblings(rank_place) > 1;
    if (self->fans_out_by_nccl && !spec->is_collective)
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "`fanout: nccl` needs riffle_open_mpi and `engine: collective`, to tell all ranks "
            "of a fault; use those, or `fanout: host`");
    self->has_cursor = self->reads || (!rank_place->loads && spec->catalog->has_groups);
    if (self->has_cursor)
        TRY(sample_cursor_init(&self->sample_cursor, spec->catalog, job->seq_len, err));
    self->sample_cursor.readers = &self->collective.readers;
    return self->reads ? round_reader_init(&self->round_reader, spec->catalog, spec->run,
                                           rank_place, &self->shape, err)
                       : RIFFLE_OK;
}

/* A timeout counts only while the trainer waits, and read_ahead.c measures that. The read-ahead
 * thread may wait for any time, as when another rank's trainer is busy. */
static void remove_timeout(lockstep *of_thread) {
    if (of_thread->communicator)
        of_thread->communicator->timeout = COMM_NO_TIMEOUT;
}

static riffle_status open_cache(engine *self, const engine_spec *spec, communicator *comm,
                                riffle_error *err) {
    const job_settings *job = &spec->catalog->job;
    const uint64_t replicas = (uint64_t)spec->rank_place->at.replicas;
    const char *place =
        self->reads && !spec->config->only_plans
            ? cache_place(spec->config, exchange_group_count(job, replicas, spec->is_collective))
            : NULL;
    TRY(cache_setup_open(&self->caching, spec->config, spec->catalog, place,
                         exchange_group_members(job, replicas, spec->is_collective), comm, err));
    if (self->caching.cache)
        corpus_reader_use_cache(bounds_reader(self->sample_cursor.bounds), self->caching.cache);
    if (self->caching.cache && self->caching.holds_tokens)
        corpus_reader_use_cache(token_reader(self), self->caching.cache);
    return RIFFLE_OK;
}

static bool owns_token(const void *context, const token_file *file, uint64_t token) {
    const round_reader *reader = context;
    const replica_group *group = &reader->plan.group;
    return cache_block_at(reader->catalog, group->members, file, token).owner == group->me;
}

static riffle_status connect_and_allocate(engine *self, const engine_spec *spec, communicator *comm,
                                          riffle_error *err) {
    collective *collective = &self->collective;
    TRY(open_cache(self, spec, comm, err));
    const bool is_cached = self->caching.holds_tokens;
    if (spec->is_collective)
        TRY(collective_open(collective, spec->catalog, spec->rank_place, &spec->config->mpi_hints,
                            comm, self->round_reader.reads, is_cached,
                            &self->round_reader.plan.group, err));
    TRY(comm_agree(comm,
                   self->reads ? round_reader_init_buffers(&self->round_reader, collective->shared,
                                                           is_cached, err)
                               : RIFFLE_OK,
                   err));
    const output_spec sizes = {
        .config = spec->config,
        .catalog = spec->catalog,
        .place = spec->rank_place,
        .round_batches = self->shape.calls,
        .rounds = self->shape.depth,
        .nccl_siblings = self->fans_out_by_nccl ? collective->siblings.communicator : NULL};
    TRY(comm_agree(comm, output_open(self->output, &sizes, err), err));
    if (self->caching.cache && self->round_reader.plan.group.members > 1)
        cache_set_ownership(self->caching.cache, owns_token, &self->round_reader);
    self->round_reader.may_borrow = self->caching.cache && is_cached &&
                                    self->output->ops->follows_places &&
                                    !collective->siblings.communicator;
    if (self->has_cursor)
        file_checks_begin(&self->sample_cursor, token_reader(self));
    if (engine_allows_thread(self)) {
        remove_timeout(&collective->readers);
        remove_timeout(&collective->siblings);
    }
    return RIFFLE_OK;
}

riffle_status engine_open(const engine_spec *spec, communicator *comm, engine **out,
                          riffle_error *err) {
    engine *self;
    riffle_status status = comm_agree(comm, create(spec, &self, err), err);
    if (status == RIFFLE_OK)
        status = connect_and_allocate(self, spec, comm, err);
    if (status == RIFFLE_OK || engine_has_stalled(self)) {
        *out = self;
        return status;
    }
    /* After a timeout, another rank may be stuck in MPI-IO, and would never join in closing. */
    if (self && (comm->broken || status == RIFFLE_ERR_TIMEOUT))
        engine_abandon(self);
    engine_destroy(self);
    return status;
}

bool engine_has_stalled(const engine *self) {
    return self && self->collective.has_stalled;
}

void engine_destroy(engine *self) {
    if (!self)
        return;
    const bool is_broken = lockstep_is_broken(&self->collective.readers);
    collective_clear(&self->collective);
    round_reader_clear(&self->round_reader, is_broken);
    sample_cursor_clear(&self->sample_cursor);
    cache_destroy(self->caching.cache);
    free(self);
}

static riffle_status count_groups(engine *self, const read_round *round, riffle_error *err) {
    riffle_status status = stream_advance(self->sample_cursor.stream, round->end, err);
    if (status == RIFFLE_OK)
        status = file_checks_after_round(&self->sample_cursor, NULL,
                                         (uint64_t)round->calls * self->shape.batch, err);
    if (!self->collective.readers.communicator)
        return status;
    return collective_agree(&self->collective, status, key_derive(round->position, round->end),
                            err);
}

/* The first batch does not wait for the cache. */
static void allow_filling(engine *self, const read_round *round) {
    cache_allow_filling(self->caching.cache,
                        share_start(self->fill_time, max_u64(round->calls, 1), self->shape.calls));
    if (round->calls > 0)
        self->fill_time =
            min_u64(FILL_TIME_MAX,
                    settings_timeout(&self->round_reader.catalog->job) / FILL_TIMES_IN_A_TIMEOUT);
}

static riffle_status advance_cursor(engine *self, read_round *round, riffle_error *err) {
    if (self->caching.cache)
        allow_filling(self, round);
    const uint64_t retries = corpus_reader_retries(bounds_reader(self->sample_cursor.bounds));
    self->sample_cursor.round = round;
    round->totals = (read_totals){0};
    const uint64_t start = clock_now(), waited = lockstep_waited(&self->collective.readers);
    TRY(self->reads ? round_reader_fill(&self->round_reader, &self->sample_cursor,
                                        &self->collective, round, err)
                    : count_groups(self, round, err));
    round->own_time = clock_now() - start - (lockstep_waited(&self->collective.readers) - waited);
    round->reached = stream_position(self->sample_cursor.stream);
    round->totals.retries +=
        corpus_reader_retries(bounds_reader(self->sample_cursor.bounds)) - retries;
    return RIFFLE_OK;
}

static riffle_status stage(engine *self, read_round *round, riffle_error *err) {
    if (round->calls == 0)
        return RIFFLE_OK;
    const compact_rows rows = round_all_rows(round, &self->shape);
    return self->output->ops->stage(self->output, round->number, &rows, round->staged, err);
}

/* Under `fanout: nccl`, the first sibling stages before the broadcast, so that the others learn of
 * a failure before they wait for its GPU. Otherwise each rank stages after the broadcast, and none
 * waits for another's GPU. */
static riffle_status fill(engine *self, read_round *round, riffle_error *err) {
    const bool by_nccl = self->fans_out_by_nccl;
    round->group_counts.count = 0;
    riffle_status status = self->has_cursor ? advance_cursor(self, round, err) : RIFFLE_OK;
    if (by_nccl && self->reads && status == RIFFLE_OK)
        status = stage(self, round, err);
    if (self->collective.siblings.communicator)
        status = collective_broadcast_round(&self->collective, status, round, &self->shape,
                                            !by_nccl, err);
    TRY(status);
    return by_nccl ? RIFFLE_OK : stage(self, round, err);
}

static void begin_work(engine *self) {
    if (self->collective.readers.communicator)
        comm_begin_work(self->collective.readers.communicator);
}

riffle_status engine_fill(engine *self, read_round *round, riffle_error *err) {
    /* A fast-forward is many rounds of no calls, which together are one piece of work. */
    if (round->calls > 0)
        begin_work(self);
    const riffle_status status = fill(self, round, err);
    if (status != RIFFLE_OK)
        engine_send_fault(self, err);
    return status;
}

riffle_status engine_check_files(engine *self, riffle_error *err) {
    return self->has_cursor ? file_checks_finish(&self->sample_cursor, token_reader(self), err)
                            : RIFFLE_OK;
}

riffle_status engine_end(engine *self, riffle_error *err) {
    self->is_closing_files = true;
    TRY(collective_end(&self->collective, err));
    if (self->reads)
        corpus_reader_close_files(gather_reader(self->round_reader.reads));
    return RIFFLE_OK;
}

void engine_set_state(engine *self, const stream_state *state) {
    begin_work(self);
    if (self->has_cursor)
        stream_set_state(self->sample_cursor.stream, state);
}

const round_shape *engine_shape(const engine *self) {
    return &self->shape;
}

bool engine_allows_thread(const engine *self) {
    return !self->collective.lacks_threads;
}

const char *engine_reads_source_by(const engine *self, uint32_t source) {
    if (!self->reads)
        return "other ranks";
    const round_reader *own = &self->round_reader;
    return own->with_group[source] && !corpus_reader_has_left_mpi_io(gather_reader(own->reads))
               ? "collective"
               : "independent";
}

uint64_t engine_cached_bytes(const engine *self) {
    return self->caching.cache ? cache_held_bytes(self->caching.cache) : 0;
}

void engine_warn_of_cache(engine *self, const notifier *notices) {
    const char *fault = self->caching.cache && !self->has_told_of_cache
                            ? cache_store_fault(cache_store_of(self->caching.cache))
                            : NULL;
    if (fault)
        notify(notices, "on %s, %s", process_host().text, fault);
    self->has_told_of_cache |= fault != NULL;
}

riffle_status engine_check_fault(engine *self, riffle_error *err) {
    riffle_status status = lockstep_check_fault(&self->collective.readers, err);
    if (status == RIFFLE_OK)
        status = lockstep_check_fault(&self->collective.siblings, err);
    if (status != RIFFLE_OK)
        engine_send_fault(self, err);
    return status;
}

void engine_send_fault(engine *self, const riffle_error *fault) {
    lockstep_send_fault(&self->collective.siblings, fault);
    lockstep_send_fault(&self->collective.readers, fault);
}

static const char *current_path(const engine *self) {
    const char *path =
        self->reads ? corpus_reader_current_path(gather_reader(self->round_reader.reads)) : NULL;
    if (!path && self->has_cursor)
        path = corpus_reader_current_path(bounds_reader(self->sample_cursor.bounds));
    return path || !self->has_cursor ? path : label_search_current_path(self->sample_cursor.labels);
}

uint64_t engine_progress(const engine *self) {
    return self->sample_cursor.bounds_fetched + lockstep_calls_finished(&self->collective.readers) +
           lockstep_calls_finished(&self->collective.siblings);
}

bool engine_waits_for_ranks(const engine *self) {
    return lockstep_is_waiting(&self->collective.readers) ||
           lockstep_is_waiting(&self->collective.siblings);
}

riffle_status engine_name_absent(engine *self, double seconds, riffle_error *err) {
    const collective *group = &self->collective;
    const bool waits_for_siblings =
        lockstep_is_waiting(&group->siblings) || !group->readers.communicator;
    return comm_name_absent((waits_for_siblings ? &group->siblings : &group->readers)->communicator,
                            seconds, err);
}

bool engine_reads(const engine *self) {
    return self->reads;
}

uint64_t engine_receive_heartbeats(engine *self) {
    const collective *group = &self->collective;
    communicator *any =
        group->readers.communicator ? group->readers.communicator : group->siblings.communicator;
    return any ? comm_receive_heartbeats(any) : 0;
}

riffle_status engine_explain_stall(const engine *self, double seconds, riffle_error *err) {
    const char *path = current_path(self);
    const host_name host = process_host();
    if (path)
        return FAIL(
            err, RIFFLE_ERR_TIMEOUT,
            "%s: timeout: a read%s has not ended after %g s on %s; check the file system, or "
            "raise `timeout`",
            path, self->collective.is_reading_together ? " (or another rank's part of it)" : "",
            seconds, host.text);
    if (self->output->waits_for_gpu)
        return FAIL(
            err, RIFFLE_ERR_TIMEOUT,
            "timeout: the GPU has not reached earlier batches after %g s on %s; a kernel before "
            "them hangs. If it is only slow, raise `timeout`",
            seconds, host.text);
    if (self->round_reader.row_builder.is_in_transform)
        return FAIL(
            err, RIFFLE_ERR_TIMEOUT,
            "timeout: the transform has not finished the next batches after %g s on %s; see if "
            "it hangs. If it is only slow, raise `timeout`",
            seconds, host.text);
    if (self->is_closing_files)
        return FAIL(
            err, RIFFLE_ERR_TIMEOUT,
            "timeout: closing the token files has not ended after %g s on %s; check the file "
            "system, or raise `timeout`",
            seconds, host.text);
    return FAIL(
        err, RIFFLE_ERR_TIMEOUT,
        "timeout: %s has made no progress for %g s on %s; see that the read-ahead thread gets a "
        "CPU, or raise `timeout`",
        self->sample_cursor.catalog && self->sample_cursor.catalog->has_groups
            ? "counting and packing documents"
            : "building batches",
        seconds, host.text);
}

help_result engine_help(const engine *self) {
    return self->reads ? corpus_reader_help(gather_reader(self->round_reader.reads))
                       : HELP_NOT_WANTED;
}

void engine_abandon(engine *self) {
    lockstep_abandon(&self->collective.readers);
    lockstep_abandon(&self->collective.siblings);
}
