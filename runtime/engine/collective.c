#include "runtime/engine/collective.h"

#include "base/watchdog.h"
#include "io/hdf5/mpi_io.h"
#include "runtime/mpi/library.h"
#include "shuffle/keys.h"

_Static_assert((int)MPI_IO_FILES_MAX <= (int)LOCKSTEP_MAXIMA_MAX,
               "one agreement settles each file's count of calls");

/* Pipeline stages call riffle_next at different times, so no communicator spans two. Groups are as
 * equal in size as can be, since a small last one would have few readers for the same data. */
static riffle_status split_communicators(collective *self, const rank_place *rank_place,
                                         uint64_t size_max, communicator *comm, bool reads,
                                         bool counts, replica_group *group, riffle_error *err) {
    const riffle_coordinates *at = &rank_place->at;
    const uint64_t replicas = (uint64_t)at->replicas, groups = ceil_div(replicas, size_max);
    const int first_of_stage = at->stage * at->replicas;
    const int colour = first_of_stage + (int)share_start(groups, (uint64_t)at->replica, replicas);
    TRY(comm_split(comm, reads || counts ? colour : COMM_NONE, at->replica,
                   &self->readers.communicator, err));
    if (reads) {
        group->members = (uint32_t)self->readers.communicator->size;
        group->me = (uint32_t)self->readers.communicator->rank;
        group->first = (uint32_t)at->replica - group->me;
    }
    if (rank_place_siblings(rank_place) == 1)
        return RIFFLE_OK;
    return comm_split(comm, rank_place->loads ? first_of_stage + at->replica : COMM_NONE,
                      rank_place->sibling, &self->siblings.communicator, err);
}

/* Closing the files is collective, so call this only right after the readers have agreed on
 * something. */
static void close_shared(collective *self) {
    if (lockstep_is_broken(&self->readers))
        return;
    mpi_io_close(self->shared);
    self->shared = NULL;
    if (self->has_claim)
        mpi_io_release();
    self->has_claim = false;
}

static riffle_status try_files_alone(void *context, riffle_error *err) {
    collective *self = context;
    return corpus_reader_use_mpi_io(gather_reader(self->opening.reads), self->shared,
                                    self->opening.may_leave, err);
}

static riffle_status open_shared(void *context, riffle_error *err) {
    collective *self = context;
    const mpi_io_options options = {self->opening.aggregate, &self->opening.hints};
    return mpi_io_open(self->shared, self->readers.communicator->mpi, &options, err);
}

static riffle_status choose_shared(collective *self, const catalog *catalog,
                                   const string_list *hints, gather *reads, riffle_error *err) {
    if (catalog->job.mpi_io == MPI_IO_NEVER)
        return RIFFLE_OK;
    TRY(mpi_io_choose(&catalog->corpus, &self->shared, err));
    if (mpi_io_count(self->shared) == 0)
        return RIFFLE_OK;
    self->opening.reads = reads;
    self->opening.aggregate = catalog->job.aggregate;
    self->opening.may_leave =
        catalog->job.mpi_io == MPI_IO_AUTO && !catalog->job.aggregate && hints->count == 0;
    for (size_t i = 0; i < hints->count; i++)
        TRY(string_list_add(&self->opening.hints, err, "%s", hints->items[i]));
    /* A collective open that fails on one rank can hang, so each tries alone first. */
    const riffle_status status =
        watchdog_run(try_files_alone, self, settings_timeout(&catalog->job), err);
    self->has_stalled = status == RIFFLE_ERR_TIMEOUT;
    return status;
}

/* Below MPI_THREAD_MULTIPLE, only the caller's thread may enter MPI-IO. */
static riffle_status open_together(collective *self, const catalog *catalog, communicator *comm,
                                   riffle_error *err) {
    if (self->lacks_threads)
        return comm_agree(comm, self->shared ? open_shared(self, err) : RIFFLE_OK, err);
    watchdog *watch = NULL;
    const riffle_status ready =
        comm_agree(comm, self->shared ? watchdog_start(&watch, err) : RIFFLE_OK, err);
    const riffle_status status = watchdog_finish(watch, ready == RIFFLE_OK ? open_shared : NULL,
                                                 self, settings_timeout(&catalog->job), err);
    TRY(ready);
    self->has_stalled = status == RIFFLE_ERR_TIMEOUT;
    return comm_agree(comm, status, err);
}

riffle_status collective_open(collective *self, const catalog *catalog,
                              const rank_place *rank_place, const string_list *hints,
                              communicator *comm, gather *reads, bool is_cached,
                              replica_group *group, riffle_error *err) {
    TRY(split_communicators(self, rank_place, catalog->job.group_size, comm, reads != NULL,
                            !rank_place->loads && catalog->has_groups, group, err));
    /* A cache reads few and large blocks, each when it sees fit, so MPI-IO has nothing to add. */
    const bool wants_mpi_io = reads && !is_cached;
    self->has_claim = wants_mpi_io && mpi_io_claim();
    uint64_t lacks[] = {!mpi_library_has_threads(), wants_mpi_io && !self->has_claim};
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, lacks, LENGTH_OF(lacks), err));
    self->lacks_threads = lacks[0];
    TRY(comm_agree(comm,
                   wants_mpi_io && !lacks[1] ? choose_shared(self, catalog, hints, reads, err)
                                             : RIFFLE_OK,
                   err));
    if (mpi_io_count(self->shared) == 0)
        close_shared(self);
    return open_together(self, catalog, comm, err);
}

/* If reading a group's bounds failed, the readers have agreed on that already, and make no more
 * calls. */
static riffle_status agree_or_close(collective *self, riffle_status status, uint64_t hash,
                                    uint64_t *values, size_t count, riffle_error *err) {
    if (status == RIFFLE_OK || !self->readers.ended)
        status = lockstep_agree(&self->readers, status, hash, values, count, err);
    if (status != RIFFLE_OK)
        close_shared(self);
    return status;
}

riffle_status collective_agree(collective *self, riffle_status status, uint64_t hash,
                               riffle_error *err) {
    return agree_or_close(self, status, hash, NULL, 0, err);
}

riffle_status collective_read(collective *self, riffle_status status, uint64_t plan_hash,
                              gather *reads, riffle_error *err) {
    uint64_t calls[MPI_IO_FILES_MAX] = {0};
    if (status == RIFFLE_OK)
        gather_count_calls(reads, calls);
    TRY(agree_or_close(self, status, plan_hash, calls, LENGTH_OF(calls), err));
    uint64_t all_calls = 0;
    for (size_t file = 0; file < LENGTH_OF(calls); file++)
        all_calls += calls[file];
    if (all_calls == 0)
        return RIFFLE_OK;
    self->is_reading_together = self->readers.communicator->size > 1;
    status = gather_read_collective(reads, self->shared, calls, err);
    self->is_reading_together = false;
    if (!mpi_io_has_failed(self->shared))
        return collective_agree(self, status, plan_hash, err);
    comm_send_fault(self->readers.communicator, err);
    close_shared(self);
    return status;
}

riffle_status collective_broadcast_round(collective *self, riffle_status status, read_round *round,
                                         const round_shape *shape, bool tokens, riffle_error *err) {
    communicator *siblings = self->siblings.communicator;
    const size_t rows = (size_t)round->calls * shape->batch;
    const bool is_first = siblings->rank == 0;
    uint64_t of_first[] = {is_first ? round->reached : 0, round->group_counts.count,
                           is_first && round->has_marks, is_first ? round->gaps.count : 0};
    TRY(lockstep_agree(&self->siblings, status, key_derive(round->position, round->end), of_first,
                       LENGTH_OF(of_first), err));
    round->reached = of_first[0];
    round->has_marks = of_first[2];
    TRY(ARRAY_RESERVE(&round->group_counts, of_first[1], err));
    round->group_counts.count = of_first[1];
    TRY(comm_broadcast(siblings, round->group_counts.items, of_first[1] * sizeof(group_count), 0,
                       err));
    TRY(ARRAY_RESERVE(&round->gaps, of_first[3], err));
    round->gaps.count = of_first[3];
    TRY(comm_broadcast(siblings, round->gaps.items, of_first[3] * sizeof(row_gap), 0, err));
    TRY(comm_broadcast(siblings, round->rows, rows * sizeof *round->rows, 0, err));
    if (round->has_marks)
        TRY(comm_broadcast(siblings, round->marks,
                           row_marks_offset(&shape->format, rows) * sizeof *round->marks, 0, err));
    if (tokens)
        return comm_broadcast_in_place(siblings, round->tokens, rows * shape->format.row_bytes,
                                       err);
    return comm_broadcast(siblings, round->staged, round->calls * sizeof *round->staged, 0, err);
}

riffle_status collective_end(collective *self, riffle_error *err) {
    TRY(lockstep_end(&self->readers, err));
    close_shared(self);
    return lockstep_end(&self->siblings, err);
}

void collective_clear(collective *self) {
    close_shared(self);
    string_list_clear(&self->opening.hints);
    comm_destroy(self->readers.communicator);
    comm_destroy(self->siblings.communicator);
    self->readers.communicator = self->siblings.communicator = NULL;
}
