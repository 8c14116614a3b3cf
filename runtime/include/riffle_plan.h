/* Working out a run before it starts: how many steps it has, what it takes from each source, and
 * how much memory it needs. `riffle plan` prints the same. The conventions of riffle.h hold. */
#ifndef RIFFLE_PLAN_H
#define RIFFLE_PLAN_H

#include "riffle.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In place of a count of tokens, for something that does not happen. */
#define RIFFLE_NEVER UINT64_MAX

/* Riffle makes this struct and the next, and adds fields at their ends. */
typedef struct riffle_source_forecast {
    const char *name, *packing;
    const char *read_by; /* "collective" (MPI-IO) or "independent" */
    uint64_t files;
    uint64_t tokens, samples;             /* in one epoch */
    uint64_t samples_given, tokens_given; /* within the budget, as are the next two */
    double epochs_given;
    double share; /* of the samples */

    /* How many tokens the whole job has had by then, whatever the budget; or RIFFLE_NEVER. The
     * first is right to within a few of the source's samples. */
    uint64_t first_epoch_ends_at_tokens, runs_out_at_tokens;

    double padding_share;      /* of its inputs */
    double read_amplification; /* how many times more is read or inflated than is used */
    int32_t is_estimate;       /* under the document packings, `samples` is taken from 16 groups */
    uint64_t excluded_tokens;  /* of `tokens`, by the source's `exclude` list */
} riffle_source_forecast;

typedef struct riffle_forecast {
    uint64_t tokens, samples; /* of the run: the budget, or less if the stream ends before it */
    uint64_t ends_at_tokens;  /* the stream, whatever the budget; or RIFFLE_NEVER */
    double padding_share;
    const char *engine; /* that riffle_open_mpi would use */
    uint64_t replicas;
    uint64_t memory_bytes; /* about the most that a reading rank takes on the host */
    size_t source_count, warning_count;
    const riffle_source_forecast *const *sources; /* numbered as by riffle_get_source */
    const char *const *warnings;                  /* sentences, such as on too many epochs */
} riffle_forecast;

/* Local, and needs no loader. Opens the sources, and follows the settings and their schedule from
 * sample 0, with no journal, for a budget of `tokens`. With 0 it takes the whole stream, or of an
 * endless one as many tokens as the sources hold. `replicas` only decides `memory_bytes`; 0 stands
 * for one full exchange group. The caller passes *out to riffle_forecast_free. */
RIFFLE_API riffle_status riffle_plan(const riffle_config *config, uint64_t tokens,
                                     uint64_t replicas, riffle_forecast **out, riffle_error *err);

/* Frees its texts and sources too. Accepts NULL. */
RIFFLE_API void riffle_forecast_free(riffle_forecast *forecast);

#ifdef __cplusplus
}
#endif

#endif
