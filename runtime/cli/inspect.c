/* `riffle inspect`: what a token file, a folder or a glob holds, and how to name it in the
 * settings. Rank 0 alone probes the files and reads their first tokens. */
#include "base/arithmetic.h"
#include "base/files.h"
#include "io/checks/amplification.h"
#include "io/format_table.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "runtime/cli/inputs.h"
#include "runtime/cli/report.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TOKENS_SHOWN = 16, TOKENS_READ = 16384, USUAL_SEQ_LEN = 4096, LEFT_OUT_PRINTED = 20 };

static const char *const storage_names[] = {[STORAGE_FLAT] = "contiguous",
                                            [STORAGE_CHUNKED] = "chunked",
                                            [STORAGE_COMPRESSED] = "compressed",
                                            [STORAGE_OTHER] = "other"};

typedef struct inspection {
    const arguments *given;
    listing files;
    corpus corpus;
    file_details details; /* of the first file */
    char path[PATH_MAX];  /* of the one file, or else the folder or glob */
    size_t count;
    uint32_t tokens[TOKENS_READ]; /* the first `count` */
    bool has_inner_eos;           /* documents have it before their ends, as chats do */
} inspection;

static riffle_status read_first_tokens(inspection *self, size_t most, riffle_error *err) {
    gather *reads;
    self->count = min_u64(self->corpus.sources.items->tokens, most);
    self->corpus.width = sizeof *self->tokens;
    TRY(gather_create(&self->corpus, true, 1, &reads, err));
    const riffle_status status =
        gather_read_one(reads, 0, PLANE_TOKENS, 0, self->count, self->tokens, err);
    gather_destroy(reads);
    return status;
}

static bool has_valid_bounds(const corpus *corpus) {
    const corpus_source *source = corpus->sources.items;
    for (size_t i = 0; i < source->file_count; i++)
        if (corpus->files.items[i].kind->bounds == BOUNDS_BROKEN)
            return false;
    return source->has_bounds && source->documents > 0;
}

static riffle_status read_and_check_eos(inspection *self, riffle_error *err) {
    const bool can_compare = self->details.eos >= 0 && has_valid_bounds(&self->corpus);
    TRY(read_first_tokens(self, can_compare ? TOKENS_READ : TOKENS_SHOWN, err));
    if (!can_compare || self->count == 0)
        return RIFFLE_OK;
    bounds *index;
    uint64_t last_document, found = 0;
    TRY(bounds_create(&self->corpus, &index, err));
    const riffle_status status = bounds_find(index, 0, self->count - 1, &last_document, err);
    bounds_destroy(index);
    TRY(status);
    for (size_t i = 0; i < self->count; i++)
        found += self->tokens[i] == self->details.eos;
    self->has_inner_eos = found > last_document + 1;
    return RIFFLE_OK;
}

static json_t *or_absent(json_t *value) {
    return json_is_null(value) ? NULL : value;
}

static json_t *absolute_paths(const string_list *paths) {
    json_t *all = json_array();
    for (size_t i = 0; i < paths->count; i++) {
        char path[PATH_MAX];
        const char *typed = paths->items[i];
        if (strcasecmp(typed, "none") != 0 &&
            path_absolute(typed, path, &(riffle_error){0}) == RIFFLE_OK)
            typed = path;
        json_array_append_new(all, report_text(typed));
    }
    return all;
}

/* The settings that stand for the flags that were given. */
static void add_given(json_t *entry, const arguments *given) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        char key[32];
        snprintf(key, sizeof key, "%s_dataset", part_keys[part]);
        if (given->part_datasets[part])
            json_object_set_new(entry, key, report_text(given->part_datasets[part]));
        snprintf(key, sizeof key, "%s_path", part_keys[part]);
        if (given->part_paths[part].count > 0)
            json_object_set_new(entry, key, absolute_paths(&given->part_paths[part]));
    }
    json_object_update_new(
        entry,
        json_pack("{so* so* so* so*}", "loss_mask", given->no_loss_mask ? json_false() : NULL,
                  "ignore_label",
                  given->ignore_label.given ? json_integer(given->ignore_label.value) : NULL,
                  "invert_mask",
                  given->invert_mask || given->no_invert_mask ? json_boolean(given->invert_mask)
                                                              : NULL,
                  "partial_mask", given->partial_mask ? json_true() : NULL));
}

/* The entry that is suggested for `sources`. It packs by the stored bounds if the files look like
 * chats, which an `eos` would cut at each turn. */
static json_t *source_entry(const inspection *self) {
    const corpus_source *source = self->corpus.sources.items;
    const file_kind *kind = self->corpus.files.items->kind;
    const bool is_single = source->file_count == 1;
    const bool has_rows = kind->bounds == BOUNDS_ROWS || kind->has_ragged_rows;
    const bool keeps_documents = self->details.eos >= 0 && has_valid_bounds(&self->corpus) &&
                                 (self->has_inner_eos || source->has_loss_mask || has_rows);
    const char *packing = source->has_labels || (keeps_documents && has_rows) ? "rows"
                          : keeps_documents                                   ? "best_fit"
                                                                              : NULL;
    const bool needs_dtype = self->given->dtype != DTYPE_UNSET &&
                             (format_of(kind) == &headerless_format || !source->has_bounds);
    json_t *entry =
        json_pack("{so so* ss* so* ss*}", "path", report_text(self->path), "dataset",
                  or_absent(report_text(is_single ? self->details.dataset : self->given->dataset)),
                  "dtype", needs_dtype ? dtype_names[self->given->dtype] : NULL, "eos",
                  packing ? NULL : or_absent(report_count(self->details.eos)), "packing", packing);
    add_given(entry, self->given);
    return entry;
}

static json_t *describe_storage(const inspection *self) {
    const corpus_source *source = self->corpus.sources.items;
    const file_kind *kind = self->corpus.files.items->kind;
    const file_details *details = &self->details;
    uint64_t bytes = 0;
    for (size_t i = 0; i < source->file_count; i++)
        bytes += layout_of(&self->corpus.files.items[i]).stamp.bytes;
    return json_pack(
        "{so sI ss so so sI ss ss sI ss so so so so so so so}", "path", report_text(self->path),
        "files", (json_int_t)source->file_count, "format", format_of(kind)->name, "native_version",
        report_count(details->native_version), "dataset", report_text(details->dataset), "tokens",
        (json_int_t)source->tokens, "dtype", encoding_name(kind->encoding), "byte_order",
        kind->encoding.big_endian ? "big" : "little", "file_bytes", (json_int_t)bytes, "storage",
        storage_names[kind->storage], "chunk_tokens", report_count(details->chunk_tokens),
        "filters", report_text(details->filters), "eos", report_count(details->eos), "vocab_size",
        report_count(details->vocab_size), "tokenizer", report_text(details->tokenizer),
        "tokenizer_hash", report_text(details->tokenizer_hash), "checksum_block_tokens",
        report_count(details->checksum_block_tokens));
}

static json_t *count_if(bool is_known, uint64_t count) {
    return report_count(is_known ? (int64_t)count : -1);
}

/* Names all arrays that keep a token from being a label. */
static json_t *describe_mask(const inspection *self) {
    const file_kind *kind = self->corpus.files.items->kind;
    const bool labels_mask = kind->labels_can_mask && kind->has_loss_mask && kind->planes <= 1;
    riffle_error names = {0};
    for (file_part part = PART_MASK; part < PART_POSITIONS; part++)
        if (kind_has(kind, part) && (part != PART_LABELS || labels_mask))
            error_append(&names, "%s%s", *names.message ? ", " : "", self->details.parts[part]);
    return report_text(names.message);
}

static json_t *describe_reading(const inspection *self) {
    const corpus_source *source = self->corpus.sources.items;
    const file_kind *kind = self->corpus.files.items->kind;
    const uint64_t seq_len = given_or(self->given->seq_len, USUAL_SEQ_LEN);
    const bool has_bounds = has_valid_bounds(&self->corpus);
    const amplification cost = amplification_of(&self->corpus, 0, seq_len, seq_len);
    return json_pack(
        "{so so so so so so so sI sf so}", "documents", count_if(has_bounds, source->documents),
        "row_tokens", count_if(kind->bounds == BOUNDS_ROWS, kind->row_tokens), "bounds",
        report_text(source->has_bounds && source->documents > 0 && !has_bounds
                        ? "stored, but they do not fit the tokens"
                        : NULL),
        "loss_mask", describe_mask(self), "labels",
        report_text(source->has_labels ? "stored, already shifted" : NULL), "padding",
        report_text(self->details.parts[PART_PADDING]), "position_ids",
        report_text(self->details.parts[PART_POSITIONS]), "seq_len", (json_int_t)seq_len,
        "read_amplification", cost.factor, "advice", report_text(cost.advice));
}

static json_t *describe_lists(const inspection *self) {
    json_t *tokens = json_array(), *left_out = json_array(), *companions = json_array();
    for (size_t i = 0; i < min_u64(self->count, TOKENS_SHOWN); i++)
        json_array_append_new(tokens, json_integer(self->tokens[i]));
    for (size_t i = 0; i < self->files.left_out.count; i++) {
        const left_out_file *file = &self->files.left_out.items[i];
        json_array_append_new(left_out, json_pack("{so ss}", "path", report_text(file->path),
                                                  "reason", file->reason));
    }
    for (size_t i = self->corpus.sources.items->file_count; i < self->corpus.files.count; i++) {
        const token_file *file = &self->corpus.files.items[i];
        const token_file *owner = &self->corpus.files.items[file->companions[PART_TOKENS]];
        const bool is_used = kind_has(owner->kind, file->holds);
        json_array_append_new(
            is_used ? companions : left_out,
            json_pack("{so ss}", "path", report_text(file->path), is_used ? "holds" : "reason",
                      is_used ? part_keys[file->holds] : "a classifier's labels"));
    }
    return json_pack("{so so so so}", "first_tokens", tokens, "companions", companions, "left_out",
                     left_out, "source", source_entry(self));
}

static bool has_entry(const char *folder, const char *name) {
    char path[PATH_MAX];
    return path_format(path, &(riffle_error){0}, "%s/%s", folder, name) == RIFFLE_OK &&
           access(path, F_OK) == 0;
}

/* Token files may lie beside a journal, so this is asked only once they have been refused. */
static bool find_checkpoint_folder(const char *operand, char folder[PATH_MAX]) {
    snprintf(folder, PATH_MAX, "%s", operand);
    for (size_t end = strlen(folder); end > 1 && folder[end - 1] == '/';)
        folder[--end] = '\0';
    for (int depth = 0; depth < 3; depth++) {
        const char *name = basename(folder);
        if (has_entry(folder, "owner.json") || has_entry(folder, RIFFLE_JOURNAL_FILE))
            return true;
        if (fnmatch("step-[0-9]*", name, 0) != 0 && fnmatch("rank-[0-9]*.json", name, 0) != 0 &&
            strcmp(name, "owner.json") != 0 && strcmp(name, "status.json") != 0 &&
            strcmp(name, RIFFLE_JOURNAL_FILE) != 0)
            return false;
        char above[PATH_MAX];
        path_parent(folder, above);
        memcpy(folder, above, PATH_MAX);
    }
    return false;
}

static riffle_status inspect(inspection *self, communicator *alone, json_t **report,
                             riffle_error *err) {
    const arguments *given = self->given;
    const char *operand = given->operands[0];
    const read_options options = inputs_options(given);
    TRY(inputs_list(&self->files, operand, err));
    TRY(inputs_add(&self->corpus, given, &options, &self->files, err));
    TRY(inputs_probe(&self->corpus, alone, given, &self->details, err));
    const token_file *first = self->corpus.files.items;
    TRY(self->corpus.sources.items->file_count == 1
            ? path_format(self->path, err, "%s", first->path)
        : *operand == '~' ? path_format(self->path, err, "%s", operand)
                          : path_absolute(operand, self->path, err));
    TRY(read_and_check_eos(self, err));
    *report = describe_storage(self);
    const bool is_whole = json_object_update_new(*report, describe_reading(self)) == 0 &&
                          json_object_update_new(*report, describe_lists(self)) == 0;
    return is_whole ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (job->rank != 0)
        return RIFFLE_OK;
    inspection self = {.given = given};
    communicator *alone = NULL;
    riffle_status status = comm_alone(0, 1, &alone, err);
    if (status == RIFFLE_OK)
        status = inspect(&self, alone, report, err);
    comm_destroy(alone);
    inputs_warn_of_reads(&self.corpus);
    listing_clear(&self.files);
    corpus_clear(&self.corpus);
    char folder[PATH_MAX];
    if (status != RIFFLE_OK && find_checkpoint_folder(given->operands[0], folder))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s holds a run's checkpoints, not tokens; see where the run stands with "
                    "`riffle status %s`",
                    folder, folder);
    return arguments_point_to_flags(&inspect_command.syntax, status, err);
}

static void print_files(const json_t *files, const char *title, const char *key) {
    const size_t count = json_array_size(files);
    if (count > 0)
        printf("\n%s:\n", title);
    for (size_t i = 0; i < min_u64(count, LEFT_OUT_PRINTED); i++)
        printf("  %s: %s\n", report_string(json_array_get(files, i), "path"),
               report_string(json_array_get(files, i), key));
    if (count > LEFT_OUT_PRINTED)
        printf("  and %zu more, which --json lists\n", count - LEFT_OUT_PRINTED);
}

static void print(const json_t *report) {
    report_print_members(report);
    report_print_json("first_tokens:           ", json_object_get(report, "first_tokens"));
    print_files(json_object_get(report, "companions"), "read beside the tokens", "holds");
    print_files(json_object_get(report, "left_out"), "left out", "reason");
    report_print_json("\nsources:\n  - ", json_object_get(report, "source"));
}

static const char *const flags[] = {INPUT_FLAGS, "seq-len", NULL};

const command inspect_command = {
    .syntax = {"inspect", "PATH", 1, 1, flags},
    .summary = "describe a token file, a folder or a glob",
    .details =
        "Describes token files of any format, says how much more of them is read than used under\n"
        "`shuffle: global`, and prints a `sources` entry for them. Of a folder or a glob it gives\n"
        "the sums, the first file's storage, and what it leaves out.\n\n"
        "Examples:\n"
        "  riffle inspect web.h5\n"
        "  riffle inspect splits.h5 --dataset train\n"
        "  riffle inspect shards --dtype uint16 --json\n",
    .run = run,
    .print = print};
