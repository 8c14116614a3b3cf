/* libFuzzer targets. $FUZZ_TARGET picks one. They work in the current folder, on the files that
 * test_fuzz.py has put there. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "riffle.h"

#include <stdbool.h>

typedef void fuzz_target(const uint8_t *data, size_t bytes);

fuzz_target fuzz_header, fuzz_megatron, fuzz_datatrove, fuzz_tree, fuzz_filters;
fuzz_target fuzz_settings, fuzz_value, fuzz_control, fuzz_exclude, fuzz_checkpoint, fuzz_journal;

/* Changes one value of a JSON text in place, and returns the new size; 0 if it is no JSON. */
size_t mutate_json(uint8_t *data, size_t bytes, size_t room, unsigned seed);

void put_file(const char *path, const void *data, size_t bytes);

/* Whether the call succeeded. It aborts if a failure left no message in `problem`. */
bool succeeds(riffle_status status);
extern riffle_error problem;

/* NULL if Riffle refuses the settings or the files. */
riffle_loader *open_job(const char *settings);
void take_batches(riffle_loader *loader);

#endif
