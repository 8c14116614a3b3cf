/* Sums up the rank files of one step: which is the best, which are damaged, and whether ranks
 * disagree. Selecting, pruning and claiming share it, each on its own thread. It keeps nothing. */
#ifndef CKPT_STEP_H
#define CKPT_STEP_H

#include "ckpt/folder.h"

/* As many as write by default. Of a step with more files, an even spread is read. */
enum { STEP_FILES_READ = 64 };

typedef struct step_summary {
    record best;  /* without its state; its generation is 0 if no file is intact */
    record rival; /* of the same save as `best`, but at another place in the stream; or zeroed */
    size_t files, damaged;
    uint64_t damaged_rank; /* the first */
    bool is_unreadable;    /* a read of one failed, so it may be intact after all */
} step_summary;

/* Reads the step's files until `wanted` intact ones are found. `best.step` is always set. */
riffle_status step_summarise(const char *dir, uint64_t step, size_t wanted, step_summary *out,
                             riffle_error *err);

/* Reads one file without its state. The generation is 0 if the file is damaged or absent. */
riffle_status step_read_header(const char *dir, uint64_t step, uint64_t rank, record *out,
                               riffle_error *err);

/* Lists the figures that the step's intact files of that generation hold. `all` has room for
 * STEP_FILES_READ. */
riffle_status step_list_readers(const char *dir, uint64_t step, uint64_t generation,
                                reader_figures *all, int *count, riffle_error *err);

/* What is wrong with the step's first damaged file. The text is that of `why`. */
const char *step_explain_damage(const char *dir, const step_summary *summary, riffle_error *why);

/* For qsort: the newest first, and steps with no intact file last. */
int step_compare_best_first(const void *a, const void *b);

#endif
