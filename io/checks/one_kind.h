/* Checks by their names that the files of a folder or a glob are of one kind, so that a stray index
 * or mask is not trained on as tokens. It runs on the thread that lists the files, and keeps
 * nothing. */
#ifndef IO_CHECKS_ONE_KIND_H
#define IO_CHECKS_ONE_KIND_H

#include "io/listing.h"

/* Call this once the companions are taken out. It drops caches from the listing, and refuses any
 * other file that is unlike the token files of its folder or glob. */
riffle_status one_kind_check(listing *files, riffle_error *err);

#endif
