#include "ckpt/checksummed_json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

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

riffle_status checksummed_json_encode(json_t *document, size_t flags, char **text,
                                      riffle_error *err) {
    char checksum[CHECKSUM_SIZE];
    TRY(compute_checksum(document, checksum, err));
    if (json_object_set_new(document, "checksum", json_string(checksum)) != 0)
        return FAIL_MEMORY(err);
    char *dumped = json_dumps(document, flags);
    const int length = dumped ? asprintf(text, "%s\n", dumped) : -1;
    free(dumped);
    return length < 0 ? FAIL_MEMORY(err) : RIFFLE_OK;
}

static riffle_status check_checksum(json_t *document, riffle_error *err) {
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

riffle_status checksummed_json_decode(const char *text, size_t bytes, json_t **document,
                                      riffle_error *err) {
    json_error_t problem;
    *document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &problem);
    /* Running out of memory must not pass for damage. jansson gives no reason for it. */
    if (!*document && (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory))
        return FAIL_MEMORY(err);
    if (!*document)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it is cut short or garbled (byte %d: %s)",
                    problem.position, problem.text);
    const riffle_status status = check_checksum(*document, err);
    if (status != RIFFLE_OK) {
        json_decref(*document);
        *document = NULL;
    }
    return status;
}
