#include "runtime/cli/progress.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INTERVAL (250 * MILLISECOND)
#define WIPE_LINE "\r\033[K"

progress progress_begin(int rank, const char *unit, uint64_t first, uint64_t last) {
    const uint64_t now = clock_now();
    /* mpirun gives its ranks a pipe for stderr, and a terminal for stdout even when its own goes to
     * a file. So ask about the launcher's stderr too. */
    char link[64], target[16] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/2", (int)getppid());
    const bool launcher_has_terminal = getenv("OMPI_COMM_WORLD_SIZE") &&
                                       readlink(link, target, sizeof target - 1) > 0 &&
                                       strncmp(target, "/dev/pts/", strlen("/dev/pts/")) == 0;
    return (progress){.unit = unit,
                      .first = first,
                      .last = last,
                      .began = now,
                      .next_drawing = now + INTERVAL,
                      .is_visible = rank == 0 && (isatty(STDERR_FILENO) || launcher_has_terminal)};
}

void progress_update(progress *self, uint64_t reached) {
    const uint64_t now = self->is_visible ? clock_now() : 0;
    if (now < self->next_drawing || reached <= self->first)
        return;
    self->next_drawing = now + INTERVAL;
    self->was_drawn = true;
    const double rate = (double)(reached - self->first) / clock_seconds(now - self->began);
    if (self->last == UINT64_MAX)
        fprintf(stderr, WIPE_LINE "%" PRIu64 " %s, %.0f a second", reached, self->unit, rate);
    else
        fprintf(stderr, WIPE_LINE "%" PRIu64 " of %" PRIu64 " %s, about %.0f s left",
                min_u64(reached, self->last), self->last, self->unit,
                (double)(self->last - min_u64(reached, self->last)) / rate);
}

void progress_end(const progress *self) {
    if (self->was_drawn)
        fputs(WIPE_LINE, stderr);
}
