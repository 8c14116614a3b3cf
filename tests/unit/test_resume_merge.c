/* The rules for a resume, as a table. The states are written out here, so no file is needed. The
 * expected values are those that docs/mixing.md promises. */
#include "runtime/history/resume.h"
#include "tests/support/workspace.h"

#include <stdio.h>

enum { SOURCES = 3, SEQ_LEN = 8, SAMPLES = 100, POSITION = 40, PHASE = 3, SEED = 5 };

/* A source of SAMPLES samples. Its content follows from its name, unless `content` says otherwise.
 */
typedef struct source {
    const char *name;
    uint64_t weight;
    uint64_t cursor, running; /* of a saved one; `running` is `weight` unless any source sets it */
    uint64_t epochs, restart, content, tokens, seed;
    const char *labelling;
    bool is_absent;
} source;

/* Sources are sorted by name, the absent ones last. */
typedef struct job {
    source sources[SOURCES];
    uint64_t at_tokens, scheduled[SOURCES]; /* one entry of a schedule, if `at_tokens` is not 0 */
    bool stops;
} job;

static span all_tokens = {0, SAMPLES *SEQ_LEN + 1};

static run_state state_of(const job *given) {
    run_state state = {.at = {{POSITION, PHASE}, {10, 1}},
                       .tokens = (uint64_t)POSITION * SEQ_LEN,
                       .stops_when_exhausted = given->stops,
                       .schedule_count = given->at_tokens > 0};
    state.sources = arena_copy(&state.memory, NULL, SOURCES, sizeof *state.sources);
    state.schedule = arena_copy(&state.memory, NULL, 1, sizeof *state.schedule);
    weight_table *table = &state.schedule->weights;
    table->items = arena_copy(&state.memory, NULL, SOURCES, sizeof *table->items);
    state.schedule->at_tokens = given->at_tokens;
    const bool has_running = given->sources[0].running || given->sources[1].running;
    for (size_t s = 0; s < SOURCES && given->sources[s].name; s++) {
        const source *from = &given->sources[s];
        const uint64_t running = from->is_absent ? 0 : has_running ? from->running : from->weight;
        source_state *to = &state.sources[state.source_count++];
        *to = (source_state){
            .name = from->name,
            .identity = {.seq_len = SEQ_LEN,
                         .seed = from->seed ? from->seed : SEED,
                         .tokens = from->tokens,
                         .fingerprint = from->content ? from->content : (uint64_t)*from->name},
            .is_absent = from->is_absent,
            .past = {1, &all_tokens},
            .repeat.digits = 1,
            .epochs = from->epochs,
            .restart = from->restart,
            .weight = from->weight,
            .weight_in_force = running,
            .at = {{{from->cursor}, false, running}, {{from->cursor / 4}, false, running}}};
        snprintf(to->labelling, sizeof to->labelling, "%s", from->labelling ? from->labelling : "");
        state.listed += !from->is_absent;
        if (given->scheduled[s])
            table->items[table->count++] = (struct whole_weight){from->name, given->scheduled[s]};
    }
    return state;
}

/* Returns the status, and writes the error or else "name:cursor:weight ..." and the notices. */
static riffle_status merge(const job *saved_job, const job *today, resume_result *out,
                           char text[2048]) {
    static const stream_source stream = {.name = "", .seq_len = SEQ_LEN};
    stream_source streams[SOURCES] = {stream, stream, stream};
    catalog_source sources[SOURCES] = {0};
    corpus_source files[SOURCES] = {0};
    source_fingerprint fingerprints[SOURCES] = {0};
    run_state saved = state_of(saved_job), settings = state_of(today);
    for (size_t s = 0; s < SOURCES; s++)
        sources[s].settings.weight =
            (optional_decimal){.given = true, .value.digits = today->sources[s].weight};
    const catalog catalog = {.listed = (uint32_t)settings.listed,
                             .corpus.sources = {.items = files, .count = SOURCES},
                             .sources = sources,
                             .stream_sources = streams,
                             .fingerprints = fingerprints};
    const riffle_status status = resume_merge(&catalog, &settings, &saved, out, &problem);
    state_clear(&saved);
    state_clear(&settings);
    FILE *to = fmemopen(text, 2048, "w");
    for (size_t s = 0; status == RIFFLE_OK && s < out->state.source_count; s++) {
        const source_state *own = &out->state.sources[s];
        fprintf(to, "%s:%lu:%lu ", own->name, own->at[AT_NOW].cursor.given, own->at[AT_NOW].weight);
    }
    for (size_t i = 0; i < out->notices.count; i++)
        fprintf(to, "| %s ", out->notices.items[i]);
    fputs(status == RIFFLE_OK ? "" : problem.message, to);
    fclose(to);
    return status;
}

#define SAVED                                                                                      \
    {                                                                                              \
        {                                                                                          \
            {"a", 1, 10}, {                                                                        \
                "b", 3, 30                                                                         \
            }                                                                                      \
        }                                                                                          \
    }
#define SET_AT_RUN_TIME                                                                            \
    {                                                                                              \
        {                                                                                          \
            {"a", 1, 10, 5}, {                                                                     \
                "b", 3, 30, 2                                                                      \
            }                                                                                      \
        }                                                                                          \
    }
#define CHANGES "| the mixture changes at sample 40: "

Test(resume_merge, each_edit_gives_its_cursors_weights_and_notices) {
    static const struct {
        job saved, today;
        bool keeps_phase;
        const char *expected;
    } cases[] = {
        {SAVED, {{{"a", 1}, {"b", 3}}}, true, "a:10:1 b:30:3 "},
        {SET_AT_RUN_TIME, {{{"a", 1}, {"b", 3}}}, true, "a:10:5 b:30:2 "},
        {SAVED, {{{"a", 2}, {"b", 3}}}, false, "a:10:2 b:30:3 " CHANGES "`a` has another share "},
        {SET_AT_RUN_TIME,
         {{{"a", 2}, {"b", 3}}},
         false,
         "a:10:2 b:30:3 | the settings' new weights replace those set at run time " CHANGES
         "`a` has another share "},
        {SET_AT_RUN_TIME,
         {{{"a", 5}, {"b", 2}}},
         true,
         "a:10:5 b:30:2 " CHANGES "`a` has another share, `b` has another share "},
        {SAVED,
         {{{"a", 1}, {"b", 3}, {"c", 4}}},
         false,
         "a:10:1 b:30:3 c:0:4 " CHANGES "`c` is new "},
        {SET_AT_RUN_TIME,
         {{{"a", 1}, {"b", 3}, {"c", 0}}},
         true,
         "a:10:5 b:30:2 c:0:0 " CHANGES "`c` is new "},
        {SAVED,
         {{{"b", 1}}},
         false,
         "b:30:1 a:10:0 " CHANGES "`a` is gone, `b` has another share "},
        {{{{"b", 1, 30}, {"a", 1, 10, .is_absent = true}}}, {{{"b", 1}}}, true, "b:30:1 a:10:0 "},
        {{{{"b", 1, 30}, {"a", 1, 10, .is_absent = true}}},
         {{{"a", 1}, {"b", 1}}},
         false,
         "a:10:1 b:30:1 " CHANGES "`a` is back "},
        /* The only source that had weight at run time is gone, so the settings must decide. */
        {{{{"a", 0, 10, 1}, {"b", 1, 30, 0}}},
         {{{"b", 1}}},
         false,
         "b:30:1 a:10:0 | the settings' new weights replace those set at run time " CHANGES
         "`a` is gone "},
        {SAVED,
         {{{"a", 1, .restart = 1, .content = 7}, {"b", 3}}},
         true,
         "a:0:1 b:30:3 " CHANGES "`a` restarts "},
        {{{{"a", 1, 10, .restart = 1}}}, {{{"a", 1, .restart = 1}}}, true, "a:10:1 "},
        {{{{"a", 1, 10, .restart = 1}}}, {{{"a", 1}}}, true, "a:10:1 "},
        {{{{"a", 1, 10}}},
         {{{"z", 1, .restart = 1, .content = 'a'}}},
         false,
         "z:0:1 a:10:0 " CHANGES "`a` is gone, `z` is new "},
        {SAVED,
         {{{"a", 1, .epochs = 2}, {"b", 3}}},
         true,
         "a:10:1 b:30:3 " CHANGES "`a` has other epochs "},
        /* With one epoch, `a` has run out, so the weights in force are new. */
        {{{{"a", 1, SAMPLES}, {"b", 3, 30}}},
         {{{"a", 1, .epochs = 1}, {"b", 3}}},
         false,
         "a:100:1 b:30:3 " CHANGES "`a` has other epochs "},
        {SAVED,
         {{{"a", 1, .labelling = "eos 2"}, {"b", 3}}},
         true,
         "a:10:1 b:30:3 " CHANGES "`a` has another `eos` or mask "},
        {SAVED,
         {{{"a", 1}, {"b", 3}}, .stops = true},
         true,
         "a:10:1 b:30:3 " CHANGES "`on_exhausted` is another "},
        {SET_AT_RUN_TIME,
         {{{"a", 1}, {"b", 3}}, 321, {1}},
         true,
         "a:10:5 b:30:2 " CHANGES "`schedule` is another "},
        {SAVED,
         {{{"a", 1}, {"b", 3}}, 320, {1}},
         false,
         "a:10:1 b:30:0 " CHANGES "`schedule` is another "},
        {{{{"a", 1, 10, 1}, {"b", 3, 30, 9}}, 8, {1, 9}},
         {{{"a", 2}, {"b", 3}}, 8, {1, 9}},
         true,
         "a:10:1 b:30:9 | the edited weights have no effect: the `schedule` entry at 8 tokens has "
         "passed, and overrides them; edit that one " CHANGES "`a` has another share "}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        resume_result result = {0};
        char text[2048];
        MUST(merge(&cases[i].saved, &cases[i].today, &result, text));
        cr_expect_str_eq(text, cases[i].expected, "case %zu gives: %s", i, text);
        const run_state *state = &result.state;
        const bool changes = strstr(cases[i].expected, CHANGES) != NULL;
        cr_expect_eq(result.changes, changes, "case %zu", i);
        cr_expect_eq(state->at[AT_NOW].position, POSITION, "case %zu", i);
        cr_expect_eq(state->at[AT_NOW].phase,
                     cases[i].keeps_phase ? PHASE : stream_entry_phase(SEED, POSITION), "case %zu",
                     i);
        cr_expect_eq(state->at[AT_LAST_CHANGE].position, changes ? POSITION : 10, "case %zu", i);
        cr_expect_eq(state->sources->at[AT_LAST_CHANGE].cursor.given,
                     state->sources->at[AT_NOW].cursor.given / (changes ? 1 : 4), "case %zu", i);
        resume_result_clear(&result);
    }
}

Test(resume_merge, what_would_give_another_order_is_refused_by_name) {
    static const struct {
        job saved, today;
        riffle_status status;
        const char *words;
    } cases[] = {
        {SAVED,
         {{{"a", 1, .seed = 6}, {"b", 3, .seed = 6}}},
         RIFFLE_ERR_SETTINGS,
         "source `a`: `seed` is 6, but was 5 at the save"},
        {SAVED,
         {{{"a", 1}, {"b", 3, .tokens = 9}}},
         RIFFLE_ERR_DATA,
         "source `b`: its content changed: it has 9 tokens, but had 0"},
        {{{{"a", 1, 10, .restart = 2}}},
         {{{"a", 1, .restart = 2, .content = 7}}},
         RIFFLE_ERR_DATA,
         "other tokens or bounds than at the save; put the old files back, or give the source "
         "`restart: 3`"},
        {{{{"b", 1, 30}, {"a", 1, 10, .is_absent = true}}},
         {{{"a", 1, .content = 7}, {"b", 1}}},
         RIFFLE_ERR_DATA,
         "source `a`: its content changed"},
        {SAVED,
         {{{"b", 3}, {"c", 1, .content = 'a'}}},
         RIFFLE_ERR_SETTINGS,
         "source `c` holds the tokens that were `a` at the save"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        resume_result result = {0};
        char text[2048];
        MUST_FAIL(merge(&cases[i].saved, &cases[i].today, &result, text), cases[i].status,
                  cases[i].words);
        resume_result_clear(&result);
    }
}
