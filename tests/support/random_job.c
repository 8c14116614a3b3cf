/* Draws the random jobs of the property tests. workspace.h declares these functions. */
#include "tests/support/workspace.h"

#include <stdlib.h>

/* The draws are the same in every run, unless $TEST_SEED names another seed. */
uint64_t random_below(uint64_t bound) {
    static uint64_t draws;
    const char *seed = getenv("TEST_SEED");
    return reference_derive(seed ? strtoull(seed, NULL, 10) : 2024, draws++) % bound;
}

static uint64_t draw_group_documents(const reference_source *source) {
    if (source->tokens >= 25000 || source->drops_tail)
        return ANY_OF(uint64_t, 0, 300, 5000);
    return ANY_OF(uint64_t, 0, 1, 2, 3, 7, 20, 50);
}

/* A holdout must have a label: under any packing but `concat`, in a whole document. */
static uint64_t least_holdout(const reference_source *source) {
    if (!source->document_length)
        return 2;
    uint64_t documents, d = 0, *bounds = reference_bounds(source, &documents);
    while (d + 1 < documents && bounds[d + 1] - bounds[d] < 2)
        d++;
    const uint64_t least = bounds[d + 1];
    free(bounds);
    return least;
}

static bool has_groups(const reference_source *source) {
    return source->packing && strcmp(source->packing, "rows") != 0;
}

/* `pad_documents_to` refuses sequences that an `eos` ends. */
static bool can_be_padded(const reference_source *source) {
    return !source->has_eos || has_groups(source);
}

/* A divisor of `seq_len`, and over 1 if there is one. */
static uint64_t draw_padding(uint64_t seq_len) {
    uint64_t padding = 2 + random_below(random_below(4) ? 8 : seq_len);
    while (seq_len % padding != 0)
        padding = padding < seq_len ? padding + 1 : seq_len;
    return padding;
}

static void draw_packing(const reference_job *job, reference_source *source) {
    source->packing = source->overlong = source->mask_across = NULL;
    source->bos = source->added_eos = source->min_length = source->max_length = 0;
    source->group_documents = 0;
    source->from_percent = random_below(2) ? random_below(30) : 0;
    source->to_percent = random_below(2) ? 70 + random_below(30) : 0;
    source->holdout =
        random_below(4) ? 0 : least_holdout(source) + random_below(source->tokens / 3);
    source->has_eos = random_below(2);
    if (source->document_length)
        source->packing = source->has_labels ? "rows"
                                             : ANY_OF(const char *, NULL, "rows", "documents",
                                                      "documents", "best_fit", "best_fit");
    source->has_eos &= job->pad_documents_to <= 1 || can_be_padded(source);
    if (has_groups(source) || source->has_eos)
        source->mask_across = ANY_OF(const char *, NULL, NULL, "true", "false");
    source->drops_tail = (!source->packing || strcmp(source->packing, "documents") == 0) &&
                         source->tokens > 40 * job->seq_len && random_below(3) == 0;
    if (source->packing)
        source->overlong =
            has_groups(source) ? ANY_OF(const char *, NULL, NULL, "truncate", "drop") : "truncate";
    if (has_groups(source)) {
        source->bos = ANY_OF(uint64_t, 0, 0, 2, 70000);
        source->added_eos = ANY_OF(uint64_t, 0, 3);
        source->min_length = ANY_OF(uint64_t, 0, 0, 3);
        source->max_length = random_below(4) ? 0 : 2 * source->document_length;
        source->group_documents = draw_group_documents(source);
    }
}

static bool gives_samples(const reference_job *job, int source) {
    reference_job whole = *job;
    whole.sources[source].exclusion_count = 0;
    size_t count;
    reference_sample *samples = reference_epoch(&whole, source, 0, &count);
    bool has_tokens = false;
    bool has_label = !job->sources[source].has_mask && !job->sources[source].has_labels;
    for (size_t i = 0; i < count; i++) {
        has_tokens |= samples[i].cells->is_input;
        for (uint64_t column = 1; column <= job->seq_len; column++)
            has_label |= samples[i].cells[column].is_label &&
                         (samples[i].cells[column].is_stored || job->sources[source].has_labels);
    }
    reference_free(samples, count);
    /* With few samples, `tail: drop` might leave none in another epoch's order. */
    return has_tokens && has_label && (count >= 8 || !job->sources[source].drops_tail);
}

void random_packing(reference_job *job, int source) {
    do
        draw_packing(job, &job->sources[source]);
    while (!gives_samples(job, source));
}

static void keep_if_possible(reference_job *job, const reference_job *edited) {
    for (int s = 0; edited->sources[s].name; s++) {
        /* A source's first part may be all that its `range` leaves. */
        reference_job ungrown = *edited;
        ungrown.sources[s].shards[0] = 0;
        if (!gives_samples(edited, s) || !gives_samples(&ungrown, s))
            return;
    }
    *job = *edited;
}

void random_length(reference_job *job, uint64_t seq_len) {
    reference_job edited = *job;
    edited.seq_len = seq_len;
    if (job->pad_documents_to > 1 && seq_len % job->pad_documents_to != 0)
        edited.pad_documents_to = draw_padding(seq_len);
    for (int s = 0; job->sources[s].name; s++)
        edited.sources[s].carry_over = ANY_OF(const char *, "join", "mask");
    keep_if_possible(job, &edited);
}

void random_padding(reference_job *job) {
    reference_job edited = *job;
    edited.pad_documents_to = random_below(4) ? draw_padding(job->seq_len) : 0;
    for (int s = 0; job->sources[s].name; s++)
        if (!can_be_padded(&job->sources[s]))
            return;
    keep_if_possible(job, &edited);
}

void random_growth(reference_job *job, int source) {
    reference_job edited = *job;
    reference_source *grown = &edited.sources[source];
    size_t count = 0;
    while (grown->shards[count])
        count++;
    if (count == REFERENCE_SHARDS_MAX)
        return;
    const uint64_t tokens = 1 + random_below(ANY_OF(uint64_t, 3, 40, 400));
    grown->shards[count] = grown->has_labels ? (1 + tokens / 30) * grown->document_length : tokens;
    grown->grows = true;
    keep_if_possible(job, &edited);
}

void random_group_documents(reference_job *job, int source) {
    reference_job edited = *job;
    reference_source *regrouped = &edited.sources[source];
    if (has_groups(regrouped))
        regrouped->group_documents = draw_group_documents(regrouped);
    keep_if_possible(job, &edited);
}

void random_exclusions(reference_job *job, int number) {
    reference_source *source = &job->sources[number];
    uint64_t documents = 0,
             *bounds = source->document_length ? reference_bounds(source, &documents) : NULL;
    const uint64_t tokens = reference_stored_tokens(source);
    source->exclusion_count = random_below(REFERENCE_EXCLUSIONS_MAX + 1);
    for (size_t i = 0; i < source->exclusion_count; i++) {
        reference_exclusion *line = &source->exclusions[i];
        if (bounds && random_below(2)) {
            const uint64_t d = random_below(documents);
            *line = (reference_exclusion){bounds[d], bounds[d + 1], true, d};
        } else {
            *line = (reference_exclusion){random_below(tokens)};
            line->to = line->from + 1 + random_below(ANY_OF(uint64_t, 2, 20, tokens / 4));
            line->to = line->to < tokens ? line->to : tokens;
        }
    }
    free(bounds);
}

void random_passes(reference_job *job, int source) {
    job->sources[source].epochs = random_below(4);
    job->sources[source].repeat_percent =
        ANY_OF(uint64_t, 0, 0, 0, 200, 50, 30 + random_below(200));
}

void random_weights(const reference_job *job, uint64_t weights[REFERENCE_SOURCES_MAX]) {
    memset(weights, 0, REFERENCE_SOURCES_MAX * sizeof *weights);
    for (uint64_t sum = 0; sum == 0;)
        for (int s = 0; job->sources[s].name; s++)
            sum += weights[s] = job->sources[s].is_absent ? 0 : random_below(5);
}

void random_schedule(reference_job *job, uint64_t samples) {
    memset(job->schedule, 0, sizeof job->schedule);
    for (uint64_t i = 0, count = random_below(REFERENCE_SCHEDULE_MAX + 1), at = 0; i < count; i++) {
        at += 1 + random_below(random_below(4) ? samples * job->seq_len / 2 : 3);
        job->schedule[i].at_tokens = at;
        random_weights(job, job->schedule[i].weights);
    }
}

static void draw_storage(reference_source *source) {
    source->tokens = 10 + random_below(random_below(4) ? 3000 : 60);
    source->has_mask = random_below(5) == 0;
    if (random_below(2))
        return;
    source->document_length = 2 + random_below(30);
    /* Enough for several groups. */
    if (random_below(12) == 0)
        source->tokens = 25000, source->document_length = 2;
    source->has_labels = source->tokens < 25000 && random_below(8) == 0;
    if (source->has_labels)
        source->tokens = source->document_length * (2 + source->tokens / 30);
}

reference_job random_job_of_length(uint64_t seq_len) {
    static const char *const names[] = {"books", "code", "math", "web"};
    reference_job job = {.seq_len = seq_len};
    job.seed = random_below(UINT64_MAX);
    job.shuffle = ANY_OF(const char *, "global", "blocks", "none");
    job.block_samples = 1 + random_below(9);
    job.window_blocks = 1 + random_below(5);
    job.pad_id = ANY_OF(uint64_t, 0, 0, REFERENCE_EOS, 100000);
    if (random_below(3) == 0)
        random_padding(&job);
    job.is_aligned = random_below(4) == 0;
    job.stops_when_exhausted = random_below(8) == 0;
    const bool has_weights = random_below(2);
    for (int s = 0, count = 1 + (int)random_below(4); s < count; s++) {
        reference_source *source = &job.sources[s];
        source->name = names[s];
        source->weight = has_weights ? 1 + random_below(6) : 0;
        random_passes(&job, s);
        draw_storage(source);
        random_packing(&job, s);
        if (random_below(4) == 0)
            random_exclusions(&job, s);
    }
    /* Tiny windows are slow to permute. */
    for (int s = 0; job.sources[s].name; s++)
        job.block_samples += job.sources[s].tokens >= 25000 ? 100 : 0;
    if (random_below(2))
        random_schedule(&job, 300);
    return job;
}

reference_job random_job(void) {
    return random_job_of_length(1 + random_below(random_below(8) ? 40 : 150));
}

reference_job random_job_to_cut(int cp) {
    const uint64_t chunks = 2 * (uint64_t)cp;
    reference_job job;
    do
        job = random_job_of_length(chunks * (1 + random_below(12)));
    while (job.is_aligned || job.pad_documents_to == 0 || job.pad_documents_to % chunks != 0);
    return job;
}
