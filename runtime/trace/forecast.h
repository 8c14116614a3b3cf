/* A dry run of a stream. Sources with groups take part with an estimate of an epoch's samples. */
#ifndef RUNTIME_TRACE_FORECAST_H
#define RUNTIME_TRACE_FORECAST_H

#include "runtime/loader/loader.h"

#define FORECAST_NEVER UINT64_MAX

typedef struct source_forecast {
    uint64_t epoch_samples;
    double padding_share;
    bool is_estimate;
    uint64_t given; /* within the budget */
    /* Positions, whatever the budget. The first is right to a few of the source's samples. */
    uint64_t first_epoch_end, exhausted_at;
} source_forecast;

typedef struct forecast {
    uint64_t samples; /* within the budget */
    uint64_t end;
    stream_stop stop;
    source_forecast *sources; /* the caller frees them, even after a failure */
} forecast;

/* For a loader at its start. `tokens` is UINT64_MAX for the whole stream, or for as many as the
 * sources hold if that is endless. */
riffle_status forecast_make(forecast *self, riffle_loader *loader, uint64_t tokens,
                            riffle_error *err);

#endif
