#include "runtime/trace/length.h"

#include "runtime/engine/sample_cursor.h"

#include <stdlib.h>
#include <string.h>

enum { STEP_SAMPLES = 4096 };

static bool has_endless_share(const segment_settings *settings, const weighting *weights) {
    for (size_t i = 0; i < weights->count; i++)
        if (settings->plans[weights->shares[i].source].epochs == EPOCHS_ENDLESS)
            return true;
    return false;
}

/* Whether the weights in force, and all that are to come, have a source that never runs out. */
static bool is_endless(const stream_state *now) {
    bool endless = has_endless_share(now->last->settings, now->now.weights);
    for (const change *at = now->last; at && endless; at = at->next) {
        const segment_settings *settings = at->settings;
        const uint64_t tokens =
            segment_tokens_at(settings, max_u64(at->position, now->now.position));
        if (at != now->last && at->kind != CHANGE_SKIP)
            endless = has_endless_share(settings, &at->weights);
        for (size_t i = 0; i < settings->schedule_count && endless; i++)
            endless = settings->schedule[i].at_tokens <= tokens ||
                      has_endless_share(settings, &settings->schedule[i].weights);
    }
    return endless;
}

/* Even an endless stream stops, where a count of its tokens would pass 63 bits. */
static uint64_t end_of(const stream *stopped) {
    const uint64_t end = stream_position(stopped);
    const bool is_full =
        segment_tokens_at(stream_last_change(stopped)->settings, end + 1) > COUNT_MAX;
    return stream_stopped(stopped) == STOP_END && !is_full ? end : RIFFLE_NO_LENGTH;
}

/* A stream may turn endless on the way, by its schedule, and the counting must then stop. */
static riffle_status count_to_end(stream *reading, stream_state *state, uint64_t *end,
                                  riffle_error *err) {
    stream_set_state(reading, state);
    while (stream_stopped(reading) == STOP_NONE && !is_endless(state)) {
        TRY(stream_advance(reading, stream_position(reading) + STEP_SAMPLES, err));
        stream_get_state(reading, state);
    }
    *end = end_of(reading);
    return RIFFLE_OK;
}

static riffle_status find_end_by_reading(const catalog *catalog, const stream_state *now,
                                         uint64_t *end, riffle_error *err) {
    const size_t bytes = stream_state_bytes(&catalog->spec);
    stream_state *state = malloc(bytes);
    if (!state)
        return FAIL_MEMORY(err);
    memcpy(state, now, bytes);
    sample_cursor reader = {0};
    riffle_status status = sample_cursor_init(&reader, catalog, catalog->job.seq_len, err);
    if (status == RIFFLE_OK)
        status = count_to_end(reader.stream, state, end, err);
    sample_cursor_clear(&reader);
    free(state);
    return status;
}

static riffle_status refuse_to_count(void *context, uint32_t source, sample_index *group,
                                     riffle_error *err) {
    (void)context, (void)source, (void)group;
    return FAIL(err, RIFFLE_ERR_USAGE, "a group would have to be counted");
}

static riffle_status find_end(const catalog *catalog, const stream_state *now, bool may_read,
                              uint64_t *end, riffle_error *err) {
    stream *ahead;
    TRY(stream_create(&catalog->spec, catalog->job.seq_len, (group_counter){refuse_to_count, NULL},
                      &ahead, err));
    stream_set_state(ahead, now);
    const bool needs_counts = stream_advance(ahead, UINT64_MAX, &(riffle_error){0}) != RIFFLE_OK;
    *end = needs_counts ? RIFFLE_NO_LENGTH : end_of(ahead);
    stream_destroy(ahead);
    return needs_counts && may_read ? find_end_by_reading(catalog, now, end, err) : RIFFLE_OK;
}

static uint64_t calls_between(const history *history, uint64_t first, uint64_t end,
                              uint64_t call_samples) {
    uint64_t samples = end - first;
    for (size_t i = 0; i < history->run.skipped.count; i++) {
        const span skipped = history->run.skipped.items[i];
        samples -= clamp_u64(span_end(skipped), first, end) - clamp_u64(skipped.first, first, end);
    }
    return history->catalog->job.last_call == LAST_CALL_DROP ? samples / call_samples
                                                             : ceil_div(samples, call_samples);
}

riffle_status length_measure(const history *history, const stream_state *now, uint64_t call_samples,
                             bool may_read, stream_length *out, riffle_error *err) {
    uint64_t end;
    TRY(find_end(history->catalog, now, may_read, &end, err));
    *out = end == RIFFLE_NO_LENGTH
               ? (stream_length){RIFFLE_NO_LENGTH, RIFFLE_NO_LENGTH}
               : (stream_length){calls_between(history, 0, end, call_samples),
                                 calls_between(history, now->now.position, end, call_samples)};
    return RIFFLE_OK;
}
