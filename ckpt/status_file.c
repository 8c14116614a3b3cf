#include "ckpt/status_file.h"

#include "base/files.h"
#include "base/watchdog.h"
#include "ckpt/checksummed_json.h"
#include "ckpt/json_parts.h"
#include "ckpt/owner.h"
#include "ckpt/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_NAME "riffle-status"
enum { STATUS_VERSION = 1 };

static riffle_status write_new(const char *path, const char *text, riffle_error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    const riffle_status status = file_write_at(fd, path, text, strlen(text), 0, err);
    return close(fd) != 0 && status == RIFFLE_OK ? FAIL_ERRNO(err, "%s: cannot write", path)
                                                 : status;
}

static riffle_status replace(const char *dir, const char *text, riffle_error *err) {
    char path[PATH_MAX], temporary[PATH_MAX];
    TRY(path_format(path, err, "%s/" STATUS_NAME, dir));
    TRY(path_format(temporary, err, "%s/." STATUS_NAME ".tmp", dir));
    riffle_status status = write_new(temporary, text, err);
    if (status == RIFFLE_OK && rename(temporary, path) != 0)
        status = FAIL_ERRNO(err, "%s: cannot replace", path);
    if (status != RIFFLE_OK)
        unlink(temporary);
    return status;
}

riffle_status status_file_write(const char *dir, uint64_t job, json_t *news, riffle_error *err) {
    owner found;
    TRY(owner_read(dir, &found, err));
    if (found.generation == 0 || (found.job != 0 && found.job != job))
        return RIFFLE_OK;
    json_t *document = json_pack("{ss si so}", "format", FORMAT_NAME, "version", STATUS_VERSION,
                                 "job_id", json_of_id(job));
    char *text = NULL;
    riffle_status status = json_object_update(document, news) == 0
                               ? checksummed_json_encode(document, JSON_INDENT(1), &text, err)
                               : FAIL_MEMORY(err);
    json_decref(document);
    TRY(status);
    status = replace(dir, text, err);
    free(text);
    return status;
}

static riffle_status check_format(const json_t *news, riffle_error *err) {
    const json_int_t version = json_integer_value(json_object_get(news, "version"));
    if (strcmp(text_at(news, "format"), FORMAT_NAME) != 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it is not a Riffle status file");
    if (version > STATUS_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it has format version %lld, and this Riffle reads up to %d; upgrade", version,
                    STATUS_VERSION);
    return RIFFLE_OK;
}

riffle_status status_file_read(const char *dir, json_t **news, riffle_error *err) {
    *news = NULL;
    char path[PATH_MAX], *text;
    size_t bytes;
    TRY(path_format(path, err, "%s/" STATUS_NAME, dir));
    watchdog_note(path);
    struct stat info;
    if (stat(path, &info) != 0)
        return errno == ENOENT ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot read", path);
    if (!S_ISREG(info.st_mode))
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "%s: it is no regular file", path);
    TRY(file_read_whole(path, RECORD_BYTES_MAX, &text, &bytes, err));
    riffle_status status = checksummed_json_decode(text, bytes, news, err);
    free(text);
    if (status == RIFFLE_OK)
        status = check_format(*news, err);
    if (status == RIFFLE_OK)
        return RIFFLE_OK;
    json_decref(*news);
    *news = NULL;
    error_prepend(err, "%s: ", path);
    return status;
}
