/* Removes old steps from a checkpoint folder for the `keep` setting, at a cost that does not grow
 * with the steps. The saver's thread calls it, and holds the `pruner`. */
#ifndef CKPT_PRUNE_H
#define CKPT_PRUNE_H

#include "ckpt/folder.h"

/* What rank 0 remembers of one folder. Zeroed is empty; the owner frees steps.items. */
typedef struct pruner {
    number_list steps; /* that may have rank files, in rising order */
    size_t saves_until_listing;
    bool follows_rollback; /* then older steps may be ones that the rollback abandoned */
} pruner;

/* Keeps `saved`, which is durable, and the best `keep` - 1 steps before it. Later steps stay, also
 * those that a rollback left behind, and so do those that cannot be read just now. */
riffle_status prune_folder(pruner *self, const char *dir, const record *saved, uint64_t keep,
                           riffle_error *err);

/* For a rank whose saves lag behind rank 0's pruning. Removes the step of `late` if `keep` intact
 * ones outrank it. Says whether the run has gone on to a later step, intact or not. */
riffle_status prune_late_save(const char *dir, const record *late, uint64_t keep, bool *is_passed,
                              riffle_error *err);

#endif
