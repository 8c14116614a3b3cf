/* The sealed JSON document that a checkpoint is: format name, version, content and checksum. */
#ifndef CKPT_RECORD_H
#define CKPT_RECORD_H

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

enum { RECORD_VERSION = 1, RECORD_BYTES_MAX = 64 << 20 };

typedef struct record {
    uint64_t generation; /* 1 for a fresh start; each resume begins a higher one */
    uint64_t step;
    int rank;
    json_t *state; /* what the loader saved; ckpt/ does not look inside */
} record;

/* The caller frees *text, which ends in a line break and a NUL. */
riffle_status record_encode(const record *self, char **text, riffle_error *err);

/* Any damage is RIFFLE_ERR_CHECKPOINT, and a newer format RIFFLE_ERR_SETTINGS. After success the
 * caller owns out->state. */
riffle_status record_decode(const char *text, size_t bytes, record *out, riffle_error *err);

#endif
