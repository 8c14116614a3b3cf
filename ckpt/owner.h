/* DIR/owner.json: which job writes a checkpoint folder, and where its newest step is.
 *
 * It is replaced by a rename, and never locked. Checkpoints do not depend on it: without it a
 * restore only has to look at every step. The calls block, so Riffle's own threads make them, and
 * they keep nothing. */
#ifndef CKPT_OWNER_H
#define CKPT_OWNER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define OWNER_NAME "owner.json"

/* Zeroed stands for a folder with no such file. */
typedef struct owner {
    uint64_t run, generation;
    uint64_t job;              /* random; 0 from a rank that has no contact with rank 0 */
    uint64_t saved_generation; /* the highest that has completed a save here; 0 if none has */
    /* While the first is the lower, steps above it are left over, as after a rollback. Once the job
     * has passed them, neither is kept up to date: then the highest step is the newest. */
    uint64_t newest_step, highest_step;
    uint64_t resumed_end; /* the step of this folder that the job restored, plus 1; else 0 */
    uint64_t slurm_job;   /* or 0 */
    char who[192];        /* the job, in words for a message */
} owner;

static inline bool owner_is_behind(const owner *self) {
    return self->newest_step < self->highest_step;
}

/* Says who this process is. */
void owner_describe_process(owner *self);

/* A file that is absent or damaged gives a zeroed owner. */
riffle_status owner_read(const char *dir, owner *out, riffle_error *err);

/* Durable once it returns. Several ranks may call it at once. */
riffle_status owner_write(const char *dir, const owner *self, int rank, riffle_error *err);

/* Fails, saying that `other` has taken the folder over. */
riffle_status owner_refuse(const char *dir, const owner *other, riffle_error *err);

#endif
