/* Tells `riffle-requeue` at which sample a job begins, so that it can stop a job whose restarts get
 * nowhere. Rank 0 calls it at its first batch, on the trainer's thread. It keeps nothing. */
#ifndef RUNTIME_LOADER_PROGRESS_FILE_H
#define RUNTIME_LOADER_PROGRESS_FILE_H

#include <stdint.h>

/* Appends the position to the file that RIFFLE_PROGRESS_FILE names, if there is one. A failure or
 * a stall must not hurt the training, so it is ignored. */
void progress_file_note(uint64_t position, uint64_t timeout);

#endif
