/* riffle_sync and the control file's calls: decisions that all ranks must make at the same sample,
 * which are whether to stop and whether the weights change. */
#include "runtime/abi/public_struct.h"
#include "runtime/loader/loader.h"

#include <inttypes.h>

static riffle_status read_control(riffle_loader *self, riffle_error *err) {
    return control_file_read(&self->control, &self->history, stream_last_change(self->stream),
                             &self->own_notices, err);
}

static riffle_status apply_edit(riffle_loader *self, communicator *ranks, const char *edit,
                                bool *changed, riffle_error *err) {
    weight_list weights = {0};
    uint64_t hash = 0;
    const riffle_status status = loader_set_weights(
        self, ranks, control_file_parse_edit(edit, &weights, &hash, err), &weights, changed, err);
    weight_list_clear(&weights);
    if (status == RIFFLE_OK)
        self->control.applied = hash;
    if (status == RIFFLE_OK && *changed)
        notify(&self->job_notices, "the weights change at sample %" PRIu64 ", by the control file",
               stream_position(self->stream));
    return status;
}

riffle_status riffle_control_read(riffle_loader *loader, const char **text, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(text, err));
    const riffle_status status = read_control(loader, err);
    *text = loader->control.edit;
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
    /* A loader that was opened as a job of one rank may be meant to have a stream of its own, so it
     * is not compared. */
    if (loader_knows_position(self) && self->job_comm->job_size > 1)
        most[OTHER_ENTRY] =
            ~(most[ENTRY] = event_change_id(&entry_of(stream_last_change(self->stream))->event));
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

/* Collective. A rank whose `decision` was unusable passes that failure as `status`. */
static riffle_status decide(riffle_loader *self, communicator *ranks, riffle_status status,
                            riffle_decision *decision, riffle_error *err) {
    enum { STOP, HAS_EDIT, GATHERS };
    if (status == RIFFLE_OK && ranks->rank == 0)
        status = read_control(self, err);
    uint64_t most[] = {[STOP] = decision->stop != 0,
                       [HAS_EDIT] = ranks->rank == 0 && self->control.edit,
                       [GATHERS] = news_count_sync(self) && ranks->rank == 0};
    TRY(loader_check_in_step(self, ranks, status, most, LENGTH_OF(most), err));
    if (most[GATHERS])
        TRY(news_gather(self, ranks, err));
    bool changed = false;
    if (most[HAS_EDIT]) {
        if (ranks->rank != 0) {
            free(self->control.edit);
            self->control.edit = NULL;
        }
        TRY(comm_broadcast_text(ranks, &self->control.edit, err));
        TRY(apply_edit(self, ranks, self->control.edit, &changed, err));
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
    news_note_outcome(self, loader_tag_rank(self, status, err), err);
    return status;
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
