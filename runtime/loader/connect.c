/* Joining loaders that were opened each on its own into one job. */
#include "runtime/abi/public_struct.h"
#include "runtime/loader/loader.h"
#include "runtime/mpi/same_everywhere.h"

riffle_status loader_make_team(const riffle_collectives *ranks, uint64_t timeout, team **out,
                               riffle_error *err) {
    riffle_collectives whole;
    TRY(REQUIRE(ranks, err));
    TRY(public_struct_read(STRUCT_COLLECTIVES, ranks, &whole, err));
    return team_of_table(&whole, timeout, out, err);
}

static riffle_status check_place(const riffle_loader *self, const team *ranks, riffle_error *err) {
    const team *own = self->everyone;
    if (team_is_connected(own))
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_connect: the loader reaches its ranks already");
    if (own->job_rank != ranks->rank || own->job_size != ranks->size)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_connect: the loader was opened as rank %d of %d, but this is rank %d "
                    "of %d; open it as that rank",
                    own->job_rank, own->job_size, ranks->rank, ranks->size);
    return RIFFLE_OK;
}

static riffle_status check_together(riffle_loader *self, team *ranks, riffle_error *err) {
    TRY(team_agree(ranks, check_place(self, ranks, err), err));
    if (ranks->size == 1)
        return RIFFLE_OK;
    TRY(consensus_check(ranks, json_incref(self->settings), SAME_SETTINGS_ADVICE, err));
    TRY(seat_check_together(&self->seat, ranks, false, err));
    TRY(catalog_check_together(&self->catalog, ranks, err));
    TRY(loader_check_in_step(self, ranks, RIFFLE_OK, NULL, 0, err));
    return team_broadcast(ranks, &self->job_id, sizeof self->job_id, 0, err);
}

riffle_status riffle_connect(riffle_loader *loader, const riffle_collectives *ranks,
                             riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    team *everyone = NULL;
    riffle_status status =
        loader_make_team(ranks, settings_timeout(&loader->catalog.job), &everyone, err);
    if (status == RIFFLE_OK)
        status = check_together(loader, everyone, err);
    if (status != RIFFLE_OK) {
        team_leave(everyone);
        return loader_conclude(loader, status, err);
    }
    team_leave(loader->everyone);
    loader->everyone = everyone;
    json_decref(loader->settings);
    loader->settings = NULL;
    return RIFFLE_OK;
}
