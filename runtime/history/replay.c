#include "runtime/history/replay.h"

#include "runtime/catalog/file_order.h"
#include "runtime/history/state_json.h"

void replay_clear(replay *self) {
    for (size_t i = 0; self->events && i < self->lines.count; i++)
        event_clear(&self->events[i]);
    free(self->events);
    free(self->text);
    free(self->lines.items);
    *self = (replay){0};
}

riffle_status replay_decode(replay *self, uint64_t head, riffle_error *err) {
    TRY(journal_history(self->text, head, &self->lines, err));
    if (!(self->events = calloc(self->lines.count + 1, sizeof *self->events)))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < self->lines.count; i++) {
        const span line = self->lines.items[i];
        TRY(event_decode(self->text + line.first, line.count, &self->events[i], err));
    }
    return RIFFLE_OK;
}

riffle_status replay_read_prefixes(const replay *self, catalog *catalog, communicator *comm,
                                   riffle_error *err) {
    prefix_list wanted = {0};
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; status == RIFFLE_OK && i < self->lines.count; i++)
        status = state_want_prefixes(catalog, &self->events[i].state, true, &wanted, err);
    if (comm)
        status = comm_agree(comm, status, err);
    if (status == RIFFLE_OK)
        status = prefixes_read(catalog, &wanted, comm, err);
    free(wanted.items);
    return status;
}

/* A replay must not read shards that have changed places, any more than a resume. */
static riffle_status check_files(const catalog *catalog, const run_state *state,
                                 riffle_error *err) {
    for (size_t i = 0; i < state->listed; i++) {
        const source_state *source = &state->sources[i];
        const uint32_t s = state_match_source(catalog, source);
        if (s < catalog->spec.source_count &&
            file_order_check(catalog, s, state_find_content(catalog, s, source)->tokens,
                             &source->files, err) != RIFFLE_OK) {
            error_prepend(err, "source `%s`: ", source->name);
            return err->status;
        }
    }
    return RIFFLE_OK;
}

riffle_status replay_link(replay *self, const catalog *catalog, entry_list *owned, entry **first,
                          entry **last, riffle_error *err) {
    *first = *last = NULL;
    TRY(ARRAY_RESERVE(owned, owned->count + self->lines.count + 1, err));
    for (event *next = self->events; next < self->events + self->lines.count; next++) {
        if (!*last && !event_has_state(next))
            continue;
        if (catalog->job.replay)
            TRY(check_files(catalog, &next->state, err));
        entry *made, *earlier = NULL;
        TRY(entry_create(catalog, next, *last, &made, err));
        owned->items[owned->count++] = made;
        if (*last)
            (*last)->change.next = &made->change;
        else
            TRY(entry_create_at_last_change(*first = made, &earlier, err));
        if (earlier)
            *first = owned->items[owned->count++] = earlier;
        *last = made;
    }
    return RIFFLE_OK;
}
