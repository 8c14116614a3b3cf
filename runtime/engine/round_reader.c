#include "runtime/engine/round_reader.h"

#include "io/hdf5/mpi_io.h"
#include "runtime/engine/file_checks.h"
#include "runtime/engine/source_prefetch.h"
#include "shuffle/keys.h"

#include <stdlib.h>

riffle_status round_reader_init(round_reader *self, const catalog *catalog, const timeline *run,
                                const rank_place *rank_place, const round_shape *shape,
                                riffle_error *err) {
    *self = (round_reader){.catalog = catalog, .shape = *shape};
    self->plan = (plan){.run = run,
                        .seed = catalog->job.seed,
                        .batch = shape->batch,
                        .group = {.replicas = (uint32_t)rank_place->at.replicas,
                                  .first = (uint32_t)rank_place->at.replica,
                                  .members = 1}};
    TRY(row_builder_init(&self->row_builder, catalog, shape, err));
    return gather_create(&catalog->corpus, catalog->job.shuffle == SHUFFLE_GLOBAL,
                         2 * round_rows_max(shape), &self->reads, err);
}

riffle_status round_reader_init_buffers(round_reader *self, const mpi_io_files *shared,
                                        bool is_cached, riffle_error *err) {
    const corpus *corpus = &self->catalog->corpus;
    if (!(self->with_group = calloc(corpus->sources.count, sizeof(bool))))
        return FAIL_MEMORY(err);
    for (size_t number = 0; number < mpi_io_count(shared); number++)
        self->with_group[corpus->files.items[mpi_io_file(shared, number)].source] = true;
    TRY(domains_init(&self->domains, self->catalog, &self->plan.group, &self->shape,
                     self->with_group, is_cached, err));
    TRY(block_cache_create(&self->domains, round_rows_max(&self->shape), &self->blocks, err));
    return exchange_create(&self->plan.group, &self->shape, self->catalog->planes, &self->exchange,
                           err);
}

void round_reader_clear(round_reader *self, bool is_broken) {
    if (!is_broken)
        exchange_destroy(self->exchange);
    block_cache_destroy(self->blocks);
    domains_clear(&self->domains);
    gather_destroy(self->reads);
    row_builder_clear(&self->row_builder);
    free(self->with_group);
}

/* A row that lies whole in this rank's memory is expanded from there, and so is never copied. */
static bool borrow_row(round_reader *self, read_round *round, const planned_row *row,
                       const read_request *request) {
    const uint32_t me = self->plan.group.me;
    if (!self->may_borrow || round->has_marks || row->member != me || request->owner != me ||
        request->tokens.count != round->rows[row->row].tokens)
        return false;
    const char *kept = gather_find_kept(self->reads, request->source, request->tokens);
    if (kept)
        row_builder_borrow(&self->row_builder, round, row->row, kept);
    return kept != NULL;
}

static riffle_status route_piece(round_reader *self, read_round *round, const planned_row *row,
                                 const sample_ranges *sample, size_t number, riffle_error *err) {
    const piece *part = &sample->pieces[number];
    for (token_plane plane = 0; plane < self->catalog->sources[sample->source].planes; plane++) {
        const read_request whole = {
            .source = sample->source,
            .plane = plane,
            .with_group = plane == PLANE_TOKENS && !self->avoids_mpi_io,
            .tokens = part->tokens,
            .is_changed = sample->is_changed,
            .epoch_id = sample->epoch_id,
            .window = sample->piece_windows ? sample->piece_windows[number] : sample->window,
            .compact = row_builder_destination(&self->row_builder, round, row->row, sample->source,
                                               part, plane)};
        for (uint64_t from = whole.tokens.first; from < span_end(whole.tokens);) {
            const read_request request = domains_part(&self->domains, &whole, &sample->grid, from);
            if (!borrow_row(self, round, row, &request))
                TRY(exchange_route(self->exchange, request, row->member, err));
            from += request.tokens.count;
        }
    }
    return RIFFLE_OK;
}

riffle_status round_reader_route(round_reader *self, sample_cursor *sample_cursor,
                                 read_round *round, uint64_t *hash, riffle_error *err) {
    *hash = key_derive(round->position, round->end);
    row_builder_begin(&self->row_builder, round, (size_t)round->calls * self->shape.batch);
    exchange_reset(self->exchange);
    plan_begin(&self->plan, round);
    source_prefetch prefetch;
    source_prefetch_begin(&prefetch, sample_cursor, &self->plan);
    for (planned_row row; plan_next(&self->plan, &row);) {
        source_prefetch_next(&prefetch);
        TRY(stream_advance(sample_cursor->stream, row.sample, err));
        TRY(stream_prepare(sample_cursor->stream, err));
        if (stream_stopped(sample_cursor->stream) != STOP_NONE)
            break;
        sample_ranges sample;
        TRY(sample_cursor_ranges(sample_cursor, &sample, err));
        *hash = avalanche(*hash + sample.pieces->tokens.first) + sample.source;
        if (row.member == self->plan.group.me)
            TRY(row_builder_lay_out(&self->row_builder, round, row.row, row.sample, &sample, err));
        for (size_t i = 0; i < sample.piece_count; i++)
            TRY(route_piece(self, round, &row, &sample, i, err));
    }
    return stream_advance(sample_cursor->stream, round->end, err);
}

static riffle_status plan_and_read(round_reader *self, sample_cursor *sample_cursor,
                                   read_round *round, uint64_t *hash, riffle_error *err) {
    gather_reset(self->reads);
    TRY(round_reader_route(self, sample_cursor, round, hash, err));
    size_t count;
    const read_request *owned_reads = exchange_owned_reads(self->exchange, &count);
    TRY(block_cache_request(self->blocks, owned_reads, count, self->reads, err));
    TRY(gather_read_independent(self->reads, err));
    return file_checks_after_round(sample_cursor, gather_reader(self->reads),
                                   (uint64_t)round->calls * self->shape.batch, err);
}

riffle_status round_reader_fill(round_reader *self, sample_cursor *sample_cursor,
                                collective *collective, read_round *round, riffle_error *err) {
    communicator *readers = collective->readers.communicator;
    /* The round after a restart is one call's rows, which plain reads fetch for much less than a
     * collective call on each file costs. The settings may still insist on MPI-IO. */
    self->avoids_mpi_io =
        collective->opening.may_leave && round->calls == 1 && self->shape.calls > 1;
    uint64_t hash = 0;
    riffle_status status = plan_and_read(self, sample_cursor, round, &hash, err);
    if (readers)
        status = collective_read(collective, status, hash, self->reads, err);
    TRY(status);
    block_cache_deliver(self->blocks);
    round->totals = gather_round_totals(self->reads);
    TRY(exchange_deliver(self->exchange, readers, err));
    status = row_builder_finish(&self->row_builder, round, (size_t)round->calls * self->shape.batch,
                                err);
    /* Only a transform can fail in finishing the rows. The members then agree on that, so that the
     * whole group fails at the same round. */
    if (readers && self->catalog->transform)
        status = collective_agree(collective, status, hash, err);
    return status;
}
