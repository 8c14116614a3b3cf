/* Job-wide decisions: the control file, and when to stop. */
#include "base/watchdog.h"
#include "runtime/abi/public_struct.h"
#include "runtime/loader/loader.h"
#include "runtime/settings/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define CONTROL_BYTES_MAX (4 * MIB)

static uint64_t hash_of(const char *text, size_t bytes) {
    return XXH3_64bits(text, bytes) | 1;
}

static void refuse_once(riffle_loader *self, uint64_t hash, const riffle_error *why) {
    if (self->control.refused != hash)
        notify(&self->own_notices, "the control file is ignored, and the weights stay: %s",
               why->message);
    self->control.refused = hash;
}

/* An edit is handed on as JSON: that is UTF-8, whatever the file's encoding. */
static riffle_status judge_edit(riffle_loader *self, const char *text, size_t bytes,
                                riffle_error *err) {
    const char *path = self->control.path;
    weight_list weights;
    riffle_status status = weights_of_control(text, bytes, path, &weights, err);
    /* An editor may have emptied the file, and be about to write it. */
    if (status == RIFFLE_OK && weights.count > 0) {
        status = loader_check_weights(self, &weights, err);
        if (status != RIFFLE_OK)
            error_prepend(err, "%s: ", path);
    }
    if (status == RIFFLE_OK && weights.count > 0) {
        json_t *edit = json_pack("{so so}", "hash", journal_id_to_json(hash_of(text, bytes)),
                                 "weights", weights_to_json(&weights));
        if (!(self->control.text = json_dumps(edit, JSON_COMPACT)))
            status = FAIL_MEMORY(err);
        json_decref(edit);
    }
    weight_list_clear(&weights);
    return status;
}

/* Leaves control.text NULL unless the file holds a new and good edit. Only a stall fails. */
static riffle_status read_control(riffle_loader *self, riffle_error *err) {
    free(self->control.text);
    self->control.text = NULL;
    if (!self->control.path || self->catalog.job.replay)
        return RIFFLE_OK;
    char *text = NULL;
    size_t bytes = 0;
    riffle_error why;
    const riffle_status reading =
        watchdog_read_file(self->control.path, CONTROL_BYTES_MAX, READ_MAY_BE_ABSENT | READ_NO_PIPE,
                           settings_timeout(&self->catalog.job), &text, &bytes, &why);
    if (reading == RIFFLE_ERR_TIMEOUT) {
        *err = why;
        return reading;
    }
    if (reading != RIFFLE_OK) {
        refuse_once(self, hash_of(why.message, strlen(why.message)), &why);
        return RIFFLE_OK;
    }
    const uint64_t hash = hash_of(text, bytes);
    if (text && hash != self->control.applied && hash != self->control.refused) {
        const riffle_status status = judge_edit(self, text, bytes, &why);
        if (status == RIFFLE_OK)
            self->control.refused = 0;
        else /* lack of memory says nothing of the edit, so it is judged again */
            refuse_once(self, status == RIFFLE_ERR_MEMORY ? hash_of("", 0) : hash, &why);
    }
    free(text);
    return RIFFLE_OK;
}

/* `list` borrows the names. */
static riffle_status list_edit(json_t *edit, weight_list *list, riffle_error *err) {
    if (journal_id_at(edit, "hash") == 0)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_control_apply: give it the very text from riffle_control_read");
    const char *name;
    json_t *weight;
    json_object_foreach(json_object_get(edit, "weights"), name, weight) {
        const named_weight named = {(char *)name, {.digits = (uint64_t)json_integer_value(weight)}};
        TRY(ARRAY_PUSH(list, named, err));
    }
    return RIFFLE_OK;
}

static riffle_status apply_edit(riffle_loader *self, communicator *ranks, const char *text,
                                bool *changed, riffle_error *err) {
    json_error_t problem;
    json_t *edit = json_loads(text, 0, &problem);
    weight_list weights = {0};
    riffle_status status =
        edit || problem.text[0] ? list_edit(edit, &weights, err) : FAIL_MEMORY(err);
    status = loader_set_weights(self, ranks, status, &weights, changed, err);
    if (status == RIFFLE_OK)
        self->control.applied = journal_id_at(edit, "hash");
    if (status == RIFFLE_OK && *changed)
        notify(&self->job_notices, "the weights change at sample %" PRIu64 ", by the control file",
               stream_position(self->stream));
    free(weights.items);
    json_decref(edit);
    return status;
}

riffle_status riffle_control_read(riffle_loader *loader, const char **text, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(text, err));
    const riffle_status status = read_control(loader, err);
    *text = loader->control.text;
    return loader_tag_rank(loader, status, err);
}

riffle_status riffle_control_apply(riffle_loader *loader, const char *text, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    bool changed;
    return text ? loader_tag_rank(loader,
                                  apply_edit(loader, loader->stream_comm, text, &changed, err), err)
                : RIFFLE_OK;
}

riffle_status loader_check_in_step(const riffle_loader *self, communicator *ranks,
                                   riffle_status status, uint64_t *values, size_t count,
                                   riffle_error *err) {
    enum { HIGHEST, LOWEST, ENTRY, OTHER_ENTRY, VALUES };
    uint64_t most[COMM_TABLE_MAXIMA_MAX] = {0};
    assert(VALUES + count <= LENGTH_OF(most));
    for (size_t i = 0; i < count; i++)
        most[VALUES + i] = values[i];
    if (loader_knows_position(self))
        most[LOWEST] = ~(most[HIGHEST] = stream_position(self->stream));
    /* Loaders that each opened as a job of their own may have different streams. */
    if (loader_knows_position(self) && self->job_comm->job_size > 1)
        most[OTHER_ENTRY] = ~(most[ENTRY] = entry_of(stream_last_change(self->stream))->change_id);
    TRY(comm_agree_with_maxima(ranks, status, most, LENGTH_OF(most), err));
    if (most[HIGHEST] > ~most[LOWEST])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks stand at different samples, %" PRIu64 " and %" PRIu64
                    "; make the same calls on every rank, and sync between optimizer steps",
                    ~most[LOWEST], most[HIGHEST]);
    if (most[ENTRY] > ~most[OTHER_ENTRY])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks have made different changes to the stream, or began with different "
                    "settings or data; make them the same on every rank, and restore the last "
                    "checkpoint");
    for (size_t i = 0; i < count; i++)
        values[i] = most[VALUES + i];
    return RIFFLE_OK;
}

/* `status` says whether this rank has `decision`. */
static riffle_status decide(riffle_loader *self, communicator *ranks, riffle_status status,
                            riffle_decision *decision, riffle_error *err) {
    enum { STOP, HAS_EDIT };
    if (status == RIFFLE_OK && ranks->rank == 0)
        status = read_control(self, err);
    uint64_t most[] = {
        [STOP] = decision->stop != 0, [HAS_EDIT] = ranks->rank == 0 && self->control.text};
    TRY(loader_check_in_step(self, ranks, status, most, LENGTH_OF(most), err));
    bool changed = false;
    if (most[HAS_EDIT]) {
        if (ranks->rank != 0) {
            free(self->control.text);
            self->control.text = NULL;
        }
        TRY(comm_broadcast_text(ranks, &self->control.text, err));
        TRY(apply_edit(self, ranks, self->control.text, &changed, err));
    }
    decision->stop = most[STOP] != 0;
    decision->weights_changed = changed;
    return RIFFLE_OK;
}

static riffle_status sync_over(riffle_loader *self, communicator *ranks, riffle_decision *given,
                               riffle_error *err) {
    riffle_decision whole = RIFFLE_DECISION_INIT;
    riffle_status status =
        given ? public_struct_read(STRUCT_DECISION, given, &whole, err) : RIFFLE_OK;
    status = decide(self, ranks, status, &whole, err);
    if (status == RIFFLE_OK && given)
        public_struct_write(given, &whole);
    return loader_tag_rank(self, status, err);
}

riffle_status riffle_sync(riffle_loader *loader, riffle_decision *decision, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    if (comm_is_connected(loader->job_comm) || loader->job_comm->job_size == 1)
        return sync_over(loader, loader->job_comm, decision, err);
    error_set(err, RIFFLE_ERR_USAGE,
              "riffle_sync needs riffle_open_mpi or riffle_open_with to reach the other ranks; "
              "or broadcast what riffle_control_read gives, and call riffle_control_apply");
    return loader_tag_rank(loader, err->status, err);
}

riffle_status riffle_sync_with(riffle_loader *loader, const riffle_collectives *ranks,
                               riffle_decision *decision, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    communicator *job_comm;
    TRY(loader_make_comm(ranks, settings_timeout(&loader->catalog.job), &job_comm, err));
    const riffle_status status = sync_over(loader, job_comm, decision, err);
    comm_destroy(job_comm);
    return status;
}
