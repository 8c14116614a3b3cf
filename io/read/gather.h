/* Many wanted pieces of a corpus, read in few requests: sorted by file and offset, merged where
 * they touch, and delivered as compact tokens. For one thread at a time.
 *
 * A round is: gather_reset, gather_add for each piece, gather_sort, then the reads. */
#ifndef IO_READ_GATHER_H
#define IO_READ_GATHER_H

#include "io/read/file_pool.h"

typedef struct gather gather;
typedef struct mpi_io_files mpi_io_files;

typedef struct gather_totals {
    uint64_t bytes, ranges; /* asked of storage */
    uint64_t retries;       /* reads and opens that were made again */
} gather_totals;

/* `scattered` says that the next round's pieces won't follow this one's. Room for `pieces` a
 * round is made now; more are taken too. */
riffle_status gather_create(const corpus *corpus, bool scattered, size_t extents, gather **out,
                            riffle_error *err);
void gather_destroy(gather *self);

/* The part of destroying that can stall. */
void gather_close_files(gather *self);

/* From now on, pieces of these files can be read with the group. Fails if this rank cannot open
 * them all. MPI-IO reads one range after another, so with `may_leave`, this rank reads its pieces
 * independently for as long as storage keeps it waiting. */
riffle_status gather_share(gather *self, mpi_io_files *shared, bool may_leave, riffle_error *err);

/* Whether it does so now. Any thread may ask. */
bool gather_has_left_group(const gather *self);

void gather_reset(gather *self);

/* Wants `count` tokens of a source, from `first`, in `compact`. If `with_group` is false, they are
 * read independently even from a shared file. */
riffle_status gather_add(gather *self, uint32_t source, uint64_t first, uint64_t count,
                         void *compact, bool with_group, riffle_error *err);

/* The same for any plane, always read independently. A mask comes as flags, in compact values.
 * PLANE_LABELS is only for a source that has labels. */
riffle_status gather_add_plane(gather *self, uint32_t source, token_plane plane, uint64_t first,
                               uint64_t count, void *compact, riffle_error *err);

void gather_sort(gather *self);

/* Reads the pieces that need no other rank. */
riffle_status gather_read_independent(gather *self, riffle_error *err);

/* How many collective calls this rank needs on each shared file. */
void gather_count_calls(gather *self, uint64_t *calls);

/* Collective, with the group's largest `calls`. After most failures it still makes every call.
 * After one inside MPI-IO it cannot, and sets `out_of_step`. */
riffle_status gather_read_collective(gather *self, const uint64_t *calls, bool *out_of_step,
                                     riffle_error *err);

/* A whole round of one piece. */
riffle_status gather_read_one(gather *self, uint32_t source, uint64_t first, uint64_t count,
                              void *compact, riffle_error *err);

/* For reading arrays as they are stored, between rounds. */
file_pool *gather_pool(const gather *self);

/* The file being read right now, or NULL. Any thread may ask. */
const char *gather_current_path(const gather *self);

/* For a thread that waits for this one, and can help meanwhile. */
read_queue *gather_queue(const gather *self);

/* Since the last reset. */
gather_totals gather_round_totals(const gather *self);

#endif
