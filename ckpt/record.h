/* A checkpoint file's content: a header that says who saved it and when, around the loader's state.
 * What the state holds is for runtime/history/. Any thread may call this, and it keeps nothing. */
#ifndef CKPT_RECORD_H
#define CKPT_RECORD_H

#include "base/error.h"
#include "ckpt/reader_figures.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { RECORD_VERSION = 1, RECORD_BYTES_MAX = 64 << 20 };

typedef struct record {
    uint64_t run;        /* follows from the settings and data that the run began with */
    uint64_t generation; /* 1 for a fresh start; each resume begins a higher one */
    uint64_t step;
    uint64_t revision; /* how often the generation had just saved that same step */
    int rank;
    reader_figures reader; /* for `riffle status`; a resume does not look at it */
    json_t *state;         /* what the loader saved */
    /* Decoding copies these from the state, to compare the files of one step. */
    uint64_t position, last_change;
} record;

/* Whether `self` is the later save. */
bool record_outranks(const record *self, const record *other);

/* Whether both are at one place in one stream. */
bool record_is_at(const record *self, const record *other);

/* The caller frees *text, which ends in a line break and a NUL. */
riffle_status record_encode(const record *self, char **text, riffle_error *err);

/* Any damage is RIFFLE_ERR_CHECKPOINT, and a newer format RIFFLE_ERR_SETTINGS. After success the
 * caller owns out->state. */
riffle_status record_decode(const char *text, size_t bytes, record *out, riffle_error *err);

#endif
