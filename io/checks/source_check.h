/* Whether the probed files of one source go together. */
#ifndef IO_CHECKS_SOURCE_CHECK_H
#define IO_CHECKS_SOURCE_CHECK_H

#include "io/corpus.h"

/* Refuses tokens that are there twice, a folder of several formats, and a mask or labels that only
 * some of the files have. */
riffle_status source_check(const corpus *corpus, riffle_error *err);

#endif
