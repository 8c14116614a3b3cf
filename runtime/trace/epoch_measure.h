/* How many samples a source has in an epoch and still to come, and what they pad, mask and drop.
 *
 * Under `concat` that is arithmetic. Otherwise it is found from the bounds of some rows or groups
 * of documents, which it reads on the caller's thread. It keeps nothing. */
#ifndef RUNTIME_TRACE_EPOCH_MEASURE_H
#define RUNTIME_TRACE_EPOCH_MEASURE_H

#include "runtime/engine/sample_cursor.h"

typedef struct epoch_measure {
    /* Of an ordinary epoch. */
    uint64_t samples;
    double padding_share; /* of the inputs */
    double dropped_share; /* of the stored tokens */

    /* Of what follows the cursor in its epoch. */
    struct {
        uint64_t samples;
        double padding_share, masked_share;
    } rest;
    uint64_t samples_left; /* until the source runs out, or UINT64_MAX */
} epoch_measure;

riffle_status epoch_measure_take(sample_cursor *reader, uint32_t source, const source_plan *plan,
                                 const cursor *at, epoch_measure *out, riffle_error *err);

#endif
