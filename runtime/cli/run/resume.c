#include "runtime/cli/run/resume.h"

#include "base/files.h"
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

static riffle_status restore_step(trainer *trainer, const char *dir, uint64_t step,
                                  riffle_error *err) {
    TRY(riffle_restore(trainer->loader, dir, step, err));
    return riffle_get_info(trainer->loader, &trainer->info, err);
}

static uint64_t number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

/* A requeued job still has --rollback on its command line, but must not lose the steps that it has
 * taken since it rolled back. */
static bool resumes_own_rollback(trainer *trainer, const arguments *given) {
    const uint64_t slurm_job = number_in("SLURM_JOB_ID");
    return slurm_job != 0 && number_in("SLURM_RESTART_COUNT") != 0 &&
           restore_step(trainer, given->ckpt, RIFFLE_NEWEST, NULL) == RIFFLE_OK &&
           trainer->info.restored_slurm_job == slurm_job;
}

static riffle_status restore_own(trainer *trainer, const arguments *given, run_start *out,
                                 riffle_error *err) {
    const riffle_info *info = &trainer->info;
    const notifier notices = {trainer->job->rank == 0 ? notice_to_stderr : NULL, NULL};
    if (given->rollback && resumes_own_rollback(trainer, given)) {
        *out = (run_start){.step = info->restored_step, .is_in_ckpt = true};
        notify(&notices, "this job made its rollback before it was requeued, so it goes on from "
                         "the newest step");
        return RIFFLE_OK;
    }
    const uint64_t step = given->from ? RIFFLE_NEWEST : given_or(given->step, RIFFLE_NEWEST);
    TRY(restore_step(trainer, given->ckpt, step, err));
    if (info->restored_step != info->newest_step && !given->rollback)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s: the newest step is %" PRIu64 ", not %" PRIu64 "; to look at that step, "
                    "give the folder as --from, and to go on from it for good, add --rollback",
                    given->ckpt, info->newest_step, step);
    *out = (run_start){info->restored_step, !given->rollback, given->rollback};
    if (given->from)
        notify(&notices, "%s has checkpoints, so the run goes on there, not from %s", given->ckpt,
               given->from);
    return RIFFLE_OK;
}

/* --from only starts a run, so that a requeued job does not begin there again. */
static riffle_status restore(trainer *trainer, const arguments *given, run_start *out,
                             riffle_error *err) {
    const riffle_status status =
        given->ckpt ? restore_own(trainer, given, out, err) : RIFFLE_ERR_NO_CHECKPOINT;
    if (status != RIFFLE_ERR_NO_CHECKPOINT)
        return status;
    if (!given->from)
        return RIFFLE_OK;
    TRY(restore_step(trainer, given->from, given_or(given->step, RIFFLE_NEWEST), err));
    out->step = trainer->info.restored_step;
    return RIFFLE_OK;
}

riffle_status run_resume(trainer *trainer, communicator *comm, const arguments *given,
                         run_start *out, riffle_error *err) {
    *out = (run_start){.step = NOT_GIVEN};
    TRY(comm_agree(comm, restore(trainer, given, out, err), err));
    /* Under `direct` each rank looks for itself, and they may see different folders. */
    json_t *facts =
        json_pack("{so so}", "resumed step", arguments_count_as_text(out->step), "resumed position",
                  arguments_count_as_text(riffle_position(trainer->loader)));
    return same_everywhere(comm, facts, "put the checkpoints on a file system that all ranks share",
                           err);
}
