/* The requests that wait out their latency, sorted by when they are due.
 *
 * They wait in a list and not in threads, so any number can be in flight, and the imitation
 * takes little of the CPU that it helps to measure. The server's only thread uses the list,
 * which owns its entries. */
#ifndef SLURM_SLOWFS_DELAYS_H
#define SLURM_SLOWFS_DELAYS_H

#include <fuse_lowlevel.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct delayed {
    struct delayed *earlier, *later;
    uint64_t due;
    void (*answer)(const struct delayed *);
    fuse_req_t request;
    int file;
    size_t size;
    off_t offset;
} delayed;

typedef struct delays {
    uint64_t spacing; /* the least time between two requests; 0 for no cap */
    uint64_t next_start;
    delayed *first, *last;
    uint64_t in_flight, most_in_flight;
} delays;

/* Copies `request`, to be answered `latency` after the cap lets it start. False if memory is short.
 */
bool delays_add(delays *list, delayed request, uint64_t latency);

/* Answers one request if it is due. Returns the time until the next is, or UINT64_MAX. */
uint64_t delays_answer(delays *list);

#endif
