/* One line on stderr that rewrites itself, for long work on a terminal. The main thread updates it.
 * It is a plain value, which owns nothing. */
#ifndef RUNTIME_CLI_PROGRESS_H
#define RUNTIME_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    const char *unit;
    uint64_t first, last; /* `last` is UINT64_MAX if the work has no known end */
    uint64_t began, next_drawing;
    bool is_visible, was_drawn;
} progress;

/* Only rank 0 draws. */
progress progress_begin(int rank, const char *unit, uint64_t first, uint64_t last);
void progress_update(progress *self, uint64_t reached);

/* Wipes the line. */
void progress_end(const progress *self);

#endif
