#include "runtime/engine/collective.h"

#include "io/shared_files.h"

/* What the members take the maximum of before a round. */
enum { CLOSING_RANK, HASH_HIGHEST, HASH_LOWEST, FIRST_CALL_COUNT };
enum { AGENDA_LENGTH = FIRST_CALL_COUNT + SHARED_FILES_MAX };
_Static_assert((int)AGENDA_LENGTH <= (int)TEAM_MAXIMA_MAX, "one message holds the agenda");

/* A hash travels with its rank in the low bits, so that a mismatch can be named. */
#define RANK_BITS ((UINT64_C(1) << 24) - 1)

/* As even as can be: a small last group would have large domains and few readers. */
static riffle_status form_group(collective *self, uint64_t size_max, team *world,
                                replica_group *group, riffle_error *err) {
    const uint64_t replicas = (uint64_t)world->size, groups = ceil_div(replicas, size_max);
    TRY(team_split(world, (int)share_start(groups, (uint64_t)world->rank, replicas), &self->team,
                   err));
    *group = (replica_group){.replicas = (uint32_t)world->size,
                             .first = (uint32_t)(world->rank - self->team->rank),
                             .members = (uint32_t)self->team->size,
                             .me = (uint32_t)self->team->rank};
    return RIFFLE_OK;
}

static void close_shared(collective *self) {
    shared_files_close(self->shared);
    self->shared = NULL;
    if (self->has_claim)
        shared_files_release();
    self->has_claim = false;
}

static riffle_status choose_shared(collective *self, const catalog *catalog, gather *reads,
                                   riffle_error *err) {
    TRY(shared_files_choose(&catalog->corpus, &self->shared, err));
    /* A collective open that fails on one rank can hang, so each tries alone first. */
    return gather_share(reads, self->shared, err);
}

riffle_status collective_open(collective *self, const catalog *catalog, const string_list *hints,
                              team *world, gather *reads, replica_group *group, riffle_error *err) {
    TRY(form_group(self, catalog->job.group_size, world, group, err));
    int level;
    MPI_Query_thread(&level);
    self->has_claim = shared_files_claim();
    uint64_t lacks[] = {level < MPI_THREAD_MULTIPLE, !self->has_claim};
    TRY(team_agree_with_maxima(world, RIFFLE_OK, lacks, LENGTH_OF(lacks), err));
    self->has_thread = !lacks[0];
    TRY(team_agree(world, lacks[1] ? RIFFLE_OK : choose_shared(self, catalog, reads, err), err));
    if (shared_files_count(self->shared) == 0) {
        close_shared(self);
        return gather_share(reads, NULL, err);
    }
    const shared_options options = {.aggregate = catalog->job.aggregate, .hints = hints};
    return team_agree(world, shared_files_open(self->shared, self->team->comm, &options, err), err);
}

static riffle_status check_in_step(const uint64_t *agenda, riffle_error *err) {
    const uint64_t highest = agenda[HASH_HIGHEST], lowest = agenda[HASH_LOWEST];
    if (agenda[CLOSING_RANK] != 0) {
        error_set(err, RIFFLE_ERR_USAGE,
                  "rank %d closed its loader while others read on; all ranks must make the same "
                  "calls, or use `engine: direct`",
                  (int)agenda[CLOSING_RANK] - 1);
        err->rank = (int)agenda[CLOSING_RANK] - 1;
        return err->status;
    }
    if ((highest | RANK_BITS) == (~lowest | RANK_BITS))
        return RIFFLE_OK;
    error_set(err, RIFFLE_ERR_USAGE,
              "rank %d and rank %d are at different places in the stream; all ranks must make the "
              "same calls with the same arguments, or use `engine: direct`",
              (int)(lowest & RANK_BITS), (int)(highest & RANK_BITS));
    err->rank = (int)(lowest & RANK_BITS);
    return err->status;
}

static riffle_status agree_and_read(collective *self, riffle_status status, uint64_t plan_hash,
                                    gather *reads, riffle_error *err) {
    const uint64_t rank = (uint64_t)self->team->job_rank & RANK_BITS;
    uint64_t agenda[AGENDA_LENGTH] = {[HASH_HIGHEST] = (plan_hash & ~RANK_BITS) | rank,
                                      [HASH_LOWEST] = (~plan_hash & ~RANK_BITS) | rank};
    uint64_t *calls = &agenda[FIRST_CALL_COUNT];
    if (status == RIFFLE_OK)
        gather_count_calls(reads, calls);
    TRY(team_agree_with_maxima(self->team, status, agenda, AGENDA_LENGTH, err));
    TRY(check_in_step(agenda, err));
    if (!self->shared)
        return RIFFLE_OK;
    bool out_of_step = false;
    status = gather_read_with_group(reads, calls, &out_of_step, err);
    if (!out_of_step)
        return team_agree(self->team, status, err);
    team_raise_alarm(self->team, err);
    return status;
}

/* Right after an agreement all members are here together, which closing the files needs. */
static void end_together(collective *self) {
    self->ended = true;
    if (!self->team->broken)
        close_shared(self);
}

riffle_status collective_read(collective *self, riffle_status status, uint64_t plan_hash,
                              gather *reads, riffle_error *err) {
    status = agree_and_read(self, status, plan_hash, reads, err);
    if (status != RIFFLE_OK)
        end_together(self);
    return status;
}

riffle_status collective_end(collective *self, riffle_error *err) {
    if (self->ended && !self->team->broken)
        return RIFFLE_OK;
    uint64_t agenda[AGENDA_LENGTH] = {[CLOSING_RANK] = (uint64_t)self->team->job_rank + 1};
    const riffle_status status =
        team_agree_with_maxima(self->team, RIFFLE_OK, agenda, AGENDA_LENGTH, err);
    end_together(self);
    /* Another member's fault in a round that this one never asked for is no failure to close. */
    return self->team->broken ? status : RIFFLE_OK;
}

void collective_clear(collective *self) {
    if (!self->team || !self->team->broken)
        close_shared(self);
    team_leave(self->team);
    *self = (collective){0};
}
