#include "runtime/engine/reading.h"

#include "io/shared_files.h"
#include "shuffle/keys.h"

#include <stdlib.h>

riffle_status reading_init(reading *self, const catalog *catalog, const seat *seat,
                           const round_shape *shape, riffle_error *err) {
    *self = (reading){.catalog = catalog, .shape = *shape};
    self->plan = (plan){.seed = catalog->job.seed,
                        .batch = shape->batch,
                        .group = {.replicas = (uint32_t)seat->at.replicas,
                                  .first = (uint32_t)seat->at.replica,
                                  .members = 1}};
    TRY(stream_create(&catalog->spec, &self->plan.stream, err));
    return gather_create(&catalog->corpus, catalog->job.shuffle == SHUFFLE_GLOBAL,
                         2 * round_rows_max(shape), &self->reads, err);
}

riffle_status reading_equip(reading *self, const shared_files *shared, riffle_error *err) {
    const corpus *corpus = &self->catalog->corpus;
    if (!(self->with_group = calloc(corpus->sources.count, sizeof(bool))))
        return FAIL_MEMORY(err);
    for (size_t number = 0; number < shared_files_count(shared); number++)
        self->with_group[corpus->files.items[shared_files_file(shared, number)].source] = true;
    TRY(domains_init(&self->domains, self->catalog, &self->plan.group, &self->shape,
                     self->with_group, err));
    TRY(block_cache_create(&self->domains, round_rows_max(&self->shape), &self->blocks, err));
    return exchange_create(&self->plan.group, &self->shape, corpus->width, &self->exchange, err);
}

void reading_clear(reading *self, bool is_broken) {
    if (!is_broken)
        exchange_destroy(self->exchange);
    block_cache_destroy(self->blocks);
    domains_clear(&self->domains);
    gather_destroy(self->reads);
    stream_destroy(self->plan.stream);
    free(self->with_group);
}

/* Routes all the group's samples, and hashes them for the group to compare. */
static riffle_status route_round(reading *self, read_round *round, uint64_t *hash,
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
static riffle_status work_alone(reading *self, read_round *round, uint64_t *hash,
                                riffle_error *err) {
    gather_reset(self->reads);
    TRY(route_round(self, round, hash, err));
    size_t count;
    const want *duties = exchange_duties(self->exchange, &count);
    TRY(block_cache_request(self->blocks, duties, count, self->reads, err));
    gather_sort(self->reads);
    return gather_read_alone(self->reads, err);
}

riffle_status reading_fill(reading *self, collective *collective, read_round *round,
                           riffle_error *err) {
    team *readers = collective->readers.team;
    uint64_t hash = 0;
    riffle_status status = work_alone(self, round, &hash, err);
    if (readers)
        status = collective_read(collective, status, hash, self->reads, err);
    TRY(status);
    block_cache_deliver(self->blocks);
    round->totals = gather_round_totals(self->reads);
    return exchange_deliver(self->exchange, readers, err);
}
