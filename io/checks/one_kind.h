/* A folder or a glob gives files of one kind, as far as their names tell. */
#ifndef IO_CHECKS_ONE_KIND_H
#define IO_CHECKS_ONE_KIND_H

#include "io/listing.h"

/* For files whose companions have been taken out. Leaves out caches, and refuses any other file
 * that is unlike the token files of its folder or glob. */
riffle_status one_kind_check(listing *files, riffle_error *err);

#endif
