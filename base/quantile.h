/* The medians and other quantiles that benchmarks report. Any thread may call these, on values that
 * it owns. */
#ifndef BASE_QUANTILE_H
#define BASE_QUANTILE_H

#include "base/arithmetic.h"

#include <stdlib.h>

static inline int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Sorts `values`. `fraction` 0.5 gives the median. */
static inline double quantile(double *values, size_t count, double fraction) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[min_u64((size_t)(fraction * (double)count), count - 1)];
}

#endif
