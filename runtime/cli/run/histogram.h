/* Quantiles of any number of durations, to an eighth of their size, in fixed memory. `riffle run`
 * counts its waits with it. A histogram is a plain value, for one thread. */
#ifndef RUNTIME_CLI_RUN_HISTOGRAM_H
#define RUNTIME_CLI_RUN_HISTOGRAM_H

#include <stdint.h>

enum { HISTOGRAM_STEPS = 8, HISTOGRAM_BINS = 62 * HISTOGRAM_STEPS };

/* Zeroed is empty. */
typedef struct histogram {
    uint64_t total, counts[HISTOGRAM_BINS];
} histogram;

static inline void histogram_add(histogram *self, uint64_t value) {
    unsigned shift = 0;
    while (value >> shift >= UINT64_C(2) * HISTOGRAM_STEPS)
        shift++;
    self->counts[(uint64_t)shift * HISTOGRAM_STEPS + (value >> shift)]++;
    self->total++;
}

/* The least value of the bin that holds that quantile. */
static inline uint64_t histogram_quantile(const histogram *self, double fraction) {
    uint64_t bin = 0;
    for (uint64_t seen = self->counts[0]; (double)seen < fraction * (double)self->total;)
        seen += self->counts[++bin];
    if (bin < UINT64_C(2) * HISTOGRAM_STEPS)
        return bin;
    return (HISTOGRAM_STEPS + bin % HISTOGRAM_STEPS) << (bin / HISTOGRAM_STEPS - 1);
}

#endif
