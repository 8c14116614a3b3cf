/* Estimates what a run asks of storage, with its caches and without. It is arithmetic on a forecast
 * whose sources are filled in, on the caller's thread. */
#ifndef RUNTIME_TRACE_READ_FORECAST_H
#define RUNTIME_TRACE_READ_FORECAST_H

#include "riffle_plan.h"
#include "runtime/catalog/catalog.h"

/* Sets `cache_bytes`, `cache_bytes_for_all` and `cached_share`, from the replicas that `view` has.
 */
riffle_status read_forecast_size_caches(riffle_forecast *view, const catalog *catalog,
                                        const riffle_config *config, bool is_collective,
                                        riffle_error *err);

/* Sets the requests and the bytes, and adds warnings. */
riffle_status read_forecast_count(riffle_forecast *view, const catalog *catalog,
                                  const riffle_config *config, bool is_collective,
                                  string_list *warnings, riffle_error *err);

#endif
