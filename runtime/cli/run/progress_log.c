#include "runtime/cli/run/progress_log.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"
#include "runtime/cli/units.h"

#include <stdio.h>

/* The interval doubles, so that a new job soon shows life, and a long one leaves a short log. */
#define FIRST_INTERVAL (10 * SECOND)
#define LONGEST_INTERVAL (300 * SECOND)

progress_log progress_log_begin(bool is_on, progress_point start, uint64_t last_position) {
    return (progress_log){is_on, last_position, FIRST_INTERVAL, clock_now(), start};
}

bool progress_log_is_due(const progress_log *self) {
    return self->is_on && clock_now() - self->logged_at >= self->interval;
}

void progress_log_write(progress_log *self, progress_point now) {
    const uint64_t time = clock_now(), samples = now.position - self->logged.position;
    const double seconds = clock_seconds(time - self->logged_at);
    riffle_error line = {0}; /* only its message is used, so that the line goes out in one write */
    error_append(&line, "%s step %s: sample %s, %s tokens; %s tokens/s, waiting %s of the time",
                 utc_now().text, units_exact((long long)now.step).text,
                 units_exact((long long)now.position).text, units_count((double)now.tokens).text,
                 units_count((double)(now.tokens - self->logged.tokens) / seconds).text,
                 units_share(clock_seconds(now.waited - self->logged.waited) / seconds).text);
    if (self->last_position != UINT64_MAX && self->last_position > now.position && samples > 0)
        error_append(
            &line, "; about %s left",
            units_duration((double)(self->last_position - now.position) / (double)samples * seconds)
                .text);
    fprintf(stderr, "riffle run: %s\n", line.message);
    self->logged = now;
    self->logged_at = time;
    self->interval = min_u64(2 * self->interval, LONGEST_INTERVAL);
}
