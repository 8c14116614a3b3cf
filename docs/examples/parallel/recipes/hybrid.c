/* Data, tensor, context and pipeline parallelism together.
 *
 * Set `layout: {tp: T, cp: C, pp: P}`. Every T x C x P ranks make one replica. */
#include "recipe.h"

static void accumulate(trainer *self) {
    run_pipeline(self, split_forward, split_backward);
}

const recipe hybrid = {.name = "hybrid",
                       .takes_tp = true,
                       .takes_pp = true,
                       .choose_part = split_if_block,
                       .accumulate = accumulate,
                       .update = sum_gradients_and_update};
