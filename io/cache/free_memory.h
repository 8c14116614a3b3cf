/* Finds how much more memory this process could take: what its node has available, or less where a
 * cgroup limits it, as Slurm's and a container's do. Any thread may call it. */
#ifndef IO_CACHE_FREE_MEMORY_H
#define IO_CACHE_FREE_MEMORY_H

#include <stdint.h>

/* In bytes, or 0 if the kernel does not say. The page cache counts as free. /proc and /sys are
 * looked for under `root`, which is "" except in tests. */
uint64_t free_memory(const char *root);

#endif
