/* Reads a corpus of one source to its end, to find damage, for `verify` and `pack`. The ranks share
 * the blocks of all files, and each reads on its main thread. It keeps nothing between calls. */
#ifndef RUNTIME_CLI_FILE_CHECK_H
#define RUNTIME_CLI_FILE_CHECK_H

#include "io/corpus.h"
#include "runtime/mpi/comm.h"

typedef enum check_depth {
    CHECK_REDUNDANCY, /* only what reading the tokens would not: checksums, Megatron's lengths */
    CHECK_ALL
} check_depth;

typedef struct check_outcome {
    uint64_t checksums; /* that this rank compared */
    uint64_t *digests;  /* NULL; or by file, a sum of the hashes of the blocks read here */
} check_outcome;

/* Collective. */
riffle_status file_check_run(const corpus *corpus, communicator *comm, check_depth depth,
                             check_outcome *outcome, riffle_error *err);

#endif
