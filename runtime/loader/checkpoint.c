/* Saving a loader, into a checkpoint folder or as bytes. For a folder, the trainer's thread only
 * copies the cursor's state. The saver's thread makes the file from that copy. */
#include "base/files.h"
#include "runtime/loader/loader.h"

#include <stdlib.h>
#include <string.h>

riffle_status loader_start_saver(riffle_loader *self, bool is_forced, riffle_error *err) {
    const job_settings *job = &self->catalog.job;
    const int rank = self->rank_place.number;
    const uint64_t ranks = (uint64_t)layout_rank_count(&self->rank_place);
    const writer_set writers = {min_u64(job->writers, ranks), ranks};
    if (self->saver || !(is_forced || writer_set_has(writers, (uint64_t)rank)))
        return RIFFLE_OK;
    const saver_spec spec = {.rank = rank,
                             .writers = writers,
                             .keep = job->keep != COUNT_WORD ? job->keep : 0,
                             .snapshot_bytes = loader_snapshot_bytes(self),
                             .render = loader_render_snapshot,
                             .context = self,
                             .journal = self->history.journal_writer,
                             .status = self->news.writer};
    return saver_create(&spec, &self->saver, err);
}

static riffle_status submit(riffle_loader *self, const char *dir, uint64_t step, bool only_claims,
                            riffle_error *err) {
    const save_request request = {dir,          self->run,   self->generation,      step,
                                  self->job_id, only_claims, news_own_figures(self)};
    news_note_save(self, step);
    loader_copy_state(self);
    return saver_submit(self->saver, &request, self->scratch, err);
}

riffle_status loader_check_folder(const riffle_loader *self, const char *dir, riffle_error *err) {
    if (!dir || !*dir)
        return FAIL(err, RIFFLE_ERR_USAGE, "the name of the checkpoint folder is empty");
    /* It has the training's settings, so it could take that run's folder over. */
    if (self->catalog.job.evaluation)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s: an evaluation begins at the start each time, and uses no checkpoint "
                    "folder; save and restore only the training",
                    dir);
    return RIFFLE_OK;
}

static riffle_status check_request(const riffle_loader *self, const char *call, const char *dir,
                                   uint64_t step, riffle_error *err) {
    TRY(loader_check_folder(self, dir, err));
    if (step > INT64_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE, "%s: `step` must be from 0 to 2^63 - 1", call);
    return RIFFLE_OK;
}

static riffle_status claim_folder(riffle_loader *self, const char *dir, uint64_t step,
                                  riffle_error *err) {
    char absolute[PATH_MAX];
    TRY(path_absolute(dir, absolute, err));
    history_note_folder(&self->history, JOURNAL_SAVED, absolute);
    if (self->rank_place.number != 0)
        return RIFFLE_OK;
    TRY(submit(self, dir, step, true, err));
    TRY(riffle_save_wait(self, err));
    return self->history.journal_writer
               ? journal_writer_use_folder(self->history.journal_writer, absolute, err)
               : RIFFLE_OK;
}

riffle_status riffle_claim_folder(riffle_loader *loader, const char *dir, uint64_t step,
                                  riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(check_request(loader, __func__, dir, step, err));
    return loader_tag_rank(loader, claim_folder(loader, dir, step, err), err);
}

riffle_status riffle_save(riffle_loader *loader, const char *dir, uint64_t step,
                          riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(check_request(loader, __func__, dir, step, err));
    TRY(loader_tag_rank(loader, loader_begin_use(loader, err), err));
    history_note_folder(&loader->history, JOURNAL_SAVED, dir);
    if (!loader->saver || !loader_knows_position(loader))
        return RIFFLE_OK;
    return loader_tag_rank(loader, submit(loader, dir, step, false, err), err);
}

riffle_status riffle_save_on_this_rank(riffle_loader *loader, const char *dir, uint64_t step,
                                       riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(check_request(loader, __func__, dir, step, err));
    TRY(loader_tag_rank(loader, loader_start_saver(loader, true, err), err));
    return riffle_save(loader, dir, step, err);
}

riffle_status riffle_save_wait(riffle_loader *loader, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    if (!loader->saver)
        return RIFFLE_OK;
    const uint64_t timeout = settings_timeout(&loader->catalog.job);
    riffle_status status = saver_wait(loader->saver, timeout, err);
    if (status == RIFFLE_OK && loader->history.journal_writer)
        status = journal_writer_wait(loader->history.journal_writer, timeout, err);
    if (status != RIFFLE_ERR_TIMEOUT)
        news_flush(loader);
    return loader_tag_rank(loader, status, err);
}

riffle_status riffle_state_get(riffle_loader *loader, void **bytes, size_t *size,
                               riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(bytes, err));
    TRY(REQUIRE(size, err));
    /* Some frameworks ask for the state just before they restore one, so this is no first use. */
    TRY(history_write(&loader->history, loader->generation, err));
    loader_copy_state(loader);
    const record content = {.run = loader->run,
                            .generation = loader->generation,
                            .state = loader_render_snapshot(loader->scratch, loader)};
    char *text;
    const riffle_status status =
        content.state ? record_encode(&content, &text, err) : FAIL_MEMORY(err);
    json_decref(content.state);
    TRY(status);
    *bytes = text;
    *size = strlen(text);
    return RIFFLE_OK;
}

void riffle_state_free(void *bytes) {
    free(bytes);
}
