/* Moves one source of the reference through its epochs, and through the changes that resumes bring.
 *
 * reference.c calls it, and owns the tables that it works on. reference_tables.h describes those.
 * The job must outlive them. */
#ifndef TESTS_SUPPORT_REFERENCE_CURSOR_H
#define TESTS_SUPPORT_REFERENCE_CURSOR_H

#include "tests/support/reference_tables.h"

/* Both accept zeroed tables, and the first also ones that are in use. */
void reference_start(reference_tables *self, const reference_job *job, int number, uint64_t epoch);
void reference_finish(reference_tables *self);

/* Takes the settings of a resume, and then the shards that were added. */
void reference_adopt(reference_tables *self, const reference_job *job);
void reference_grow(reference_tables *self);

uint64_t reference_tokens_in_parts(const reference_tables *self);
bool reference_has_run_out(const reference_tables *self);

/* Moves on to the next sample, but gives up after an epoch that has none. Call it when the
 * source's turn comes. */
void reference_prepare(reference_tables *self);
reference_sample reference_take(reference_tables *self);

#endif
