/* Catches a wrong `dtype`. Headerless tokens that are read at the wrong width are still numbers,
 * and often valid ids, but they have patterns that no text has.
 *
 * It runs on the thread that probes the file, and keeps nothing. */
#ifndef IO_CHECKS_WIDTH_CHECK_H
#define IO_CHECKS_WIDTH_CHECK_H

#include "io/format.h"

/* Refuses a `dtype` that the file's content contradicts. Errors leave out the path. */
riffle_status width_check(const probed_file *file, token_encoding encoding, riffle_error *err);

#endif
