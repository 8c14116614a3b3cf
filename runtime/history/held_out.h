/* Keeps a later stage of a run from training on what an earlier one held out. A state has no paths,
 * so it knows those tokens by their hash, and a resume compares that with the first tokens of each
 * source that joins the run.
 *
 * These read no file and keep nothing. */
#ifndef RUNTIME_HISTORY_HELD_OUT_H
#define RUNTIME_HISTORY_HELD_OUT_H

#include "runtime/history/state.h"

/* Adds to `wanted` what held_out_check needs the catalog to have read. */
riffle_status held_out_want(const catalog *catalog, const run_state *saved, prefix_list *wanted,
                            riffle_error *err);

/* Refuses source `s` if it would give tokens that a source of `saved` held out. If it states a
 * `holdout` of its own, the user has decided, and gets a notice. */
riffle_status held_out_check(const catalog *catalog, uint32_t s, const run_state *saved,
                             string_list *notices, riffle_error *err);

#endif
