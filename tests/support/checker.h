/* Takes batches from a loader, with every output, and compares them with the reference. */
#ifndef TESTS_SUPPORT_CHECKER_H
#define TESTS_SUPPORT_CHECKER_H

#include "tests/support/workspace.h"

typedef struct checker {
    const reference_job *job;
    reference_sample *samples;
    size_t count;
    bool ends; /* after `count` samples */
    riffle_id_type id_type;
    bool is_contiguous; /* cp_split */
    char complaint[2200];
} checker;

/* Knows the first `limit` samples. */
checker checker_for(const reference_job *job, size_t limit);
void checker_free(checker *self);

/* Makes `calls` calls, or fewer if the stream or the reference ends. Returns the first difference,
 * or NULL. It goes on after one, so that ranks stay in step. */
const char *checker_follow(checker *self, riffle_loader *loader, size_t calls);

#define MUST_FOLLOW(self, loader, calls)                                                           \
    do {                                                                                           \
        const char *complaint_ = checker_follow(self, loader, calls);                              \
        cr_assert_null(complaint_, "%s", complaint_);                                              \
    } while (0)

#endif
