#include "runtime/loader/loader.h"

#include <string.h>

riffle_status loader_tag_rank(const riffle_loader *self, riffle_status status, riffle_error *err) {
    if (status != RIFFLE_OK)
        error_blame(err, self->stream_comm->job_rank, self->stream_comm->job_size);
    return status;
}

stream_state *loader_copy_state(riffle_loader *self) {
    self->scratch->control = self->control.applied;
    return memcpy(self->scratch->state, stream_cursor_snapshot(self->cursor),
                  stream_state_bytes(&self->catalog.spec));
}

riffle_status loader_restart_read_ahead(riffle_loader *self, riffle_error *err) {
    /* A source that ran out during a seek, or before a restore, gets no notice. */
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++)
        self->reported_exhausted[s] = stream_cursor_is_exhausted(self->cursor, s);
    return read_ahead_restart(self->read_ahead, stream_cursor_snapshot(self->cursor), err);
}
