/* Estimates how much more of a source is read or inflated than is used, so that `riffle plan` and
 * `riffle inspect` can warn of large compressed chunks. It only looks at the probed layouts, on any
 * thread. */
#ifndef IO_CHECKS_AMPLIFICATION_H
#define IO_CHECKS_AMPLIFICATION_H

#include "io/corpus.h"

typedef struct amplification {
    double factor;    /* 1 if only what is used is read */
    char advice[400]; /* a sentence on how to lower it; empty if there is no need */
} amplification;

/* An estimate for requests of `request_tokens` at random places: a sample, or under `shuffle:
 * blocks` a block. `seq_len` is only for the advice. */
amplification amplification_of(const corpus *corpus, uint32_t source, uint64_t request_tokens,
                               uint64_t seq_len);

#endif
