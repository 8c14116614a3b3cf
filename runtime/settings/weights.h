/* Checks and converts weights by source name, whether they come from the settings, the control file
 * or a call. It runs on the caller's thread, and the caller owns each result. */
#ifndef RUNTIME_SETTINGS_WEIGHTS_H
#define RUNTIME_SETTINGS_WEIGHTS_H

#include "runtime/settings/config.h"

/* For qsort and bsearch, over names or over structs that begin with one. */
int compare_by_name(const void *a, const void *b);

/* Refuses a name that is not among the sorted `names` or comes twice, and weights that are all 0.
 */
riffle_status weights_check(const weight_list *weights, const char *const *names, size_t count,
                            riffle_error *err);

/* The same shares as whole numbers in lowest terms, so that equal shares look equal. The caller
 * frees them. NULL when out of memory, as for the next two. */
uint64_t *weights_to_whole(const weight_list *weights);

/* An object of those numbers by name, without those that are 0. */
json_t *weights_to_json(const weight_list *weights);

/* An array of {at_tokens, weights}. */
json_t *schedule_to_json(const schedule_list *schedule);

/* The weights in a control file; none if it is empty. Clear `weights` even after a failure. */
riffle_status weights_of_control(const char *text, size_t bytes, const char *file,
                                 weight_list *weights, riffle_error *err);

#endif
