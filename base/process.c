#include "base/process.h"

#include "base/arithmetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define UTC_FORMAT "%Y-%m-%dT%H:%M:%SZ"

host_name host_name_of(const char *text) {
    host_name name = {""};
    snprintf(name.text, sizeof name.text, "%s", text);
    for (char *c = name.text; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return name;
}

host_name process_host(void) {
    host_name name = {""};
    gethostname(name.text, sizeof name.text - 1);
    return host_name_of(name.text);
}

uint64_t process_slurm_job(void) {
    const char *id = getenv("SLURM_JOB_ID");
    return id ? min_u64(strtoull(id, NULL, 10), COUNT_MAX) : 0;
}

utc_time utc_of(time_t time) {
    utc_time written = {""};
    struct tm parts;
    if (gmtime_r(&time, &parts))
        strftime(written.text, sizeof written.text, UTC_FORMAT, &parts);
    return written;
}

utc_time utc_now(void) {
    return utc_of(time(NULL));
}

int64_t utc_seconds_since(const char *text) {
    struct tm parts = {0};
    const char *end = text ? strptime(text, UTC_FORMAT, &parts) : NULL;
    if (!end || *end)
        return -1;
    const int64_t seconds = time(NULL) - timegm(&parts);
    return seconds > 0 ? seconds : 0;
}
