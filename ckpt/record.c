#include "ckpt/record.h"

#include "ckpt/checksummed_json.h"
#include "ckpt/json_parts.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define FORMAT_NAME "riffle-checkpoint"

bool record_outranks(const record *self, const record *other) {
    if (self->generation != other->generation)
        return self->generation > other->generation;
    return self->step != other->step ? self->step > other->step : self->revision > other->revision;
}

bool record_is_at(const record *self, const record *other) {
    return self->run == other->run && self->position == other->position &&
           self->last_change == other->last_change;
}

static bool put_reader(json_t *document, const reader_figures *reader) {
    return reader->elapsed == 0 ||
           json_object_set_new(document, "reader", reader_figures_encode(reader)) == 0;
}

riffle_status record_encode(const record *self, char **text, riffle_error *err) {
    json_t *document =
        json_pack("{ss si so sI sI sI si sO}", "format", FORMAT_NAME, "version", RECORD_VERSION,
                  "run", json_of_id(self->run), "generation", (json_int_t)self->generation, "step",
                  (json_int_t)self->step, "revision", (json_int_t)self->revision, "rank",
                  self->rank, "state", self->state);
    const riffle_status status = document && put_reader(document, &self->reader)
                                     ? checksummed_json_encode(document, JSON_INDENT(1), text, err)
                                     : FAIL_MEMORY(err);
    json_decref(document);
    return status;
}

/* The first release wrote no `run`. There the settings that no resume may change stand for it. */
static riffle_status name_run(record *self, riffle_error *err) {
    const json_t *settings = json_object_get(self->state, "settings");
    char *text = json_dumps(settings ? settings : json_null(), JSON_SORT_KEYS | JSON_ENCODE_ANY);
    if (!text)
        return FAIL_MEMORY(err);
    self->run = XXH3_64bits(text, strlen(text)) | 1;
    free(text);
    return RIFFLE_OK;
}

static riffle_status unpack(json_t *document, record *out, riffle_error *err) {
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
    out->revision = (uint64_t)json_integer_value(json_object_get(document, "revision"));
    out->position = (uint64_t)json_integer_value(json_object_get(out->state, "position"));
    out->last_change = json_id_at(json_object_get(out->state, "journal"), "last_change");
    out->reader = reader_figures_decode(json_object_get(document, "reader"));
    out->run = json_id_at(document, "run");
    if (out->run == 0)
        TRY(name_run(out, err));
    json_incref(out->state);
    return RIFFLE_OK;
}

riffle_status record_decode(const char *text, size_t bytes, record *out, riffle_error *err) {
    json_t *document;
    TRY(checksummed_json_decode(text, bytes, &document, err));
    const riffle_status status = unpack(document, out, err);
    json_decref(document);
    if (status != RIFFLE_OK)
        out->state = NULL;
    return status;
}
