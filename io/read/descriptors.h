/* How many token files a process may keep open. Opening a file again costs the metadata server far
 * more than keeping it open does, but the trainer needs descriptors too.
 *
 * Any thread may call these. They keep no state but the process's limit. */
#ifndef IO_READ_DESCRIPTORS_H
#define IO_READ_DESCRIPTORS_H

#include <stdint.h>

/* Each open file takes memory on the file system's servers, so there is a bound at any limit.
 * runtime/python/riffle/_descriptors.py and slurm/riffle_scale/model.py have these numbers too. */
enum { DESCRIPTORS_MAX = 65536, DESCRIPTOR_LIMIT_PER_FILE = 2 };

/* The soft limit of `ulimit -n`. */
uint64_t descriptors_limit(void);

/* How many all the loaders of a process may keep open together, under such a limit. */
uint64_t descriptors_budget(uint64_t limit);

/* Raises the soft limit as far as is allowed and of use. It is for programs: the library leaves
 * the limit alone. */
void descriptors_raise_limit(void);

/* Returns `fd`, or a descriptor that replaces it. select() takes only the first 1,024, so where the
 * limit allows, most of those are left to the trainer. */
int descriptors_move_up(int fd, uint64_t limit);

#endif
