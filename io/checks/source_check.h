/* Checks that the probed files of each source belong together. Every rank runs it while a job
 * opens, once it has all the layouts. It runs on the watchdog's thread, and keeps nothing. */
#ifndef IO_CHECKS_SOURCE_CHECK_H
#define IO_CHECKS_SOURCE_CHECK_H

#include "io/corpus.h"

/* Refuses tokens that are there twice, a folder of several formats, and a mask or labels that only
 * some of the files have. */
riffle_status source_check(const corpus *corpus, riffle_error *err);

#endif
