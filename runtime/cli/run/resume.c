#include "runtime/cli/run/resume.h"

#include "base/files.h"
#include "runtime/loader/loader.h"
#include "runtime/mpi/same_everywhere.h"

#include <inttypes.h>
#include <stdlib.h>

riffle_status run_resume_check_flags(const arguments *given, riffle_error *err) {
    if (!given->ckpt && given->save_every != NOT_GIVEN)
        return FAIL(err, RIFFLE_ERR_USAGE, "--save-every needs --ckpt DIR");
    if (!given->ckpt && !given->from && given->step != NOT_GIVEN)
        return FAIL(err, RIFFLE_ERR_USAGE, "--step needs --from DIR or --ckpt DIR");
    if (given->rollback && (!given->ckpt || given->step == NOT_GIVEN || given->from))
        return FAIL(err, RIFFLE_ERR_USAGE, "--rollback needs --ckpt DIR and --step, and no --from");
    if (given->ckpt && given->from && path_is_same_file(given->ckpt, given->from))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "--from and --ckpt are one folder, but --from is never written; leave one out");
    return RIFFLE_OK;
}

/* A requeued job has --rollback still, and must not lose again what it has done since. */
static bool resumes_own_rollback(riffle_loader *loader, const arguments *given) {
    owner self = {0};
    owner_describe_process(&self);
    const char *restarts = getenv("SLURM_RESTART_COUNT");
    if (self.slurm_job == 0 || !restarts || strtoull(restarts, NULL, 10) == 0 ||
        riffle_restore(loader, given->ckpt, RIFFLE_NEWEST, NULL) != RIFFLE_OK)
        return false;
    const owner *last = &loader->restored_owner;
    const bool was_never_saved = owner_is_behind(last) && loader->restored_step > last->newest_step;
    return last->slurm_job == self.slurm_job && !was_never_saved;
}

static riffle_status restore_own(riffle_loader *loader, const arguments *given, run_start *out,
                                 riffle_error *err) {
    if (given->rollback && resumes_own_rollback(loader, given)) {
        *out = (run_start){.step = loader->restored_step, .is_in_ckpt = true};
        notify(&loader->job_notices,
               "this job made its rollback before it was requeued, so it goes "
               "on from the newest step");
        return RIFFLE_OK;
    }
    const uint64_t step = given->from ? RIFFLE_NEWEST : given_or(given->step, RIFFLE_NEWEST);
    TRY(riffle_restore(loader, given->ckpt, step, err));
    const bool goes_back = loader->restored_step != loader->newest_step;
    if (goes_back && !given->rollback)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s: the newest step is %" PRIu64 ", not %" PRIu64 "; to look at that step, "
                    "give the folder as --from, and to go on from it for good, add --rollback",
                    given->ckpt, loader->newest_step, step);
    *out = (run_start){loader->restored_step, !given->rollback, given->rollback};
    if (given->from)
        notify(&loader->job_notices, "%s has checkpoints, so the run goes on there, not from %s",
               given->ckpt, given->from);
    return RIFFLE_OK;
}

/* --from only starts a run, so that a requeued job does not begin there again. */
static riffle_status restore(riffle_loader *loader, const arguments *given, run_start *out,
                             riffle_error *err) {
    const riffle_status status =
        given->ckpt ? restore_own(loader, given, out, err) : RIFFLE_ERR_NO_CHECKPOINT;
    if (status != RIFFLE_ERR_NO_CHECKPOINT)
        return status;
    if (!given->from)
        return RIFFLE_OK;
    TRY(riffle_restore(loader, given->from, given_or(given->step, RIFFLE_NEWEST), err));
    out->step = loader->restored_step;
    return RIFFLE_OK;
}

riffle_status run_resume(riffle_loader *loader, communicator *comm, const arguments *given,
                         run_start *out, riffle_error *err) {
    *out = (run_start){.step = NOT_GIVEN};
    TRY(comm_agree(comm, restore(loader, given, out, err), err));
    /* Under `direct` each rank looks for itself, and they may see different folders. */
    json_t *facts = json_pack("{so so}", "resumed step", arguments_count_as_text(out->step),
                              "resumed position", arguments_count_as_text(riffle_position(loader)));
    return same_everywhere(comm, facts, "put the checkpoints on a file system that all ranks share",
                           err);
}
