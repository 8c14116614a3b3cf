#include "tests/support/label_audit.h"

#include <stdlib.h>

static bool is(const char *setting, const char *word) {
    return setting && strcmp(setting, word) == 0;
}

bool label_audit_may_lose(const reference_source *source) {
    return source->drops_tail || (source->overlong && !is(source->packing, "rows"));
}

static void add_tokens(label_audit *self, uint64_t from, uint64_t to) {
    const reference_source *source = &self->source;
    const bool masks_after_eos = source->has_eos && is(source->mask_across, "true") &&
                                 (!source->packing || is(source->packing, "rows"));
    for (uint64_t at = from; at < to; at++) {
        audited_token *token = &self->tokens[at];
        token->is_in_range = true;
        token->may_be_label = !source->has_mask || reference_mask(at);
        token->must_be_label = token->may_be_label && !label_audit_may_lose(source) &&
                               reference_token(self->number, at) != REFERENCE_EOS &&
                               !(masks_after_eos && reference_token(0, at - 1) == REFERENCE_EOS);
    }
}

static void add_document(label_audit *self, uint64_t from, uint64_t to) {
    const reference_source *source = &self->source;
    if (to == from || to - from < source->min_length ||
        (source->max_length && to - from > source->max_length))
        return;
    add_tokens(self, from, to);
    audited_token *first = &self->tokens[from];
    first->begins_document = true;
    first->must_be_label &= source->bos != 0;
    first->may_be_label &= source->bos || is(source->mask_across, "false") || source->drops_tail;
}

static void add_part(label_audit *self) {
    const reference_source *source = &self->source;
    const uint64_t before = self->items;
    self->items = reference_stored_tokens(source);
    cr_assert_leq(self->items, AUDIT_TOKENS_MAX);
    uint64_t *bounds = source->packing ? reference_bounds(source, &self->items) : NULL;
    const uint64_t added = self->items - before;
    uint64_t from = before + added * source->from_percent / 100,
             to = before + added * (source->to_percent ? source->to_percent : 100) / 100;
    for (uint64_t d = from; bounds && d < to; d++)
        if (bounds[d] >= source->holdout)
            add_document(self, bounds[d], bounds[d + 1]);
    from = from > source->holdout ? from : source->holdout;
    const bool touches = before > 0 && from == self->range_end;
    if (!bounds && to - from > !touches) {
        add_tokens(self, from, to);
        self->tokens[from].may_be_label &= touches;
        self->tokens[from].must_be_label &= touches;
        self->range_end = to;
    }
    free(bounds);
}

/* Marks the labels that today's settings withhold, so that this epoch may lack them. */
static void excuse_labels(label_audit *self) {
    const bool has_rows = is(self->source.packing, "rows");
    for (uint64_t at = 0, column = 0, end = reference_stored_tokens(&self->source); at < end;
         at++) {
        audited_token *token = &self->tokens[at];
        column = token->begins_document ? 0 : column + 1;
        token->is_excluded = reference_is_excluded(&self->source, at);
        token->was_excused |= (has_rows && column > self->seq_len) || token->is_excluded ||
                              (!token->begins_document && at > 0 && token[-1].is_excluded);
    }
}

bool label_audit_adopt(label_audit *self, const reference_job *job, int number) {
    const reference_source *source = &job->sources[number];
    const bool begins = !self->source.name || source->restart != self->source.restart;
    if (begins)
        memset(self, 0, sizeof *self);
    self->source = *source;
    self->number = number;
    self->seq_len = job->seq_len;
    add_part(self);
    excuse_labels(self);
    return begins;
}

/* Returns -1 for padding and markers, and for the eos, which does not say where it is from. */
static int64_t offset_of(const label_audit *self, int64_t id) {
    if (id < 10 || id >= 10 + AUDIT_TOKENS_MAX)
        return -1;
    return (id - 10 + AUDIT_TOKENS_MAX - 5000 * (int64_t)self->number) % AUDIT_TOKENS_MAX;
}

void label_audit_must_be_complete(const label_audit *self) {
    for (uint64_t at = 0, end = reference_stored_tokens(&self->source); at < end; at++) {
        const audited_token *token = &self->tokens[at];
        if (token->must_be_label && !token->was_excused && !token->was_label)
            cr_assert(false, "`%s`: token %lu was no label in epoch %lu", self->source.name, at,
                      self->epoch);
    }
}

void label_audit_share(const label_audit *self, double *least, double *most) {
    double given = 0, perhaps_given = 0, all = 0;
    for (uint64_t at = 0, end = reference_stored_tokens(&self->source); at < end; at++) {
        const audited_token *token = &self->tokens[at];
        all += token->must_be_label;
        given += token->must_be_label && token->was_label;
        perhaps_given += token->must_be_label && (token->was_label || token->was_excused);
    }
    *least = all > 0 ? given / all : 0;
    *most = all > 0 ? perhaps_given / all : 1;
}

void label_audit_end_epoch(label_audit *self) {
    label_audit_must_be_complete(self);
    self->epoch++;
    for (uint64_t at = 0, end = reference_stored_tokens(&self->source); at < end; at++)
        self->tokens[at].was_label = self->tokens[at].was_excused = false;
    excuse_labels(self);
}

/* Returns what is wrong with this label, or NULL. */
static const char *take_label(label_audit *self, uint64_t at, int64_t input) {
    audited_token *token = &self->tokens[at];
    if (!token->may_be_label || token->is_excluded)
        return "must be no label";
    if (token->was_label)
        return "is a label twice";
    token->was_label = true;
    if (token->begins_document)
        return !self->source.bos || input == (int64_t)self->source.bos ? NULL : "follows no bos";
    return input == reference_token(self->number, at - 1) ? NULL : "follows the wrong input";
}

void label_audit_take(label_audit *self, uint64_t epoch, const int64_t *inputs,
                      const int64_t *labels) {
    const char *name = self->source.name;
    cr_assert(epoch == self->epoch || epoch == self->epoch + 1, "`%s`: epoch %lu follows %lu", name,
              epoch, self->epoch);
    if (epoch > self->epoch)
        label_audit_end_epoch(self);
    for (uint64_t i = 0; i < self->seq_len; i++) {
        const int64_t input = offset_of(self, inputs[i]), label = offset_of(self, labels[i]);
        if (input >= 0 && (!self->tokens[input].is_in_range || self->tokens[input].is_excluded))
            cr_assert(false, "`%s`: token %ld must be no input", name, input);
        const char *fault = label < 0 ? NULL : take_label(self, (uint64_t)label, inputs[i]);
        if (fault)
            cr_assert(false, "`%s`: token %ld %s in epoch %lu", name, label, fault, epoch);
    }
}
