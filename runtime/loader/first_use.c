/* What a loader puts off until it is used. Until then it may still be restored, and so it neither
 * follows a journal nor writes to one. */
#include "runtime/history/history_open.h"
#include "runtime/loader/loader.h"

riffle_status loader_follow_journal(riffle_loader *self, riffle_error *err) {
    history *history = &self->history;
    if (history->unread_bytes > 0) {
        if (history_follow_unread(history, err) != RIFFLE_OK) {
            /* The others may have read it, and would then wait for this rank. */
            if (self->stream_comm->size > 1)
                read_ahead_fail(self->read_ahead, err);
            return err->status;
        }
        stream_cursor_go_to_segment(self->cursor, &history->run, 0, true);
        TRY(loader_restart_read_ahead(self, err));
    }
    if (history->refusal.status != RIFFLE_OK)
        *err = history->refusal;
    return history->refusal.status;
}

riffle_status loader_begin_use(riffle_loader *self, riffle_error *err) {
    if (self->is_in_use)
        return RIFFLE_OK;
    history *history = &self->history;
    TRY(loader_follow_journal(self, err));
    TRY(history_write(history, self->generation, err));
    if (self->generation == 1 && history->run.first->next && !self->catalog.job.replay)
        notify(&self->job_notices,
               "%s holds a run that began with these settings, so its changes happen again",
               history->journals[JOURNAL_RESTORED]);
    self->is_in_use = true;
    return RIFFLE_OK;
}
