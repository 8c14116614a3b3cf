/* A stand-in for CUDA and NCCL, for tests on a machine with no GPU. It never ships.
 *
 * Each stream is a thread that does its work late, after random pauses. Beside that, vector clocks
 * track what must happen before what, so a missing wait fails on every run and not by luck. GPU
 * memory cannot be touched from the host. A broken rule prints "gpu double: ..." and aborts.
 *
 *   DOUBLE_GPUS        how many there are (8)
 *   DOUBLE_CONTEXTS    on how many of them the process may make a context (1)
 *   DOUBLE_DRIVER      the CUDA version of the driver, such as 11040
 *   DOUBLE_NCCL        NCCL's version, such as 22501
 *   DOUBLE_FAIL        a function that returns an error once, or * for any
 *   DOUBLE_FAIL_AFTER  how many such calls succeed first
 *   DOUBLE_FAIL_RANK   the MPI rank where that happens; all if unset */
#ifndef CUDA_TESTS_DOUBLE_DOUBLE_H
#define CUDA_TESTS_DOUBLE_DOUBLE_H

#include <stdint.h>

/* The calling thread's calls so far that allocate, or that wait for or poll the GPU. */
uint64_t double_slow_calls(void);

/* Allocations, streams, events and communicators that exist now. */
int64_t double_live_objects(void);

/* Counts for DOUBLE_FAIL_AFTER from now. Returns whether a call was failed since the last time. */
int double_rearm(void);

#endif
