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

/* Riffle makes the structs below, and adds fields at their ends. */

/* What one value of `carry_over` would make of the rest of a source's epoch. */
typedef struct riffle_carry_over_cost {
    uint64_t longest_context, tokens;
    double masked_share; /* of those tokens: the ones that are no label */
} riffle_carry_over_cost;

typedef struct riffle_source_forecast {
    const char *name, *packing;
    const char *read_by; /* "collective" (MPI-IO) or "independent" */
    uint64_t files;
    uint64_t tokens, samples;             /* in one epoch */
    uint64_t samples_given, tokens_given; /* within the budget, as are the next two */
    double epochs_given;
    double share; /* of the samples; for a resume, of those after the checkpoint */

    /* How many tokens the whole job has had by then, whatever the budget; or RIFFLE_NEVER. The
     * first is right to within a few of the source's samples; for a resume, it is of the epoch that
     * the source is in. */
    uint64_t first_epoch_ends_at_tokens, runs_out_at_tokens;

    double padding_share;      /* of its inputs */
    double read_amplification; /* how many times more is read or inflated than is used */
    int32_t is_estimate;       /* under the document packings, `samples` is taken from 16 groups */
    uint64_t excluded_tokens;  /* of `tokens`, by the source's `exclude` list */
    double dropped_share;      /* of `tokens`, by `tail: drop`, `overlong` and the length filters */

    /* Where it stands at the checkpoint, or at sample 0. What is left counts whole samples. */
    double epochs_at_start;
    uint64_t tokens_left_in_epoch, tokens_left;           /* the second may be RIFFLE_NEVER */
    double padding_share_in_epoch, masked_share_in_epoch; /* of what is left of that epoch */
    const riffle_carry_over_cost *join, *mask; /* NULL unless a longer seq_len leaves that choice */
} riffle_source_forecast;

typedef struct riffle_resume_forecast {
    uint64_t step, samples, tokens, seq_len; /* of the checkpoint */
    size_t notice_count, refusal_count;
    const char *const *notices;  /* what changes, as riffle_restore would say it */
    const char *const *refusals; /* why riffle_restore would fail: one for each such source */
} riffle_resume_forecast;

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
    const riffle_resume_forecast *resume;         /* NULL from riffle_plan */

    /* A rank's `cache_size`, or what it would get on this machine; 0 without a cache. It is not
     * part of `memory_bytes`. */
    uint64_t cache_bytes;
    uint64_t cache_bytes_for_all; /* the `cache_size` that would hold the whole corpus */
    double cached_share;          /* of the corpus, in the caches of one exchange group */
    /* Estimates of the whole job's reads of tokens, from here to the end of the budget. */
    double requests, requests_without_cache;
    double read_bytes, read_bytes_without_cache;
} riffle_forecast;

/* Local, and needs no loader. Opens the sources, and follows the settings and their schedule from
 * sample 0, with no journal, for a budget of `tokens`. With 0 it takes the whole stream, or of an
 * endless one as many tokens as the sources hold. `replicas` only decides the memory and the reads;
 * 0 stands for one full exchange group. The caller passes *out to riffle_forecast_free. */
RIFFLE_API riffle_status riffle_plan(const riffle_config *config, uint64_t tokens,
                                     uint64_t replicas, riffle_forecast **out, riffle_error *err);

/* The same from `step` of the checkpoint folder `dir`, or from RIFFLE_NEWEST. It writes nothing, so
 * a job may be running there. The budget and all totals count from the start of the run.
 *
 * It succeeds even if the resume would be refused. Then `resume` has the refusals, the sources have
 * their `tokens` and the costs of `carry_over`, and every figure of the run is 0. */
RIFFLE_API riffle_status riffle_plan_resume(const riffle_config *config, const char *dir,
                                            uint64_t step, uint64_t tokens, uint64_t replicas,
                                            riffle_forecast **out, riffle_error *err);

/* Frees its texts and sources too. Accepts NULL. */
RIFFLE_API void riffle_forecast_free(riffle_forecast *forecast);

#ifdef __cplusplus
}
#endif

#endif
