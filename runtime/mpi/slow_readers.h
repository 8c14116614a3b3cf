/* Ranks the readers of a job by how busy they are, so that a report can name a slow node. All read
 * about as much, so the one that spends the most time on it is the slowest.
 *
 * The trainer's thread gathers, and any thread may describe the result, which is plain data. */
#ifndef RUNTIME_MPI_SLOW_READERS_H
#define RUNTIME_MPI_SLOW_READERS_H

#include "ckpt/reader_figures.h"
#include "runtime/mpi/comm.h"

#include <jansson.h>

enum { SLOW_READERS_NAMED = 3 };

/* Zeroed is none. */
typedef struct slow_readers {
    int ranks, readers;                         /* that were compared, and how many of them read */
    reader_figures slowest[SLOW_READERS_NAMED]; /* the slowest first */
    reader_figures median, longest_wait;
} slow_readers;

/* Collective. */
riffle_status slow_readers_gather(communicator *ranks, const reader_figures *own, slow_readers *out,
                                  riffle_error *err);

/* Sorts `all`. */
slow_readers slow_readers_of(reader_figures *all, int count);

/* As the status file holds it; NULL when out of memory. */
json_t *slow_readers_encode(const slow_readers *self);

/* Zeroed if `stored` is NULL. */
slow_readers slow_readers_decode(json_t *stored);

/* The `readers` of a report; NULL when out of memory. */
json_t *slow_readers_describe(const slow_readers *self);

#endif
