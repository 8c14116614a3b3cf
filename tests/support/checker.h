/* Takes batches from a loader, with every output, and compares them with the reference.
 *
 * Most C tests describe a job, open a loader for it, and call MUST_FOLLOW. A checker owns the
 * reference's samples, until checker_free. One thread uses it, as the trainer would. */
#ifndef TESTS_SUPPORT_CHECKER_H
#define TESTS_SUPPORT_CHECKER_H

#include "tests/support/workspace.h"

typedef enum split { SPLIT_ZIGZAG, SPLIT_CONTIGUOUS, SPLIT_DOCUMENTS } split; /* cp_split */

typedef struct checker {
    const reference_job *job;
    const reference_events *events; /* or NULL */
    reference_sample *samples;
    size_t count;
    bool ends, ends_in_error; /* after `count` samples */
    riffle_id_type id_type;
    split split;
    uint64_t calls;
    char mismatch[2200];
} checker;

/* Computes the first `limit` samples of the reference. Later calls cannot be checked. */
checker checker_for(const reference_job *job, size_t limit);
checker checker_with_events(const reference_job *job, const reference_events *events, size_t limit);
void checker_free(checker *self);

bool checker_is_skipped(const checker *self, uint64_t sample);

/* Compares riffle_show with the reference, and riffle_locate of one of that sample's tokens and of
 * its document with all that the reference knows. Returns the first difference, or NULL. */
const char *checker_trace(checker *self, riffle_loader *loader, uint64_t number);

/* Compares each source's counts of samples and tokens with the reference's samples before the
 * loader's position. Returns the first difference, or NULL. */
const char *checker_counts(checker *self, riffle_loader *loader);

/* Shared with checker_trace.c. checker_expect keeps the first mismatch that it is given. */
void checker_expect(checker *self, const char *what, uint64_t sample, int64_t got, int64_t wanted);
int64_t checker_input(const checker *self, const reference_cell *cells, uint64_t column);
int64_t checker_label(const checker *self, const reference_cell *cells, uint64_t column);

/* Makes `calls` calls, or fewer if the stream or the reference ends, or its samples get
 * another length than the loader's. Returns the first difference,
 * or NULL. It goes on after one, so that ranks stay in step. */
const char *checker_follow(checker *self, riffle_loader *loader, size_t calls);

#define MUST_FOLLOW(self, loader, calls)                                                           \
    do {                                                                                           \
        const char *mismatch_ = checker_follow(self, loader, calls);                               \
        cr_assert_null(mismatch_, "%s", mismatch_);                                                \
    } while (0)

#endif
