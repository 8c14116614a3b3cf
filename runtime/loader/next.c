/* riffle_next: takes a batch that the read-ahead thread has prepared, has the output write it into
 * the trainer's buffers, and moves the cursor past it. This is the hot path, and it allocates
 * nothing.
 */
#include "runtime/abi/public_struct.h"
#include "runtime/loader/loader.h"
#include "runtime/loader/progress_file.h"
#include "shuffle/replica_slice.h"

#include <inttypes.h>

static void count_unlabelled(riffle_loader *self, const group_count *counted) {
    /* The stream also looks at the first group past a source's last epoch. */
    const uint64_t epochs = stream_plan(self->stream, (uint32_t)counted->source)->epochs;
    if (counted->unlabelled == 0 || (epochs > 0 && counted->group.epoch >= epochs))
        return;
    if (self->unlabelled == 0)
        notify(&self->job_notices,
               "source `%s`: %" PRIu64 " of its next documents %s dropped, since truncation "
               "leaves no label there; raise `seq_len` to keep such. From now on they are only "
               "counted, as `unlabelled_documents`",
               self->catalog.stream_sources[counted->source].name, counted->unlabelled,
               counted->unlabelled == 1 ? "is" : "are");
    self->unlabelled += counted->unlabelled;
}

riffle_status loader_count_group(void *context, uint32_t source, sample_index *group,
                                 riffle_error *err) {
    riffle_loader *self = context;
    while (self->round && self->next_group_count < self->round->group_counts.count) {
        const group_count *counted = &self->round->group_counts.items[self->next_group_count++];
        if (counted->source == source && counted->group.epoch == group->epoch &&
            counted->group.group == group->group) {
            group->group_samples = counted->group.group_samples;
            count_unlabelled(self, counted);
            return RIFFLE_OK;
        }
    }
    return FAIL(err, RIFFLE_ERR_USAGE,
                "the rank that reads for this one has another stream; all ranks must make the same "
                "changes");
}

/* How many it gives before it runs out; 0 if it takes no part. */
static double epochs_of(const riffle_loader *self, uint32_t source) {
    const source_plan *plan = stream_plan(self->stream, source);
    return plan->epochs
               ? (double)(plan->epochs - 1) + (double)plan->last_share / (double)SHARE_WHOLE
               : 0;
}

/* Logs a notice for each source that has just run out. If that ended the whole stream, it logs
 * nothing, since riffle_next reports the end itself. Nor does it in an evaluation, where every
 * source runs out. */
static void report_exhausted(riffle_loader *self) {
    if (self->catalog.job.evaluation)
        return;
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++) {
        const double epochs = epochs_of(self, s);
        if (!self->reported_exhausted[s] && epochs > 0 &&
            stream_cursor_is_exhausted(self->cursor, s) &&
            stream_stopped(self->stream) == STOP_NONE)
            notify(&self->job_notices,
                   "source `%s` has given its %.15g epoch%s by sample %" PRIu64
                   "; the others share its weight",
                   self->catalog.stream_sources[s].name, epochs, epochs == 1 ? "" : "s",
                   stream_position(self->stream));
        self->reported_exhausted[s] = stream_cursor_is_exhausted(self->cursor, s);
    }
}

static riffle_status report_stop(riffle_loader *self, riffle_error *err) {
    if (stream_stopped(self->stream) == STOP_END)
        return FAIL(err, RIFFLE_END, "the stream has ended");
    if (stream_stopped(self->stream) == STOP_BLOCKED)
        return history_explain_block(&self->history, stream_last_change(self->stream), err);
    const share *spent = stream_cursor_snapshot(self->cursor)->now.weights->shares;
    while (!stream_cursor_is_exhausted(self->cursor, spent->source))
        spent++;
    const double epochs = epochs_of(self, spent->source);
    return FAIL(err, RIFFLE_ERR_EXHAUSTED,
                "source `%s` has given its %.15g epoch%s at sample %" PRIu64
                ", and `on_exhausted` is error; raise its `epochs`, or give it no weight",
                self->catalog.stream_sources[spent->source].name, epochs, epochs == 1 ? "" : "s",
                stream_position(self->stream));
}

/* The trainer may say what shape its buffers have. A field that it left at 0 is not checked. */
static riffle_status check_buffers(const riffle_loader *self, const riffle_batch *batch,
                                   riffle_error *err) {
    const job_settings *job = &self->catalog.job;
    const uint64_t row_len = rank_place_row_length(&self->rank_place);
    const unsigned width = batch->id_type == RIFFLE_INT64 ? sizeof(int64_t) : sizeof(int32_t);
    const uint64_t ids_bytes = job->batch * row_len * width;
    const uint64_t bounds_bytes = (job->batch * job->seq_len + 1) * sizeof(int32_t);
    if (batch->rows != 0 && (uint64_t)batch->rows != job->batch)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: the buffers have %" PRId64 " rows, but `batch` is %" PRIu64
                    "; make them equal",
                    batch->rows, job->batch);
    if (batch->row_len != 0 && (uint64_t)batch->row_len != row_len)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: the buffers have rows of %" PRId64
                    " tokens, but `seq_len` %" PRIu64 " gives this rank rows of %" PRIu64
                    "; make them equal",
                    batch->row_len, job->seq_len, row_len);
    if (batch->ids_bytes != 0 && batch->ids_bytes != ids_bytes)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `ids_bytes` is %zu, but %" PRIu64 " rows of %" PRIu64
                    " int%u ids take %" PRIu64 "; set `id_type` to the buffers' type, and `batch` "
                    "and `seq_len` to their shape",
                    batch->ids_bytes, job->batch, row_len, 8 * width, ids_bytes);
    if ((batch->cu_seqlens || batch->cu_seqlens_padded) && batch->cu_seqlens_bytes != 0 &&
        batch->cu_seqlens_bytes < bounds_bytes)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `cu_seqlens_bytes` is %zu, but %" PRIu64
                    " may be written; make room for batch * seq_len + 1 values",
                    batch->cu_seqlens_bytes, bounds_bytes);
    return RIFFLE_OK;
}

static riffle_status check_batch(riffle_loader *self, const riffle_batch *batch,
                                 riffle_error *err) {
    if (batch->id_type != RIFFLE_INT64 && batch->id_type != RIFFLE_INT32)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `id_type` must be RIFFLE_INT64 or RIFFLE_INT32");
    if (!batch->input_ids && self->rank_place.loads)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_next: the batch's `input_ids` is NULL");
    if (self->rank_place.loads)
        TRY(check_buffers(self, batch, err));
    return self->output.ops->check(&self->output, batch, err);
}

/* The settings were checked at opening, but a replay has the padding that its run had. */
static riffle_status check_cut(const expander *expander, const compact_rows *rows,
                               riffle_error *err) {
    for (size_t row = 0; expander->part.ranks > 0 && row < rows->count; row++)
        if (!expand_can_cut(expander, rows, row))
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "sample %" PRId64
                        " has a sequence that `cp_split: documents` cannot cut into %u chunks; use "
                        "a `cp` such that 2 * cp divides the `pad_documents_to` that the run had "
                        "there, or another `cp_split`",
                        rows->info[row].sample, 2 * expander->part.ranks);
    return RIFFLE_OK;
}

static riffle_status deliver(riffle_loader *self, uint32_t call, riffle_batch *batch,
                             riffle_error *err) {
    const read_round *round = self->round;
    const compact_rows rows = round_rows_of(round, engine_shape(self->engine), call);
    output *out = &self->output;
    if (check_cut(&out->expander, &rows, err) != RIFFLE_OK ||
        out->ops->deliver(out, round->number, &rows, &round->staged[call], batch, err) !=
            RIFFLE_OK) {
        read_ahead_fail(self->read_ahead, err);
        return err->status;
    }
    const uint64_t excluded =
        round_excluded_inputs(round, engine_shape(self->engine), call, &out->expander);
    self->padding += expand_padding(&out->expander, &rows) - excluded;
    self->excluded += excluded;
    return RIFFLE_OK;
}

/* A pipeline stage that does not load gets no rows, but it must know how many the others got in the
 * call that began at `position`. */
static void count_rows(const riffle_loader *self, uint64_t position, riffle_batch *batch) {
    const uint64_t replicas = (uint64_t)self->rank_place.at.replicas,
                   rows = self->catalog.job.batch;
    const uint64_t turn = replica_slice_rotation(self->catalog.job.seed, position, replicas);
    const uint64_t offset =
        replica_slice_offset(turn, (uint64_t)self->rank_place.at.replica, replicas, rows);
    batch->label_count = batch->row_count = batch->sequence_count = batch->max_seqlen = 0;
    for (uint64_t row = 0; row < rows; row++)
        batch->row_count += timeline_sample_after(&self->history.run, position, offset + row) <
                            stream_position(self->stream);
}

static riffle_status pass_call(riffle_loader *self, uint64_t position, riffle_error *err) {
    const uint64_t periods = stream_period_count(self->stream);
    const uint64_t end =
        timeline_sample_after(&self->history.run, position, loader_call_samples(self));
    if (stream_cursor_advance(self->cursor, end, err) != RIFFLE_OK) {
        read_ahead_fail(self->read_ahead, err);
        return err->status;
    }
    if (stream_period_count(self->stream) != periods)
        report_exhausted(self);
    return RIFFLE_OK;
}

/* Whether a journal's run goes on with another seq_len in the call that begins at `position`. */
static bool length_changes_in_call(const riffle_loader *self, uint64_t position) {
    const uint64_t end =
        timeline_sample_after(&self->history.run, position, loader_call_samples(self));
    const change *at = stream_last_change(self->stream);
    while (at->next && at->next->position < end &&
           at->settings->seq_len == self->catalog.job.seq_len)
        at = at->next;
    return at->settings->seq_len != self->catalog.job.seq_len;
}

static riffle_status next(riffle_loader *self, riffle_batch *batch, riffle_error *err) {
    TRY(check_batch(self, batch, err));
    if (!self->is_in_use) {
        TRY(loader_follow_journal(self, err));
        /* If there is no memory for the journal's line, the next call tries again. Failing here
         * would leave the other ranks waiting. */
        const riffle_status status = loader_begin_use(self, err);
        if (status != RIFFLE_ERR_MEMORY)
            TRY(status);
        history_await_writes(&self->history);
    }
    if (!self->has_noted_progress && self->rank_place.number == 0 &&
        !self->catalog.job.evaluation) {
        progress_file_note(stream_position(self->stream), history_short_timeout(&self->history));
        self->has_noted_progress = true;
    }
    if (stream_stopped(self->stream) != STOP_NONE)
        return report_stop(self, err);
    uint32_t call = 0;
    if (self->rank_place.loads || self->catalog.has_groups)
        TRY(read_ahead_take(self->read_ahead, &self->round, &call, err));
    if (call == 0)
        self->next_group_count = 0;
    /* There is a batch only if the stream still has sample `needed`: the first of the call, or
     * under `last_call: drop` the last. A replay drops nothing before a new length, since the run
     * got those samples. */
    const uint64_t position = stream_position(self->stream);
    const bool must_be_full =
        self->catalog.job.last_call == LAST_CALL_DROP && !length_changes_in_call(self, position);
    const uint64_t needed = timeline_sample_after(&self->history.run, position,
                                                  must_be_full ? loader_call_samples(self) - 1 : 0);
    if (self->rank_place.loads && needed < self->round->reached)
        TRY(deliver(self, call, batch, err));
    TRY(pass_call(self, position, err));
    if (needed >= stream_position(self->stream))
        return report_stop(self, err);
    self->batches++;
    corpus_warn_of_reads(&self->catalog.corpus, &self->told, &self->own_notices);
    engine_warn_of_cache(self->engine, &self->own_notices);
    if (!self->rank_place.loads)
        count_rows(self, position, batch);
    return RIFFLE_OK;
}

riffle_status riffle_next(riffle_loader *loader, riffle_batch *batch, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(batch, err));
    riffle_batch whole;
    TRY(loader_tag_rank(loader, public_struct_read(STRUCT_BATCH, batch, &whole, err), err));
    const riffle_status status = next(loader, &whole, err);
    public_struct_write(batch, &whole);
    if (status != RIFFLE_END)
        loader_tag_rank(loader, status, err);
    news_note_outcome(loader, status, err);
    return status;
}

uint64_t riffle_position(const riffle_loader *loader) {
    return loader ? stream_position(loader->stream) : 0;
}

riffle_status riffle_quiesce(riffle_loader *loader, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    return loader_tag_rank(loader, read_ahead_quiesce(loader->read_ahead, err), err);
}
