/* Sorts listed files into token files and what lies beside them: masks, labels, indexes and caches.
 * A companion has its token file's name, but with a word such as "mask" or "label" in place of one
 * such as "token" or "text". It is looked for in the token file's folder, even if the user's glob
 * does not match it, so that no mask is lost.
 *
 * It runs on the thread that lists the files, and keeps nothing. */
#ifndef IO_PAIRING_H
#define IO_PAIRING_H

#include "io/format.h"
#include "io/listing.h"
#include "io/siblings.h"

/* Leaves only token files in `files`, each with its companions, and refuses a folder or glob that
 * has files of several kinds. `named` has, by file_part, the files that the user gave for a part,
 * one for each token file. A listing that grows ends before the first file that its name
 * shows to be unfinished. */
riffle_status pairing_run(listing *files, listing named[PART_INDEX], const read_options *options,
                          folder_cache *folders, riffle_error *err);

#endif
