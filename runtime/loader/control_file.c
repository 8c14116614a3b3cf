#include "runtime/loader/control_file.h"

#include "base/files.h"
#include "ckpt/json_parts.h"
#include "runtime/settings/weights.h"

#include <xxhash.h>

#define CONTROL_BYTES_MAX (4 * MIB)

void control_file_clear(control_file *self) {
    free(self->path);
    free(self->edit);
}

static uint64_t hash_of(const char *text, size_t bytes) {
    return XXH3_64bits(text, bytes) | 1;
}

/* An edit is handed on as JSON, since that is UTF-8 whatever the file's encoding. */
static riffle_status make_edit(control_file *self, const history *history, const change *last,
                               const weight_list *weights, uint64_t hash, riffle_error *err) {
    if (history_check_weights(history, last, weights, err) != RIFFLE_OK) {
        error_prepend(err, "%s: ", self->path);
        return err->status;
    }
    json_t *edit =
        json_pack("{so so}", "hash", json_of_id(hash), "weights", weights_to_json(weights));
    self->edit = json_dumps(edit, JSON_COMPACT);
    json_decref(edit);
    return self->edit ? RIFFLE_OK : FAIL_MEMORY(err);
}

riffle_status control_file_read(control_file *self, const history *history, const change *last,
                                const notifier *notices, riffle_error *err) {
    const job_settings *job = &history->catalog->job;
    free(self->edit);
    self->edit = NULL;
    if (!self->path || job->replay)
        return RIFFLE_OK;
    char *text = NULL;
    size_t bytes = 0;
    riffle_error why;
    riffle_status status =
        file_read_with_timeout(self->path, CONTROL_BYTES_MAX, READ_MAY_BE_ABSENT | READ_NO_PIPE,
                               settings_timeout(job), &text, &bytes, &why);
    if (status == RIFFLE_ERR_TIMEOUT) {
        *err = why;
        return status;
    }
    /* A file that cannot be read has no content to hash, so it is known by the kind of failure. */
    uint64_t hash = text ? hash_of(text, bytes) : 2 * (uint64_t)status;
    if (text && hash != self->applied && hash != self->refused) {
        weight_list weights;
        status = weights_of_control(text, bytes, self->path, &weights, &why);
        /* An editor may have emptied the file, and be about to write it. */
        if (status == RIFFLE_OK && weights.count > 0)
            status = make_edit(self, history, last, &weights, hash, &why);
        weight_list_clear(&weights);
        if (status == RIFFLE_OK)
            self->refused = 0;
        if (status == RIFFLE_ERR_MEMORY) /* that says nothing of the edit, so it is tried again */
            hash = 2 * (uint64_t)status;
    }
    free(text);
    if (status != RIFFLE_OK && self->refused != hash) {
        notify(notices, "the control file is ignored, and the weights stay: %s", why.message);
        self->refused = hash;
    }
    return RIFFLE_OK;
}

static riffle_status list_weights(json_t *all, weight_list *list, riffle_error *err) {
    TRY(ARRAY_RESERVE(list, json_object_size(all), err));
    const char *name;
    json_t *weight;
    json_object_foreach(all, name, weight) {
        named_weight *item = &list->items[list->count++];
        *item = (named_weight){strdup(name), {.digits = (uint64_t)json_integer_value(weight)}};
        if (!item->name)
            return FAIL_MEMORY(err);
    }
    return RIFFLE_OK;
}

riffle_status control_file_parse_edit(const char *text, weight_list *weights, uint64_t *hash,
                                      riffle_error *err) {
    json_error_t problem;
    json_t *edit = json_loads(text, 0, &problem);
    if (!edit && !problem.text[0])
        return FAIL_MEMORY(err);
    *hash = json_id_at(edit, "hash");
    const riffle_status status =
        *hash ? list_weights(json_object_get(edit, "weights"), weights, err)
              : FAIL(err, RIFFLE_ERR_USAGE,
                     "riffle_control_apply: give it the very text from riffle_control_read");
    json_decref(edit);
    return status;
}
