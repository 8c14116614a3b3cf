#include "ckpt/owner.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/process.h"
#include "ckpt/checksummed_json.h"
#include "ckpt/folder.h"
#include "ckpt/json_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_NAME "riffle-owner"
enum { OWNER_VERSION = 1 };

void owner_describe_process(owner *self) {
    char since[32], job[48] = "";
    struct tm now;
    strftime(since, sizeof since, "%F %T UTC", gmtime_r(&(time_t){time(NULL)}, &now));
    self->slurm_job = process_slurm_job();
    if (self->slurm_job)
        snprintf(job, sizeof job, "Slurm job %" PRIu64 ", ", self->slurm_job);
    snprintf(self->who, sizeof self->who, "%sprocess %d on %s, started %s", job, getpid(),
             process_host().text, since);
}

static riffle_status unpack(json_t *document, const char *path, owner *out, riffle_error *err) {
    const char *format, *who;
    json_int_t version, generation, saved, newest, highest;
    if (json_unpack(document, "{ss sI}", "format", &format, "version", &version) != 0 ||
        strcmp(format, FORMAT_NAME) != 0)
        return RIFFLE_OK;
    if (version > OWNER_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s: it has format version %lld, and this Riffle reads up to %d; upgrade", path,
                    version, OWNER_VERSION);
    if (json_unpack(document, "{sI sI sI sI ss}", "generation", &generation, "saved_generation",
                    &saved, "newest_step", &newest, "highest_step", &highest, "who", &who) != 0 ||
        generation < 1 || (uint64_t)generation > COUNT_MAX)
        return RIFFLE_OK;
    *out = (owner){.run = json_id_at(document, "run"),
                   .generation = (uint64_t)generation,
                   .job = json_id_at(document, "job"),
                   .saved_generation = (uint64_t)saved,
                   .newest_step = (uint64_t)newest,
                   .highest_step = (uint64_t)highest};
    const json_t *resumed = json_object_get(document, "resumed_step");
    out->resumed_end = json_is_integer(resumed) ? (uint64_t)json_integer_value(resumed) + 1 : 0;
    out->slurm_job = (uint64_t)json_integer_value(json_object_get(document, "slurm_job"));
    snprintf(out->who, sizeof out->who, "%s", who);
    return RIFFLE_OK;
}

riffle_status owner_read(const char *dir, owner *out, riffle_error *err) {
    *out = (owner){0};
    char path[PATH_MAX], *text;
    size_t bytes;
    TRY(path_format(path, err, "%s/" OWNER_NAME, dir));
    riffle_status status = file_read_whole(path, MIB, &text, &bytes, err);
    if (status != RIFFLE_OK)
        return status == RIFFLE_ERR_DATA || file_has_vanished(status) ? RIFFLE_OK : status;
    json_t *document;
    status = checksummed_json_decode(text, bytes, &document, err);
    free(text);
    if (status == RIFFLE_OK)
        status = unpack(document, path, out, err);
    json_decref(document);
    return status == RIFFLE_ERR_CHECKPOINT ? RIFFLE_OK : status;
}

static riffle_status write_text(const char *dir, const owner *self, int rank, const char *text,
                                riffle_error *err) {
    char path[PATH_MAX], temporary[PATH_MAX];
    TRY(path_format(path, err, "%s/" OWNER_NAME, dir));
    TRY(path_format(temporary, err, "%s/.owner-%" PRIx64 "-%d.tmp", dir, self->job, rank));
    for (int attempt = 1;; attempt++) {
        bool vanished;
        const riffle_status status = folder_replace_file(path, temporary, text, &vanished, err);
        if (!vanished || attempt == FILE_WRITE_ATTEMPTS)
            return status;
    }
}

riffle_status owner_write(const char *dir, const owner *self, int rank, riffle_error *err) {
    json_t *document = json_pack(
        "{ss si ss sI so so sI so sI sI sI}", "format", FORMAT_NAME, "version", OWNER_VERSION,
        "who", self->who, "slurm_job", (json_int_t)self->slurm_job, "job", json_of_id(self->job),
        "run", json_of_id(self->run), "generation", (json_int_t)self->generation, "resumed_step",
        self->resumed_end ? json_integer((json_int_t)(self->resumed_end - 1)) : json_null(),
        "saved_generation", (json_int_t)self->saved_generation, "newest_step",
        (json_int_t)self->newest_step, "highest_step", (json_int_t)self->highest_step);
    char *text = NULL;
    riffle_status status =
        document ? checksummed_json_encode(document, JSON_INDENT(1), &text, err) : FAIL_MEMORY(err);
    json_decref(document);
    TRY(status);
    status = write_text(dir, self, rank, text, err);
    free(text);
    return status;
}

riffle_status owner_refuse(const char *dir, const owner *other, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                "%s: another job has taken this folder over (%s); let only one job write there. "
                "To look at a running job's checkpoint, restore it and save elsewhere, as `riffle "
                "run --from` does",
                dir, other->who);
}
