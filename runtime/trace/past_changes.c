#include "runtime/trace/past_changes.h"

#include "runtime/history/json_fields.h"
#include "runtime/history/state_json.h"

/* A trainer may change its weights at every step. */
enum { CHANGES_LISTED = 100 };

/* Turns whole weights into shares of 1. */
static json_t *as_shares(json_t *weights) {
    const char *name;
    json_t *weight;
    double sum = 0;
    json_object_foreach(weights, name, weight) sum += json_real_value(weight);
    json_object_foreach(weights, name, weight) json_real_set(weight, json_real_value(weight) / sum);
    return weights;
}

static json_t *describe_shares(const event *line) {
    json_t *all = json_object();
    bool whole = true;
    for (size_t i = 0; whole && i < line->weights.count; i++)
        whole =
            put(all, line->weights.items[i].name, json_real((double)line->weights.items[i].weight));
    for (size_t i = 0; whole && i < line->state.listed; i++) {
        const source_state *source = &line->state.sources[i];
        whole = source->at[AT_NOW].weight == 0 ||
                put(all, source->name, json_real((double)source->at[AT_NOW].weight));
    }
    return if_whole(as_shares(all), whole);
}

static json_t *describe(const event *line) {
    const journal_stamp *stamp = &line->stamp;
    json_t *all = json_pack("{ss so so so so sb}", "event", event_names[line->kind], "position",
                            number(line->position), "time",
                            *stamp->time.text ? json_string(stamp->time.text) : json_null(),
                            "slurm_job", json_of_nonzero(stamp->slurm_job), "ranks",
                            json_of_nonzero(stamp->ranks), "changes_stream", line->changes);
    if (line->kind == EVENT_SKIP)
        return if_whole(all, put(all, "first", number(line->skip.first)) &&
                                 put(all, "count", number(line->skip.count)));
    return if_whole(all, put(all, "shares", describe_shares(line)) &&
                             (!event_has_state(line) ||
                              put(all, "seq_len", number(line->state.sources->identity.seq_len))));
}

static riffle_status append_line(const char *text, span bytes, json_t *changes, riffle_error *err) {
    event line = {0};
    riffle_status status = event_decode(text + bytes.first, bytes.count, &line, err);
    if (status == RIFFLE_OK && json_array_append_new(changes, describe(&line)) != 0)
        status = FAIL_MEMORY(err);
    event_clear(&line);
    return status;
}

/* It searches all lines, since after a rollback that one need not be in the run's history. */
static riffle_status check_has_line(const char *text, uint64_t id, riffle_error *err) {
    json_t *written = json_of_id(id);
    if (!written)
        return FAIL_MEMORY(err);
    const bool is_there = strstr(text, json_string_value(written)) != NULL;
    json_decref(written);
    if (is_there)
        return RIFFLE_OK;
    return FAIL(
        err, RIFFLE_ERR_CHECKPOINT, "%s (if the settings name another `journal`, look there)",
        *text ? "it lacks the last change before the newest checkpoint" : "it is missing or empty");
}

riffle_status past_changes_describe(const char *journal, uint64_t saved_change, uint64_t timeout,
                                    json_t *changes, size_t *count, riffle_error *err) {
    char *text = NULL;
    TRY(journal_read(journal, false, timeout, &text, err));
    line_list lines = {0};
    riffle_status status = journal_history(text, 0, &lines, err);
    *count = lines.count;
    for (size_t i = lines.count - min_u64(lines.count, CHANGES_LISTED);
         status == RIFFLE_OK && i < lines.count; i++)
        status = append_line(text, lines.items[i], changes, err);
    if (status == RIFFLE_OK && saved_change != 0)
        status = check_has_line(text, saved_change, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", journal);
    free(lines.items);
    free(text);
    return status;
}
