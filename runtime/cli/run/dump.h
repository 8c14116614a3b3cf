/* What `riffle run` makes of the rows that it gets, so that two runs can be compared: a file of
 * them for --dump, and a hash for --digest. The main thread calls it. A dump owns its rank's
 * file. */
#ifndef RUNTIME_CLI_RUN_DUMP_H
#define RUNTIME_CLI_RUN_DUMP_H

#include "base/files.h"
#include "runtime/cli/trainer.h"

#include <stdio.h>

/* Zeroed, it takes every call and writes nothing. */
typedef struct dump {
    FILE *file;
    char path[PATH_MAX];
} dump;

riffle_status dump_open(dump *self, const char *prefix, int rank, riffle_error *err);
riffle_status dump_batch(dump *self, const trainer *trainer, riffle_error *err);
riffle_status dump_flush(dump *self, riffle_error *err);
void dump_close(dump *self);

/* A sum over tokens, each hashed with its sample's number and its column. So the digests of any
 * parts of a stream add up, modulo 2^64, to that of the whole. */
uint64_t digest_batch(const trainer *trainer);

#endif
