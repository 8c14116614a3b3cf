/* Saves and resumes the model together with the loader.
 *
 * The model goes into DIR/model.bin, beside Riffle's checkpoints. That file holds the whole model,
 * so that any layout can read it. It is an array of doubles: the step, and then for each layer its
 * weights, Adam's means and Adam's mean squares. */
#ifndef PARALLEL_CHECKPOINT_H
#define PARALLEL_CHECKPOINT_H

#include "trainer.h"

/* Collective. Call it between optimizer steps. */
void checkpoint_save(trainer *self, const char *dir);

/* Collective. Does nothing if `dir` has no model. */
void checkpoint_resume(trainer *self, const char *dir);

#endif
