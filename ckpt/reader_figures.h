/* How one rank's reading has gone of late. It is plain data, which ranks send to each other and
 * leave in their checkpoint files, so that the slowest can be named. */
#ifndef CKPT_READER_FIGURES_H
#define CKPT_READER_FIGURES_H

#include "base/process.h"

#include <jansson.h>
#include <stdbool.h>

/* Over `elapsed` nanoseconds of the rank's own clock. Zeroed is none. */
typedef struct reader_figures {
    uint64_t elapsed, reading, waited, bytes;
    int32_t rank;
    bool reads; /* false on a rank that gets its rows from a sibling, or none */
    host_name host;
} reader_figures;

/* NULL when out of memory. */
json_t *reader_figures_encode(const reader_figures *self);

/* Zeroed if `stored` is NULL or malformed. */
reader_figures reader_figures_decode(json_t *stored);

#endif
