/* Opens the token files that `pack`, `verify` and `inspect` are given, as a corpus of one source.
 * The flags stand for a source's settings, so the files are read as a loader would read them. It
 * runs on the main thread, and the caller owns the corpus. */
#ifndef RUNTIME_CLI_INPUTS_H
#define RUNTIME_CLI_INPUTS_H

#include "io/corpus.h"
#include "runtime/cli/command.h"

/* The flags that say how to read them. */
#define INPUT_FLAGS                                                                                \
    "dtype", "dataset", "no-loss-mask", "mask-dataset", "mask-path", "labels-dataset",             \
        "labels-path", "padding-dataset", "padding-path", "positions-dataset", "positions-path",   \
        "ignore-label", "invert-mask", "no-invert-mask", "partial-mask", "mix-tokenizers"

/* The options that those flags stand for. They share the flags' texts. */
read_options inputs_options(const arguments *given);

/* Adds the files of an operand: a file, a folder or a glob, from the working folder. */
riffle_status inputs_list(listing *files, const char *operand, riffle_error *err);

/* Local. Leaves only token files in `files`, and makes them the source of an empty corpus. */
riffle_status inputs_add(corpus *corpus, const arguments *given, const read_options *options,
                         listing *files, riffle_error *err);

/* Collective. Fails unless all ranks give one count of files. */
riffle_status inputs_agree_on_count(communicator *comm, uint64_t files, riffle_error *err);

/* Collective. Probes and measures the corpus, each file on one rank, and compares the files'
 * tokenizers. `details` describes the first file, without any fact about the tokenizer that the
 * files record differently. */
riffle_status inputs_probe(corpus *corpus, communicator *comm, const arguments *given,
                           file_details *details, riffle_error *err);

/* Prints the notices that this rank's reads have left, such as on a long run of zeros. */
void inputs_warn_of_reads(corpus *corpus);

#endif
