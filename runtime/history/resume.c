#include "runtime/history/resume.h"

#include "runtime/catalog/file_order.h"
#include "runtime/catalog/source_identity.h"
#include "runtime/history/state.h"

#include <stdlib.h>
#include <string.h>

typedef struct merger {
    const catalog *catalog;
    json_t *state, *sources;
    const json_t *saved, *saved_sources;
    const notifier *notices;
    bool changes, shares_differ, lacks_memory;
    riffle_error news;
} merger;

static json_int_t integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void put(merger *self, json_t *object, const char *key, json_t *value) {
    self->lacks_memory |= json_object_set_new(object, key, value) != 0;
}

static void copy_as(merger *self, json_t *to, const char *key, const json_t *from,
                    const char *from_key) {
    if (json_object_get(from, from_key))
        put(self, to, key, json_deep_copy(json_object_get(from, from_key)));
    else
        json_object_del(to, key);
}

static void copy(merger *self, json_t *to, const json_t *from, const char *key) {
    copy_as(self, to, key, from, key);
}

static void note_change(merger *self, const char *name, const char *what) {
    error_append(&self->news, "%s`%s` %s", self->changes ? ", " : "", name, what);
    self->changes = true;
}

static riffle_status set_aside(merger *self, const char *name, const json_t *saved,
                               riffle_error *err) {
    if (!json_is_object(json_object_get(saved, "content")))
        return STATE_MALFORMED(err);
    json_t *kept = json_deep_copy(saved);
    char *identity = state_identity(self->saved, name);
    put(self, kept, "content", json_loads(identity, 0, NULL));
    free(identity);
    put(self, kept, "absent", json_true());
    put(self, kept, state_now.weight, json_integer(0));
    put(self, kept, "weight_in_force", json_integer(0));
    put(self, self->sources, name, kept);
    if (!state_is_absent(saved))
        note_change(self, name, "is gone");
    return RIFFLE_OK;
}

/* Under a new name, the old source's samples would all come again. */
static riffle_status admit_new(merger *self, const catalog_source *source, json_t *gone,
                               riffle_error *err) {
    const char *name = source->settings.name;
    const char *old_name = json_string_value(json_object_get(gone, source->identity));
    if (old_name && source->settings.restart == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s` holds the tokens that were `%s` at the save, and would repeat "
                    "them; give it that name again, or set its `restart`",
                    name, old_name);
    note_change(self, name, "is new");
    return RIFFLE_OK;
}

static riffle_status check_same(const merger *self, const catalog_source *source,
                                const json_t *saved, riffle_error *err) {
    const char *name = source->settings.name;
    if (!json_is_object(json_object_get(saved, "content")))
        return STATE_MALFORMED(err);
    char *identity = state_identity(self->saved, name);
    if (!identity)
        return FAIL_MEMORY(err);
    const riffle_status status =
        strcmp(identity, source->identity) != 0
            ? identity_refuse(source->identity, identity, err)
            : file_order_check(self->catalog, (uint32_t)(source - self->catalog->sources),
                               json_object_get(self->saved, "files"), err);
    if (status != RIFFLE_OK) {
        error_prepend(err, "source `%s`: ", name);
        error_append(err, ", or give the source `restart: %lld` to read it from its start",
                     (integer_at(saved, "restart") & INT32_MAX) + 1);
    }
    free(identity);
    return status;
}

/* A `restart` acts once, so that it can stay in the settings through later resumes. */
static riffle_status continue_source(merger *self, const catalog_source *source, json_t *own,
                                     const json_t *saved, riffle_error *err) {
    const char *name = source->settings.name;
    if (source->settings.restart != 0 &&
        integer_at(own, "restart") != integer_at(saved, "restart")) {
        note_change(self, name, "restarts");
        return RIFFLE_OK;
    }
    TRY(check_same(self, source, saved, err));
    for (const moment *when = &state_now; when; when = when == &state_now ? &state_origin : NULL) {
        copy(self, own, saved, when->cursor);
        copy(self, own, saved, when->place);
    }
    const bool has_same_weight = integer_at(own, "weight") == integer_at(saved, "weight");
    self->shares_differ |= !has_same_weight;
    if (state_is_absent(saved))
        note_change(self, name, "is back");
    else if (integer_at(own, "epochs") != integer_at(saved, "epochs"))
        note_change(self, name, "has other epochs");
    else if (!has_same_weight)
        note_change(self, name, "has another share");
    else if (!state_has_labelling(saved, source->labelling))
        note_change(self, name, "has another `eos` or mask");
    return RIFFLE_OK;
}

static riffle_status merge_sources(merger *self, json_t *gone, riffle_error *err) {
    const char *name;
    json_t *saved;
    json_object_foreach((json_t *)self->saved_sources, name, saved) {
        if (json_object_get(self->sources, name))
            continue;
        TRY(set_aside(self, name, saved, err));
        char *identity = state_identity(self->saved, name);
        put(self, gone, identity, json_string(name));
        free(identity);
    }
    for (uint32_t s = 0; s < self->catalog->listed; s++) {
        const catalog_source *source = &self->catalog->sources[s];
        json_t *own = json_object_get(self->sources, source->settings.name);
        saved = json_object_get(self->saved_sources, source->settings.name);
        self->shares_differ |= !saved && integer_at(own, "weight") != 0;
        TRY(saved ? continue_source(self, source, own, saved, err)
                  : admit_new(self, source, gone, err));
    }
    return RIFFLE_OK;
}

static bool schedules_differ(const merger *self, size_t entries) {
    const json_t *own = json_object_get(self->state, "schedule");
    const json_t *saved = json_object_get(self->saved, "schedule");
    for (size_t i = 0; i < entries && i < max_u64(json_array_size(own), json_array_size(saved));
         i++)
        if (!json_equal(json_array_get(own, i), json_array_get(saved, i)))
            return true;
    return false;
}

static bool put_weights(merger *self, const char *key, const json_t *weights) {
    bool any_share = false;
    for (uint32_t s = 0; s < self->catalog->listed; s++) {
        const char *name = self->catalog->stream_sources[s].name;
        put(self, json_object_get(self->sources, name), key,
            json_integer(integer_at(weights, name)));
        any_share |= integer_at(weights, name) != 0;
    }
    return any_share;
}

/* Weights set at run time stay, unless the settings give others here than they did. */
static void merge_weights(merger *self) {
    size_t passed, passed_then;
    json_t *today = state_weights_by_settings(self->state, &passed);
    json_t *then = state_weights_by_settings(self->saved, &passed_then);
    json_t *running = state_weights(self->saved, state_now.weight);
    json_t *at_origin = state_weights(self->saved, state_origin.weight);
    self->lacks_memory |= !today || !then || !running || !at_origin;
    if (!json_equal(today, then) || !put_weights(self, state_now.weight, running)) {
        put_weights(self, state_now.weight, today);
        if (!json_equal(running, then) && !json_equal(running, today))
            notify(self->notices, "the settings' new weights replace those set at run time");
    }
    put_weights(self, state_origin.weight, at_origin);
    if (passed > 0 && (self->shares_differ || schedules_differ(self, passed - 1)))
        notify(self->notices,
               "the edited weights have no effect: the `schedule` entry at %lld tokens has passed, "
               "and overrides them; edit that one",
               integer_at(json_array_get(json_object_get(self->state, "schedule"), passed - 1),
                          "at_tokens"));
    json_decref(today);
    json_decref(then);
    json_decref(running);
    json_decref(at_origin);
}

static riffle_status find_weights_in_force(merger *self, uint64_t *weights, riffle_error *err) {
    for (uint32_t s = 0; s < self->catalog->listed; s++) {
        const stream_source *source = &self->catalog->stream_sources[s];
        const json_t *own = json_object_get(self->sources, source->name);
        cursor at;
        if (!state_read_cursor(source, own, &state_now, &at))
            return STATE_MALFORMED(err);
        if (!source_is_exhausted(source, self->catalog->sources[s].settings.epochs, &at))
            weights[s] = (uint64_t)integer_at(own, state_now.weight);
    }
    reduce_to_lowest_terms(weights, self->catalog->listed);
    for (uint32_t s = 0; s < self->catalog->listed; s++)
        put(self, json_object_get(self->sources, self->catalog->stream_sources[s].name),
            "weight_in_force", json_integer((json_int_t)weights[s]));
    return RIFFLE_OK;
}

static riffle_status merge_phase(merger *self, riffle_error *err) {
    uint64_t *weights = calloc(self->catalog->listed, sizeof *weights);
    const riffle_status status =
        weights ? find_weights_in_force(self, weights, err) : FAIL_MEMORY(err);
    free(weights);
    TRY(status);
    json_t *today = state_weights(self->state, "weight_in_force");
    json_t *then = state_weights(self->saved, "weight_in_force");
    self->lacks_memory |= !today || !then;
    const uint64_t position = (uint64_t)integer_at(self->state, "position");
    if (!json_equal(today, then))
        put(self, self->state, "phase",
            json_integer((json_int_t)stream_entry_phase(self->catalog->job.seed, position)));
    json_decref(today);
    json_decref(then);
    return RIFFLE_OK;
}

static void make_it_the_last_change(merger *self) {
    json_t *last_change = json_object_get(self->state, "last_change");
    copy(self, last_change, self->state, "position");
    copy(self, last_change, self->state, "phase");
    for (uint32_t s = 0; s < self->catalog->listed; s++) {
        json_t *own = json_object_get(self->sources, self->catalog->stream_sources[s].name);
        copy_as(self, own, state_origin.cursor, own, state_now.cursor);
        copy_as(self, own, state_origin.place, own, state_now.place);
        copy_as(self, own, state_origin.weight, own, state_now.weight);
    }
}

static riffle_status merge(merger *self, riffle_error *err) {
    static const char *const carried[] = {"position", "tokens", "phase", "last_change", "skips"};
    TRY(state_check_version(self->saved, err));
    if (!json_is_object(json_object_get(self->saved, "settings")) ||
        !json_is_object(json_object_get(self->saved, "last_change")))
        return STATE_MALFORMED(err);
    for (size_t i = 0; i < LENGTH_OF(carried); i++)
        copy(self, self->state, self->saved, carried[i]);
    json_t *gone = json_object();
    const riffle_status status = merge_sources(self, gone, err);
    json_decref(gone);
    TRY(status);
    if (schedules_differ(self, SIZE_MAX))
        note_change(self, "schedule", "is another");
    if (json_is_true(json_object_get(self->state, "stops_when_exhausted")) !=
        json_is_true(json_object_get(self->saved, "stops_when_exhausted")))
        note_change(self, "on_exhausted", "is another");
    merge_weights(self);
    TRY(merge_phase(self, err));
    if (self->changes)
        make_it_the_last_change(self);
    return RIFFLE_OK;
}

riffle_status resume_merge(const catalog *catalog, json_t *state, const json_t *saved,
                           const notifier *notices, bool *changes, riffle_error *err) {
    merger self = {.catalog = catalog,
                   .state = state,
                   .sources = json_object_get(state, "sources"),
                   .saved = saved,
                   .saved_sources = json_object_get(saved, "sources"),
                   .notices = notices};
    const riffle_status status = merge(&self, err);
    if (self.lacks_memory)
        return FAIL_MEMORY(err);
    TRY(status);
    *changes = self.changes;
    if (self.changes)
        notify(notices, "the mixture changes at sample %lld: %s", integer_at(state, "position"),
               self.news.message);
    return RIFFLE_OK;
}
