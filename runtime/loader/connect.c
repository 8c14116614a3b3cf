/* riffle_connect: joins loaders that were each opened on their own into one job, with the checks
 * that opening together would have made. It is for a trainer whose ranks find each other late. */
#include "runtime/abi/public_struct.h"
#include "runtime/catalog/open.h"
#include "runtime/loader/loader.h"
#include "runtime/mpi/same_everywhere.h"

riffle_status loader_make_comm(const riffle_collectives *ranks, uint64_t timeout,
                               communicator **out, riffle_error *err) {
    riffle_collectives whole;
    TRY(REQUIRE(ranks, err));
    TRY(public_struct_read(STRUCT_COLLECTIVES, ranks, &whole, err));
    return comm_of_table(&whole, timeout, out, err);
}

static riffle_status check_place(const riffle_loader *self, const communicator *ranks,
                                 riffle_error *err) {
    const communicator *own = self->job_comm;
    if (comm_is_connected(own))
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_connect: the loader reaches its ranks already");
    if (own->job_rank != ranks->rank || own->job_size != ranks->size)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_connect: the loader was opened as rank %d of %d, but this is rank %d "
                    "of %d; open it as that rank",
                    own->job_rank, own->job_size, ranks->rank, ranks->size);
    return RIFFLE_OK;
}

static riffle_status check_together(riffle_loader *self, communicator *ranks, riffle_error *err) {
    TRY(comm_agree(ranks, check_place(self, ranks, err), err));
    if (ranks->size == 1)
        return RIFFLE_OK;
    TRY(same_everywhere(ranks, json_incref(self->settings), SAME_SETTINGS_ADVICE, err));
    TRY(rank_place_check_together(&self->rank_place, ranks, false, err));
    TRY(catalog_check_together(&self->catalog, ranks, err));
    TRY(loader_check_in_step(self, ranks, RIFFLE_OK, NULL, 0, err));
    return comm_broadcast(ranks, &self->job_id, sizeof self->job_id, 0, err);
}

riffle_status riffle_connect(riffle_loader *loader, const riffle_collectives *ranks,
                             riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    communicator *job_comm = NULL;
    riffle_status status =
        loader_make_comm(ranks, settings_timeout(&loader->catalog.job), &job_comm, err);
    if (status == RIFFLE_OK)
        status = check_together(loader, job_comm, err);
    if (status != RIFFLE_OK) {
        comm_destroy(job_comm);
        return loader_tag_rank(loader, status, err);
    }
    comm_destroy(loader->job_comm);
    loader->job_comm = job_comm;
    json_decref(loader->settings);
    loader->settings = NULL;
    return RIFFLE_OK;
}
