/* The oracle: the stream as docs/stream.md words it, sample by sample, with whole tables. It shares
 * no code with the library. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REFERENCE_SOURCES_MAX = 6 };

/* Zeroed fields take the defaults. */
typedef struct reference_source {
    const char *name;
    uint64_t tokens, weight, epochs;
    uint64_t from_percent, to_percent;
    bool has_eos;
} reference_source;

typedef struct reference_job {
    uint64_t seq_len, seed;
    const char *shuffle;
    uint64_t block_samples, window_blocks;
    reference_source sources[REFERENCE_SOURCES_MAX + 1]; /* by name; a NULL name ends them */
} reference_job;

typedef struct reference_sample {
    int source;
    uint64_t first, count; /* tokens of that source */
} reference_sample;

enum { REFERENCE_EOS = 7 };

/* Tokens count their own offsets, from a start of their source's own, with an eos now and then. */
uint32_t reference_token(int source, uint64_t offset);

uint64_t reference_permute(uint64_t size, uint64_t key, int rounds, uint64_t index);
uint64_t reference_derive(uint64_t parent, uint64_t value);

/* Writes the first `limit` samples, or fewer if the stream ends, and returns how many. */
size_t reference_stream(const reference_job *job, reference_sample *samples, size_t limit);

/* The first sample that `replica` gets from the call at `position`. */
uint64_t reference_first_sample(uint64_t seed, uint64_t position, int replica, int replicas,
                                int batch);

#endif
