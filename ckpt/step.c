#include "ckpt/step.h"

#include "base/arithmetic.h"

#include <stdlib.h>

/* Other failures (no memory, a newer format) must not make an older checkpoint pass for newest. */
static bool is_damage(riffle_status status) {
    return status == RIFFLE_ERR_CHECKPOINT || status == RIFFLE_ERR_IO || status == RIFFLE_ERR_DATA;
}

riffle_status step_read_header(const char *dir, uint64_t step, uint64_t rank, record *out,
                               riffle_error *err) {
    *out = (record){0};
    const riffle_status status = folder_read(dir, step, rank, out, err);
    json_decref(out->state);
    out->state = NULL;
    if (status != RIFFLE_OK)
        *out = (record){.step = step};
    return is_damage(status) ? RIFFLE_OK : status;
}

static void take_in(step_summary *self, const record *found) {
    if (record_outranks(found, &self->best)) {
        self->best = *found;
        self->rival = (record){0};
    } else if (!record_outranks(&self->best, found) && !record_is_at(found, &self->best)) {
        self->rival = *found;
    }
}

/* Brings `wanted` evenly spread ranks to the front, so that the others stand in for damaged ones.
 */
static void spread(number_list *ranks, size_t wanted) {
    for (size_t i = 0; i < wanted && wanted < ranks->count; i++) {
        const size_t from = share_start(ranks->count, i, wanted);
        const uint64_t rank = ranks->items[from];
        ranks->items[from] = ranks->items[i];
        ranks->items[i] = rank;
    }
}

riffle_status step_summarise(const char *dir, uint64_t step, size_t wanted, step_summary *out,
                             riffle_error *err) {
    number_list ranks = {0};
    riffle_status status = folder_list_ranks(dir, step, &ranks, err);
    *out = (step_summary){.best.step = step, .files = ranks.count};
    spread(&ranks, wanted);
    for (size_t i = 0; status == RIFFLE_OK && i < ranks.count && i - out->damaged < wanted; i++) {
        record found;
        status = step_read_header(dir, step, ranks.items[i], &found, err);
        if (found.generation > 0) {
            take_in(out, &found);
            continue;
        }
        out->is_unreadable |= err->status == RIFFLE_ERR_IO;
        if (out->damaged++ == 0)
            out->damaged_rank = ranks.items[i];
    }
    free(ranks.items);
    return status;
}

riffle_status step_list_readers(const char *dir, uint64_t step, uint64_t generation,
                                reader_figures *all, int *count, riffle_error *err) {
    number_list ranks = {0};
    riffle_status status = folder_list_ranks(dir, step, &ranks, err);
    const size_t files = min_u64(ranks.count, STEP_FILES_READ);
    *count = 0;
    for (size_t i = 0; i < files && status == RIFFLE_OK; i++) {
        record header = {0};
        status = step_read_header(dir, step, ranks.items[share_start(ranks.count, i, files)],
                                  &header, err);
        if (status == RIFFLE_OK && header.generation == generation && header.reader.elapsed > 0)
            all[(*count)++] = header.reader;
    }
    free(ranks.items);
    return status;
}

const char *step_explain_damage(const char *dir, const step_summary *summary, riffle_error *why) {
    record found = {0};
    if (folder_read(dir, summary->best.step, summary->damaged_rank, &found, why) == RIFFLE_OK)
        error_set(why, RIFFLE_ERR_IO, "a read in %s failed for a moment", dir);
    json_decref(found.state);
    return why->message;
}

int step_compare_best_first(const void *a, const void *b) {
    const record *x = &((const step_summary *)a)->best, *y = &((const step_summary *)b)->best;
    return record_outranks(y, x) - record_outranks(x, y);
}
