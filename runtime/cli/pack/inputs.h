/* The inputs of `riffle pack`, as one array of tokens. Unlike other subcommands, it takes text too,
 * keeps the order given, and leaves out its own output. All ranks call it on the main thread. The
 * result owns a corpus. */
#ifndef RUNTIME_CLI_PACK_INPUTS_H
#define RUNTIME_CLI_PACK_INPUTS_H

#include "runtime/cli/inputs.h"

typedef struct pack_inputs {
    corpus corpus;        /* of one source */
    file_details details; /* the eos, vocabulary size and tokenizer that all files agree on */
    size_t file_count;    /* without companions */
    bool is_text;
} pack_inputs;

/* Collective. Clear the corpus even after a failure. */
riffle_status pack_inputs_open(pack_inputs *self, communicator *comm, const arguments *given,
                               riffle_error *err);

#endif
