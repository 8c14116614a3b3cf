/* One rank's state in `riffle pack`, which pack.c and bounds.c share on the main thread. It owns
 * the inputs, their readers and the buffers for one block. */
#ifndef RUNTIME_CLI_PACK_PACKER_H
#define RUNTIME_CLI_PACK_PACKER_H

#include "io/formats/native.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "runtime/cli/pack/inputs.h"

typedef struct packer {
    job *job;
    communicator *comm;
    const char *output;
    pack_inputs inputs;
    native_spec spec;
    struct {
        char path[PATH_MAX];
        native_offsets extents;
    } partial;
    int fd;
    gather *reads;
    void *block;       /* room for a block of compact tokens */
    uint64_t *entries; /* and for one of the index */
    int bounds_from;   /* a value of --bounds */
    bounds *stored_bounds;
    uint64_t ends_before, ends; /* found by `eos`: by lower ranks, and by this one so far */
} packer;

/* Collective. Chooses where the bounds come from, and counts the documents. */
riffle_status pack_bounds_count(packer *self, const arguments *given, riffle_error *err);

/* Records the ends among a block's tokens, which are in `block`. A rank gives its blocks in order.
 */
riffle_status pack_bounds_note(packer *self, uint64_t block, riffle_error *err);

/* Collective, once what was noted is on the disk. Completes the index and its checksums. */
riffle_status pack_bounds_finish(packer *self, riffle_error *err);

#endif
