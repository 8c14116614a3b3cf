#include "ckpt/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define FORMAT_NAME "riffle-checkpoint"
enum { CHECKSUM_SIZE = 17 };

/* Over a canonical form, so that a change of line endings or indentation is no damage. */
static riffle_status compute_checksum(const json_t *document, char checksum[CHECKSUM_SIZE],
                                      riffle_error *err) {
    char *canonical = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS);
    if (!canonical)
        return FAIL_MEMORY(err);
    snprintf(checksum, CHECKSUM_SIZE, "%016" PRIx64, XXH3_64bits(canonical, strlen(canonical)));
    free(canonical);
    return RIFFLE_OK;
}

static riffle_status seal(json_t *document, char **text, riffle_error *err) {
    char checksum[CHECKSUM_SIZE];
    TRY(compute_checksum(document, checksum, err));
    if (json_object_set_new(document, "checksum", json_string(checksum)) != 0)
        return FAIL_MEMORY(err);
    char *dumped = json_dumps(document, JSON_INDENT(1));
    const int length = dumped ? asprintf(text, "%s\n", dumped) : -1;
    free(dumped);
    return length < 0 ? FAIL_MEMORY(err) : RIFFLE_OK;
}

riffle_status record_encode(const record *self, char **text, riffle_error *err) {
    json_t *document = json_pack("{ss si sI sI si sO}", "format", FORMAT_NAME, "version",
                                 RECORD_VERSION, "generation", (json_int_t)self->generation, "step",
                                 (json_int_t)self->step, "rank", self->rank, "state", self->state);
    const riffle_status status = document ? seal(document, text, err) : FAIL_MEMORY(err);
    json_decref(document);
    return status;
}

static riffle_status check_seal(json_t *document, riffle_error *err) {
    const char *claim = json_string_value(json_object_get(document, "checksum"));
    if (!claim)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it has no checksum");
    char claimed[CHECKSUM_SIZE + 1], actual[CHECKSUM_SIZE];
    snprintf(claimed, sizeof claimed, "%s", claim);
    json_object_del(document, "checksum");
    TRY(compute_checksum(document, actual, err));
    if (strcmp(claimed, actual) != 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "its checksum does not match");
    return RIFFLE_OK;
}

static riffle_status unpack(json_t *document, record *out, riffle_error *err) {
    TRY(check_seal(document, err));
    const char *format;
    json_int_t version, generation, step;
    if (json_unpack(document, "{ss sI}", "format", &format, "version", &version) != 0 ||
        strcmp(format, FORMAT_NAME) != 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it is not a Riffle checkpoint");
    if (version > RECORD_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it has format version %lld, and this Riffle reads up to %d; upgrade", version,
                    RECORD_VERSION);
    if (json_unpack(document, "{sI sI si so}", "generation", &generation, "step", &step, "rank",
                    &out->rank, "state", &out->state) != 0 ||
        generation < 1 || generation == INT64_MAX || step < 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "a field is missing or out of range");
    out->generation = (uint64_t)generation;
    out->step = (uint64_t)step;
    json_incref(out->state);
    return RIFFLE_OK;
}

riffle_status record_decode(const char *text, size_t bytes, record *out, riffle_error *err) {
    json_error_t problem;
    json_t *document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &problem);
    if (!document)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it is cut short or garbled (line %d: %s)",
                    problem.line, problem.text);
    const riffle_status status = unpack(document, out, err);
    json_decref(document);
    if (status != RIFFLE_OK)
        out->state = NULL;
    return status;
}
