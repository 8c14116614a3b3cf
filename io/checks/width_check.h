/* Bare tokens read at the wrong width are still numbers, and often valid ids. But they have
 * patterns that no text has, which this looks for. */
#ifndef IO_CHECKS_WIDTH_CHECK_H
#define IO_CHECKS_WIDTH_CHECK_H

#include "io/format.h"

/* Refuses a `dtype` that the file's content contradicts. Errors leave out the path. */
riffle_status width_check(const probed_file *file, token_encoding encoding, riffle_error *err);

#endif
