/* DIR/model.bin, beside Riffle's checkpoints. It holds the whole model, so any layout can read it:
 * as doubles, the step and then each layer's weights, Adam's means and its mean squares. */
#ifndef PARALLEL_CHECKPOINT_H
#define PARALLEL_CHECKPOINT_H

#include "trainer.h"

/* Collective, between optimizer steps. */
void checkpoint_save(trainer *self, const char *dir);

/* Collective. Does nothing if `dir` has no model. */
void checkpoint_resume(trainer *self, const char *dir);

#endif
