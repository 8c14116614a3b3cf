/* What every program here needs: its settings, memory, and a way to fail. */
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

/* Dies of any status but RIFFLE_OK and RIFFLE_END. */
riffle_status check(riffle_status status);

/* Zeroed memory; never NULL. */
void *allocate(size_t count, size_t size);

/* An argument that must be a whole number. */
int parse_count(const char *name, const char *text);

/* A settings file, and then KEY=VALUE words up to a NULL. */
riffle_config *load_settings(const char *path, char **overrides);

#ifdef __cplusplus
}
#endif

#endif
