/* DIR/status.json: the latest news of the job that writes a checkpoint folder, for an operator.
 * What the news holds is for runtime/. Nothing that resumes a run reads this file.
 *
 * The calls block, so Riffle's own threads make them. They keep nothing. */
#ifndef CKPT_STATUS_FILE_H
#define CKPT_STATUS_FILE_H

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

#define STATUS_NAME "status.json"

/* Replaces the file by a rename, and does not flush it. It writes nothing, and succeeds, unless the
 * folder is still that of `job`; see owner.h. */
riffle_status status_file_write(const char *dir, uint64_t job, json_t *news, riffle_error *err);

/* *news is NULL if there is no such file. Any damage is RIFFLE_ERR_CHECKPOINT. The error names the
 * file. */
riffle_status status_file_read(const char *dir, json_t **news, riffle_error *err);

#endif
