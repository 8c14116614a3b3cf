/* One rank's state in `riffle pack`, which the files of this folder share on the main thread. It
 * owns the inputs, their readers and the buffers for one block. */
#ifndef RUNTIME_CLI_PACK_PACKER_H
#define RUNTIME_CLI_PACK_PACKER_H

#include "io/exclusions.h"
#include "io/formats/native.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "runtime/cli/inputs.h"

typedef struct packer {
    job *job;
    communicator *comm;
    const arguments *given;
    const char *output;
    corpus inputs;        /* of one source */
    file_details details; /* the eos, vocabulary size and tokenizer that all inputs agree on */
    bool is_text;
    exclusions excluded;
    uint64_t excluded_tokens;
    /* For each excluded range, the number in the output of the token after it; then UINT64_MAX. */
    uint64_t *seams;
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
    uint64_t ends_before, ends; /* of documents: found by lower ranks, and by this one so far */
} packer;

/* Collective. Fills in `inputs`, `details` and `is_text`. Clear `inputs` even after a failure. */
riffle_status pack_inputs_open(packer *self, riffle_error *err);

/* Collective. Fills in `excluded`, `excluded_tokens` and `seams`. */
riffle_status pack_exclude_open(packer *self, riffle_error *err);

/* The first seam at or after that token of the output. */
const uint64_t *pack_seam_from(const packer *self, uint64_t token);

/* Reads one plane of a block of the output, into `block`. */
riffle_status pack_read_block(packer *self, token_plane plane, uint64_t block, riffle_error *err);

/* Collective. Chooses where the bounds come from, and counts the documents. */
riffle_status pack_bounds_count(packer *self, riffle_error *err);

/* Records the ends among a block's tokens, which are in `block`. A rank gives its blocks in order.
 */
riffle_status pack_bounds_note(packer *self, uint64_t block, riffle_error *err);

/* Collective. Records the ends of stored documents or of files, if exclusions have moved them. */
riffle_status pack_bounds_note_moved(packer *self, riffle_error *err);

/* Collective, once what was noted is on the disk. Completes the index and its checksums. */
riffle_status pack_bounds_finish(packer *self, riffle_error *err);

#endif
