/* Under `grows`, tells from names alone where a source's finished files end: at a copying tool's
 * temporary name, at a gap in the numbering, or at a file whose named companion has not arrived.
 * unfinished_files.h goes on from there, by content.
 *
 * It runs on the thread that lists the files, and keeps nothing. */
#ifndef IO_CHECKS_UNFINISHED_NAMES_H
#define IO_CHECKS_UNFINISHED_NAMES_H

#include "io/listing.h"

/* Takes the temporary files out of a sorted listing, and notes those that they will become. It also
 * looks for hidden ones, and for those that a glob will match only after they are renamed. */
riffle_status unfinished_drop_temporary(listing *files, riffle_error *err);

/* Ends a sorted listing of token files, and the listings of their named companions by file_part,
 * before the first file that is unfinished or missing. It fails if that leaves none. */
riffle_status unfinished_end_listings(listing *files, listing named[PART_INDEX], riffle_error *err);

#endif
