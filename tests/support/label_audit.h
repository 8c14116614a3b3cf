/* Checks that a source gives each label exactly once in an epoch, whatever changes on the way.
 *
 * It knows nothing of orders or packing, and does not use the reference's stream: the test files'
 * tokens count their own offsets, so each label says where it came from. The source must have
 * under 32,000 tokens and no stored labels, and its job `labels: next`. The test's own thread
 * calls it, and it fails that test at the first fault. It owns no memory. */
#ifndef TESTS_SUPPORT_LABEL_AUDIT_H
#define TESTS_SUPPORT_LABEL_AUDIT_H

#include "tests/support/workspace.h"

enum { AUDIT_TOKENS_MAX = 32000 };

typedef struct audited_token {
    bool is_in_range, may_be_label, must_be_label, begins_document, is_excluded;
    bool was_label, was_excused; /* in this epoch */
} audited_token;

/* Zeroed has seen no settings yet. */
typedef struct label_audit {
    reference_source source;
    int number;
    uint64_t items, range_end; /* stored so far, and where the last part ends */
    uint64_t seq_len, epoch;
    audited_token tokens[AUDIT_TOKENS_MAX];
} label_audit;

/* `tail: drop` and `overlong` lose labels on purpose, so such a source gives each at most once. */
bool label_audit_may_lose(const reference_source *source);

/* Call it at the start and at each resume. Returns whether the source begins anew. */
bool label_audit_adopt(label_audit *self, const reference_job *job, int number);

/* Takes the source's next sample. The loader's word on its `epoch` is checked, and not trusted. */
void label_audit_take(label_audit *self, uint64_t epoch, const int64_t *inputs,
                      const int64_t *labels);

/* Both fail unless the current epoch has given all its labels. The second then begins the next. */
void label_audit_must_be_complete(const label_audit *self);
void label_audit_end_epoch(label_audit *self);

/* The share of the current epoch's labels that has been given. Excluded ones pass unseen, so there
 * are two bounds. */
void label_audit_share(const label_audit *self, double *least, double *most);

#endif
