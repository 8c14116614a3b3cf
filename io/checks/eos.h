/* Compares a source's `eos` with what its files record and hold, since a wrong one would split
 * documents in the wrong places without any error. Opening a loader and `riffle pack` call it, on
 * any thread. It keeps nothing. */
#ifndef IO_CHECKS_EOS_H
#define IO_CHECKS_EOS_H

#include "io/read/gather.h"

/* The one that the source's files record, or UINT64_MAX if none does. Fails if two differ. */
riffle_status eos_find_recorded(const corpus *corpus, uint32_t source, uint64_t *eos,
                                riffle_error *err);

/* Refuses an `eos` that a file of the source records otherwise. */
riffle_status eos_check_recorded(const corpus *corpus, uint32_t source, uint64_t eos,
                                 riffle_error *err);

/* For an `eos` that a sample of the tokens lacks: refuses it if the stored documents all end in one
 * other id. */
riffle_status eos_check_ends(const corpus *corpus, uint32_t source, uint64_t eos, gather *reads,
                             riffle_error *err);

#endif
