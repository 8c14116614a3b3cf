/* Turns the many token ranges that a round needs into few reads. It cuts them at file boundaries
 * into extents, sorts those by file and offset, merges the ones that touch, and converts what was
 * read to compact tokens.
 *
 * One thread at a time uses a gather, which owns a corpus_reader and a staging buffer. A round is:
 * gather_reset, gather_add for each range, gather_read_independent, and any collective reads. */
#ifndef IO_READ_GATHER_H
#define IO_READ_GATHER_H

#include "base/span.h"
#include "io/read/corpus_reader.h"

typedef struct gather gather;

/* `scattered` says that the next round's ranges won't follow this one's. It makes room for
 * `extents` a round at once, and grows if a round has more. */
riffle_status gather_create(const corpus *corpus, bool scattered, size_t extents, gather **out,
                            riffle_error *err);
void gather_destroy(gather *self); /* accepts NULL */

corpus_reader *gather_reader(const gather *self);

void gather_reset(gather *self);

/* Asks for `count` values of a source's plane, from number `first`, to be put in `compact`. A mask
 * comes as the flags of mask_flags.h, and PLANE_LABELS is only for a source that has labels.
 *
 * With `with_group`, tokens are left to gather_read_collective if their file is read through
 * MPI-IO. The other planes are always read independently. */
riffle_status gather_add(gather *self, uint32_t source, token_plane plane, uint64_t first,
                         uint64_t count, void *compact, bool with_group, riffle_error *err);

/* Where these tokens of a source lie in the reader's cache, compact and checked, for as long as
 * that exists. NULL if they must be asked for. */
const char *gather_find_kept(const gather *self, uint32_t source, span tokens);

/* Sorts all the extents, and reads those that need no other rank. */
riffle_status gather_read_independent(gather *self, riffle_error *err);

/* Counts the collective calls that this rank needs on each of MPI_IO_FILES_MAX files. */
void gather_count_calls(gather *self, uint64_t *calls);

/* Collective, with the largest `calls` of the group. After a failure it still makes every call, so
 * that the ranks stay in step, unless mpi_io_has_failed. */
riffle_status gather_read_collective(gather *self, const mpi_io_files *shared,
                                     const uint64_t *calls, riffle_error *err);

/* A whole round of one range. */
riffle_status gather_read_one(gather *self, uint32_t source, token_plane plane, uint64_t first,
                              uint64_t count, void *compact, riffle_error *err);

/* What was read since the last reset. */
read_totals gather_round_totals(const gather *self);

#endif
