/* Where and when this process runs, for messages and for the files that tell an operator so. Any
 * thread may call these, and they keep nothing. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <stdint.h>
#include <time.h>

/* Printable ASCII, so that it is safe in JSON and on a terminal. */
typedef struct host_name {
    char text[72];
} host_name;

host_name host_name_of(const char *text);
host_name process_host(void);

/* 0 outside a Slurm job. */
uint64_t process_slurm_job(void);

/* A time of day as text, such as 2025-03-01T12:00:00Z. */
typedef struct utc_time {
    char text[32];
} utc_time;

utc_time utc_of(time_t time);
utc_time utc_now(void);

/* How many seconds ago `text` was. Negative if it is no such time, and 0 if it is still to come,
 * as it may be by another host's clock. */
int64_t utc_seconds_since(const char *text);

#endif
