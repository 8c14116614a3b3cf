/* The work behind riffle_folder_status: joins a checkpoint folder's status file, its newest
 * checkpoint and its journal into one report. Each may be missing or damaged, and the report then
 * does without it, and says so. It runs on the caller's thread, and writes and keeps nothing. */
#ifndef RUNTIME_TRACE_FOLDER_STATUS_H
#define RUNTIME_TRACE_FOLDER_STATUS_H

#include "base/error.h"

#include <jansson.h>

/* docs/status.md lists the keys. The caller owns *report. */
riffle_status folder_status_make(const char *dir, json_t **report, riffle_error *err);

#endif
