#include "ckpt/claim.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "ckpt/step.h"

#include <inttypes.h>
#include <string.h>

/* Ranks that were opened on their own have no `job` id, so they are matched by run and generation
 * alone. */
static bool is_same_job(const owner *a, const owner *b) {
    return a->generation == b->generation && a->run == b->run &&
           (a->job == b->job || a->job == 0 || b->job == 0);
}

/* Where each rank restores by itself, one that does so after another has saved gets a higher
 * generation. If they have no `job` id, the step that they resumed from shows that they belong
 * together. */
static bool is_same_job_in_any_generation(const owner *a, const owner *b) {
    if (a->job != 0 && b->job != 0)
        return a->job == b->job;
    return a->run == b->run && a->resumed_end != 0 && a->resumed_end == b->resumed_end;
}

/* Whether other ranks of the job have a later generation. */
static bool lags_behind(const owner *own, const owner *found) {
    return found->generation > own->generation && is_same_job_in_any_generation(found, own);
}

static owner owner_for(const claim_request *request) {
    owner self = *request->job;
    self.run = request->content->run;
    self.generation = request->content->generation;
    self.resumed_end = request->view ? request->view->resumed_end : 0;
    return self;
}

static riffle_status refuse_if_outranked(const claim_request *request, const record *found,
                                         riffle_error *err) {
    const record *next = request->content;
    if (found->generation > 0 && found->run != next->run)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s holds step %" PRIu64 " of another run, which began with other settings or "
                    "data; give each run a folder of its own",
                    request->dir, found->step);
    if (found->generation != next->generation ? found->generation > next->generation
                                              : found->step > next->step)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s holds step %" PRIu64 " of an earlier run, which would pass for newer than "
                    "this one; restore from that folder, or save to an empty one",
                    request->dir, found->step);
    return RIFFLE_OK;
}

static riffle_status refuse_if_written(const claim_request *request, const owner *found,
                                       uint64_t step_end, riffle_error *err) {
    const owner *then = &request->view->owner;
    const bool is_same_owner = is_same_job(found, then) && found->newest_step <= then->newest_step;
    /* The view is rank 0's. A folder on this rank's own node may be as an earlier job left it. */
    if (found->generation < then->generation ||
        (is_same_owner && step_end <= request->view->step_end))
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                "%s: another job%s%s%s has written there since this one started; let only one job "
                "write there, and give the other a folder of its own",
                request->dir, *found->who ? " (" : "", found->who, *found->who ? ")" : "");
}

/* `found` is another job, or this one before its last restore. */
static riffle_status take_over(const claim_request *request, const owner *found, bool was_own,
                               owner *wanted, riffle_error *err) {
    uint64_t step_end;
    TRY(select_step_end(request->dir, &step_end, err));
    record newest = {0};
    if (!request->view) {
        TRY(select_newest_header(request->dir, found, &newest, err));
        TRY(refuse_if_outranked(request, &newest, err));
    } else if (!was_own) {
        TRY(refuse_if_written(request, found, step_end, err));
    }
    /* A kill can come between a save and its note in the owner file, or there is no such file. */
    const uint64_t seen = request->view ? request->view->saved_generation : newest.generation;
    wanted->saved_generation = max_u64(found->saved_generation, seen);
    wanted->newest_step = request->content->step;
    wanted->highest_step = max_u64(step_end, 1) - 1;
    return RIFFLE_OK;
}

/* Another rank of this job seems to have claimed the folder. It may be an earlier job that only
 * looks the same. Then the folder already has a file of this rank and generation, which is checked.
 */
static riffle_status join(const claim_request *request, const owner *found, riffle_error *err) {
    if (found->job != 0 && found->job == request->job->job)
        return RIFFLE_OK;
    uint64_t step_end;
    TRY(select_step_end(request->dir, &step_end, err));
    record own = {0};
    if (step_end > 0)
        TRY(step_read_header(request->dir, step_end - 1, (uint64_t)request->content->rank, &own,
                             err));
    return own.generation >= request->content->generation ? refuse_if_outranked(request, &own, err)
                                                          : RIFFLE_OK;
}

/* The first save of a generation. `found` may be read again. */
static riffle_status begin(const claim_request *request, const owner *held, owner *found,
                           owner *wanted, riffle_error *err) {
    /* A job that was killed in its first save has the generation of this fresh start. */
    const bool was_there_before = request->view && found->job != 0 && found->job != wanted->job &&
                                  found->job == request->view->owner.job;
    if (!is_same_job(found, wanted) || was_there_before) {
        const bool was_own = (held->generation > 0 && is_same_job(found, held)) ||
                             is_same_job_in_any_generation(found, wanted);
        const riffle_status status = take_over(request, found, was_own, wanted, err);
        if (status != RIFFLE_ERR_CHECKPOINT)
            return status;
        /* What was refused may be the work of a faster rank, which has claimed it meanwhile. */
        riffle_error unread;
        const owner before = *found;
        if (owner_read(request->dir, found, &unread) != RIFFLE_OK)
            return status;
        if (!is_same_job(found, wanted))
            return found->generation != before.generation ? RIFFLE_ERR_BUSY : status;
    }
    TRY(join(request, found, err));
    *wanted = *found;
    return RIFFLE_OK;
}

static riffle_status put(const claim_request *request, const owner *found, const owner *wanted,
                         owner *held, riffle_error *err) {
    if (found->generation != wanted->generation || found->run != wanted->run ||
        found->job != wanted->job || found->saved_generation != wanted->saved_generation ||
        found->newest_step != wanted->newest_step)
        TRY(owner_write(request->dir, wanted, request->content->rank, err));
    *held = *wanted;
    return RIFFLE_OK;
}

/* Every rank updates the owner file, since any may be the first to save a step, or the only one
 * that writes this folder. Once the job has passed the highest step, there is nothing more to
 * update. */
static void bring_up_to_date(const claim_request *request, const owner *held, owner *wanted) {
    if (wanted->job != request->job->job && request->job->job != 0) {
        wanted->job = request->job->job;
        wanted->slurm_job = request->job->slurm_job;
        memcpy(wanted->who, request->job->who, sizeof wanted->who);
    }
    wanted->saved_generation = max_u64(wanted->saved_generation, held->saved_generation);
    if (owner_is_behind(wanted))
        wanted->newest_step = max_u64(wanted->newest_step, request->content->step);
}

/* Returns RIFFLE_ERR_BUSY if the owner changed meanwhile, so that it is worth another try. `err`
 * then holds the refusal, in case that was the last. */
static riffle_status try_claim(const claim_request *request, owner *held, riffle_error *err) {
    owner found, wanted = owner_for(request);
    TRY(owner_read(request->dir, &found, err));
    if (held->generation == wanted.generation)
        wanted.resumed_end = held->resumed_end;
    /* The job has restored again while this save waited, which must not outrank what follows. */
    if (lags_behind(&wanted, &found) && found.job != 0 && found.job == wanted.job)
        return RIFFLE_OK;
    if (lags_behind(&wanted, &found)) {
        request->content->generation = found.generation;
        wanted = found;
    } else if (held->generation != wanted.generation) {
        TRY(begin(request, held, &found, &wanted, err));
    } else if (is_same_job(&found, &wanted)) {
        wanted = found;
    } else if (found.generation == 0 || is_same_job_in_any_generation(&found, &wanted)) {
        wanted = *held; /* the file is lost, or a rank of an earlier generation wrote over it */
    } else {
        return owner_refuse(request->dir, &found, err);
    }
    bring_up_to_date(request, held, &wanted);
    return put(request, &found, &wanted, held, err);
}

riffle_status claim_folder(const claim_request *request, owner *held, riffle_error *err) {
    riffle_status status = RIFFLE_ERR_BUSY;
    for (int attempt = 0; attempt < FILE_WRITE_ATTEMPTS && status == RIFFLE_ERR_BUSY; attempt++)
        status = try_claim(request, held, err);
    return status == RIFFLE_OK ? status : err->status;
}

riffle_status claim_confirm(const claim_request *request, owner *held, riffle_error *err) {
    const uint64_t generation = request->content->generation;
    owner found;
    TRY(owner_read(request->dir, &found, err));
    if (held->generation != generation || lags_behind(held, &found))
        return RIFFLE_OK;
    if (found.generation > 0 && !is_same_job(&found, held) &&
        !is_same_job_in_any_generation(&found, held))
        return owner_refuse(request->dir, &found, err);
    owner wanted = found.generation == generation ? found : *held;
    wanted.saved_generation = generation;
    return put(request, &found, &wanted, held, err);
}
