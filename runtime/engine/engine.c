#include "runtime/engine/engine.h"

#include "io/shared_files.h"
#include "runtime/engine/block_cache.h"
#include "runtime/engine/collective.h"
#include "runtime/engine/exchange.h"
#include "shuffle/keys.h"

#include <stdlib.h>

/* Large enough to spread a round's fixed costs, small enough to stay in the CPU's cache. */
#define ROUND_BYTES_MAX (2 * MIB)
enum {
    ROUND_ROWS_MAX = 4096,
    DEPTH_MIN = 2,
    DEPTH_USUAL = 4,
    DEPTH_MAX = 8192,
    ROW_ALIGNMENT = 64
};

struct engine {
    const catalog *catalog;
    round_shape shape;
    plan plan;
    domains domains;
    gather *reads;
    block_cache *blocks;
    exchange *exchange;
    collective collective; /* zeroed under the direct engine */
    bool *with_group;      /* by source */
};

static round_shape shape_rounds(const job_settings *job, unsigned width) {
    const uint64_t row_bytes = ceil_div((job->seq_len + 1) * width, ROW_ALIGNMENT) * ROW_ALIGNMENT;
    const uint64_t bytes = min_u64(job->read_ahead / DEPTH_USUAL, ROUND_BYTES_MAX);
    const uint64_t calls = max_u64(min_u64(bytes / row_bytes, ROUND_ROWS_MAX) / job->batch, 1);
    const uint64_t depth =
        job->read_ahead / max_u64(calls * job->batch * row_bytes, bytes + !bytes);
    return (round_shape){.batch = (uint32_t)job->batch,
                         .calls = (uint32_t)calls,
                         .depth = (uint32_t)clamp_u64(depth, DEPTH_MIN, DEPTH_MAX),
                         .row_bytes = row_bytes};
}

static riffle_status create(const catalog *catalog, const team *world, engine **out,
                            riffle_error *err) {
    engine *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->catalog = catalog;
    self->shape = shape_rounds(&catalog->job, catalog->corpus.width);
    self->plan = (plan){.seed = catalog->job.seed,
                        .batch = self->shape.batch,
                        .group = {.replicas = (uint32_t)world->job_size,
                                  .first = (uint32_t)world->job_rank,
                                  .members = 1}};
    TRY(stream_create(&catalog->spec, &self->plan.stream, err));
    return gather_create(&catalog->corpus, catalog->job.shuffle == SHUFFLE_GLOBAL,
                         2 * round_rows_max(&self->shape), &self->reads, err);
}

/* The parts that depend on the group. */
static riffle_status equip(engine *self, riffle_error *err) {
    const corpus *corpus = &self->catalog->corpus;
    const shared_files *shared = self->collective.shared;
    if (!(self->with_group = calloc(corpus->sources.count, sizeof(bool))))
        return FAIL_MEMORY(err);
    for (size_t number = 0; number < shared_files_count(shared); number++)
        self->with_group[corpus->files.items[shared_files_file(shared, number)].source] = true;
    TRY(domains_init(&self->domains, self->catalog, &self->plan.group, &self->shape,
                     self->with_group, err));
    TRY(block_cache_create(&self->domains, round_rows_max(&self->shape), &self->blocks, err));
    return exchange_create(&self->plan.group, &self->shape, corpus->width, &self->exchange, err);
}

riffle_status engine_open(const catalog *catalog, const string_list *hints, team *world,
                          bool is_collective, engine **out, riffle_error *err) {
    engine *self;
    riffle_status status = team_agree(world, create(catalog, world, &self, err), err);
    if (status == RIFFLE_OK && is_collective)
        status = collective_open(&self->collective, catalog, hints, world, self->reads,
                                 &self->plan.group, err);
    if (status == RIFFLE_OK)
        status = team_agree(world, equip(self, err), err);
    if (status != RIFFLE_OK) {
        if (world->broken && self)
            engine_abandon(self);
        engine_destroy(self);
        return status;
    }
    /* A timeout counts only while the trainer waits, so the thread itself has none. */
    if (self->collective.has_thread)
        self->collective.team->timeout = TEAM_NO_TIMEOUT;
    *out = self;
    return RIFFLE_OK;
}

void engine_destroy(engine *self) {
    if (!self)
        return;
    /* MPI may still write to the buffers of a broken team. */
    if (!self->collective.team || !self->collective.team->broken)
        exchange_destroy(self->exchange);
    collective_clear(&self->collective);
    block_cache_destroy(self->blocks);
    domains_clear(&self->domains);
    gather_destroy(self->reads);
    stream_destroy(self->plan.stream);
    free(self->with_group);
    free(self);
}

/* Routes all the group's samples, and hashes them for the group to compare. */
static riffle_status route_round(engine *self, read_round *round, uint64_t *hash,
                                 riffle_error *err) {
    *hash = key_derive(round->position, round->calls);
    exchange_reset(self->exchange);
    plan_begin(&self->plan, round);
    for (planned_row row; plan_next(&self->plan, &row);) {
        *hash = avalanche(*hash + row.sample.tokens.first) + row.sample.source;
        want wants[WANTS_PER_SAMPLE_MAX];
        const size_t count = domains_cut(&self->domains, &row.sample, wants);
        char *place = round->tokens + row.row * self->shape.row_bytes;
        for (size_t i = 0; i < count; i++) {
            wants[i].compact = place;
            place += wants[i].tokens.count * self->catalog->corpus.width;
            TRY(exchange_route(self->exchange, wants[i], row.member, err));
        }
    }
    return RIFFLE_OK;
}

/* All of a round that needs no other rank. */
static riffle_status work_alone(engine *self, read_round *round, uint64_t *hash,
                                riffle_error *err) {
    gather_reset(self->reads);
    TRY(route_round(self, round, hash, err));
    size_t count;
    const want *duties = exchange_duties(self->exchange, &count);
    TRY(block_cache_request(self->blocks, duties, count, self->reads, err));
    gather_sort(self->reads);
    return gather_read_alone(self->reads, err);
}

riffle_status engine_fill(engine *self, read_round *round, riffle_error *err) {
    uint64_t hash = 0;
    riffle_status status = work_alone(self, round, &hash, err);
    if (self->collective.team)
        status = collective_read(&self->collective, status, hash, self->reads, err);
    TRY(status);
    block_cache_deliver(self->blocks);
    round->totals = gather_round_totals(self->reads);
    return exchange_deliver(self->exchange, self->collective.team, err);
}

riffle_status engine_end(engine *self, riffle_error *err) {
    if (self->collective.team)
        TRY(collective_end(&self->collective, err));
    gather_close_files(self->reads);
    return RIFFLE_OK;
}

void engine_set_state(engine *self, const stream_state *state) {
    stream_set_origin(self->plan.stream, state);
}

const round_shape *engine_shape(const engine *self) {
    return &self->shape;
}

bool engine_allows_thread(const engine *self) {
    return !self->collective.team || self->collective.has_thread;
}

bool engine_reads_with_group(const engine *self, uint32_t source) {
    return self->with_group[source];
}

riffle_status engine_check_alarm(engine *self, riffle_error *err) {
    return self->collective.team ? team_check_alarm(self->collective.team, err) : RIFFLE_OK;
}

void engine_raise_alarm(engine *self, const riffle_error *fault) {
    if (self->collective.team)
        team_raise_alarm(self->collective.team, fault);
}

const char *engine_current_path(const engine *self) {
    return gather_current_path(self->reads);
}

void engine_abandon(engine *self) {
    if (self->collective.team)
        self->collective.team->broken = true;
}
