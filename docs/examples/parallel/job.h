/* Helpers that the CPU and the CUDA trainer share: settings, allocation and fatal errors. */
#ifndef PARALLEL_JOB_H
#define PARALLEL_JOB_H

#include <riffle_mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where Riffle's calls describe their failures. */
extern riffle_error err;

/* Prints the message, and ends all ranks. */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

/* Returns RIFFLE_OK and RIFFLE_END, and ends the job on any other status. */
riffle_status check(riffle_status status);

/* Returns zeroed memory, or ends the job if there is none. */
void *allocate(size_t count, size_t size);

/* Parses a command-line argument that must be a whole number. `name` is for the error message. */
int parse_count(const char *name, const char *text);

/* Loads a settings file, and applies `overrides`: KEY=VALUE strings, ending with NULL. */
riffle_config *load_settings(const char *path, char **overrides);

#ifdef __cplusplus
}
#endif

#endif
