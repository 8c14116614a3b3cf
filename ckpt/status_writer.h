/* Keeps the status file up to date on a thread of its own, so that neither a slow disk nor a full
 * one touches the training or the saves. It has no timer: it writes only what it is given, and if
 * the disk lags, only the latest of that.
 *
 * Only rank 0 has one. The trainer's thread calls it, except where said. It owns its thread, two
 * snapshots and the last news. */
#ifndef CKPT_STATUS_WRITER_H
#define CKPT_STATUS_WRITER_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct status_writer status_writer;

typedef struct status_writer_spec {
    size_t snapshot_bytes;
    /* Makes the news on the writer's thread, and must not wait for anything. Returns NULL when out
     * of memory. If the process exits, a `state` of "running" is changed to "exited". */
    json_t *(*render)(const void *snapshot, const void *context);
    const void *context;
} status_writer_spec;

riffle_status status_writer_create(const status_writer_spec *spec, status_writer **out,
                                   riffle_error *err);

/* Accepts NULL. Afterwards `context` is not used, even if a write is stuck. */
void status_writer_destroy(status_writer *self);

/* Copies the snapshot, in place of any that still waits, and returns at once. Unless `writes`, it
 * waits for the next status_writer_use_folder. */
void status_writer_post(status_writer *self, const void *snapshot, bool writes);

/* For any thread, once `job` has the absolute folder `dir`. The latest news goes there now, and so
 * does all that follows. */
void status_writer_use_folder(status_writer *self, const char *dir, uint64_t job);

/* Drops a snapshot that still waits. False if the thread is using one, and so what it points at. */
bool status_writer_release(status_writer *self);

/* Waits for the thread, but no longer than `timeout`, and only once for a write that is stuck. */
void status_writer_await(status_writer *self, uint64_t timeout);

/* Fails with the first write that has failed, once. */
riffle_status status_writer_check(status_writer *self, riffle_error *err);

#endif
