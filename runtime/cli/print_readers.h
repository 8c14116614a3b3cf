/* Prints the slowest readers, in the same way for `run` and `status`. It keeps nothing. */
#ifndef RUNTIME_CLI_PRINT_READERS_H
#define RUNTIME_CLI_PRINT_READERS_H

#include <jansson.h>

/* `readers` is from slow_readers_describe. It prints nothing unless there are several to compare.
 */
void print_readers(const json_t *readers);

#endif
