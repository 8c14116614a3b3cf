#include "io/checks/tokenizers.h"

#include "base/arithmetic.h"
#include "io/format_table.h"
#include "io/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

/* Each new record is compared with the distinct ones before it, up to this many. Real jobs have a
 * few. */
enum { RECORDS_MAX = 256 };

static uint64_t hash_of(const char *text) {
    return *text ? XXH3_64bits(text, strlen(text)) | 1 : 0;
}

/* Reduces "GPT2", "openai-community/gpt2", "/models/gpt2/tokenizer.json" and Hugging Face's
 * "models--openai-community--gpt2/snapshots/HASH" all to "gpt2". It returns an empty name if only a
 * usual file name is left. */
static const char *short_name(char *name) {
    static const char *const usual[] = {"/",
                                        "/.",
                                        "/tokenizer.json",
                                        "/tokenizer.model",
                                        "/spiece.model",
                                        "/vocab.json",
                                        "/tokenizer",
                                        "/original",
                                        "/hf",
                                        "/final",
                                        "-tokenizer",
                                        "_tokenizer",
                                        ".json",
                                        ".model"};
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    char *snapshot = strstr(name, "/snapshots/");
    if (snapshot)
        *snapshot = '\0';
    /* After an ending is dropped, the search begins again. */
    for (size_t i = 0; i < LENGTH_OF(usual);) {
        const bool is_there = name_ends_with(name, usual[i]);
        if (is_there)
            name[strlen(name) - strlen(usual[i])] = '\0';
        i = is_there ? 0 : i + 1;
    }
    const char *last = basename(name);
    for (const char *dashes; (dashes = strstr(last, "--"));)
        last = dashes + 2;
    return last;
}

tokenizer_record tokenizer_record_of(const file_details *details) {
    char name[1 + sizeof details->tokenizer] = "/";
    memcpy(name + 1, details->tokenizer, sizeof details->tokenizer);
    const bool is_of_bytes = strcmp(details->tokenizer, TOKENIZER_OF_BYTES) == 0;
    const int64_t eos = details->eos, size = details->vocab_size;
    return (tokenizer_record){
        .table_hash = hash_of(is_of_bytes ? TOKENIZER_OF_BYTES : details->tokenizer_hash),
        .name_hash = hash_of(short_name(name)),
        .vocab_size = size > 0 && size <= TOKEN_ID_MAX + INT64_C(1) ? (uint32_t)size : 0,
        .eos_plus_1 = eos >= 0 && eos <= TOKEN_ID_MAX ? (uint32_t)eos + 1 : 0};
}

typedef enum comparison { AGREE, DIFFER_IN_NAME, CONTRADICT } comparison;

static bool differ(uint64_t a, uint64_t b) {
    return a && b && a != b;
}

/* Models round a vocabulary up, such as from 50,257 to 50,304. */
static bool pads(uint32_t padded, uint32_t size) {
    return size % 64 != 0 && padded % 64 == 0 && padded > size && padded - size < 512;
}

/* The strongest evidence that both records have decides: the hash of the table, then the vocabulary
 * size and `eos`, and only then the name. */
static comparison compare(const tokenizer_record *a, const tokenizer_record *b) {
    if (a->table_hash && b->table_hash)
        return a->table_hash == b->table_hash ? AGREE : CONTRADICT;
    const bool is_padded =
        a->name_hash && a->name_hash == b->name_hash &&
        (pads(a->vocab_size, b->vocab_size) || pads(b->vocab_size, a->vocab_size));
    if ((differ(a->vocab_size, b->vocab_size) && !is_padded) ||
        differ(a->eos_plus_1, b->eos_plus_1))
        return CONTRADICT;
    if (!differ(a->name_hash, b->name_hash))
        return AGREE;
    return (a->vocab_size && b->vocab_size) || (a->eos_plus_1 && b->eos_plus_1) ? DIFFER_IN_NAME
                                                                                : CONTRADICT;
}

static bool find_pair(const corpus *corpus, size_t sources, comparison wanted,
                      const token_file *pair[2]) {
    const token_file *seen[RECORDS_MAX], *files = corpus->files.items;
    size_t count = 0;
    for (const token_file *file = files;
         file < files + corpus->files.count && file->source < sources; file++) {
        const tokenizer_record *record = &file->kind->tokenizer;
        bool is_new = file->holds == PART_TOKENS;
        for (size_t i = 0; i < count && is_new; i++) {
            is_new = memcmp(record, &seen[i]->kind->tokenizer, sizeof *record) != 0;
            pair[0] = seen[i];
            pair[1] = file;
            if (compare(&seen[i]->kind->tokenizer, record) == wanted)
                return true;
        }
        if (is_new && count < RECORDS_MAX)
            seen[count++] = file;
    }
    return false;
}

/* A layout has only a hash of the tokenizer's name, so this probes the file again. */
static void describe(const corpus *corpus, const token_file *file, riffle_error *err) {
    file_layout layout;
    file_details details;
    const tokenizer_record *record = &file->kind->tokenizer;
    const bool has_details = format_probe(file->path, corpus_options(corpus, file), &layout,
                                          &details, &(riffle_error){0}) == RIFFLE_OK;
    error_append(err, "%s (%.100s", file->path,
                 has_details && *details.tokenizer ? details.tokenizer : "no name");
    if (record->vocab_size)
        error_append(err, ", vocab_size %" PRIu32, record->vocab_size);
    if (record->eos_plus_1)
        error_append(err, ", eos %" PRIu32, record->eos_plus_1 - 1);
    if (has_details && *details.tokenizer_hash)
        error_append(err, ", hash %.16s", details.tokenizer_hash);
    error_append(err, ")");
}

riffle_status tokenizers_check(const corpus *corpus, size_t sources, riffle_error *err) {
    const token_file *pair[2];
    if (!find_pair(corpus, sources, CONTRADICT, pair))
        return RIFFLE_OK;
    error_set(err, RIFFLE_ERR_DATA, "two files record different tokenizers: ");
    describe(corpus, pair[0], err);
    error_append(err, " and ");
    describe(corpus, pair[1], err);
    error_append(err, "; tokenize one again, or set `mix_tokenizers` if their ids mean the same");
    return RIFFLE_ERR_DATA;
}

void tokenizers_warn(const corpus *corpus, size_t sources, const notifier *notices) {
    const token_file *pair[2];
    if (find_pair(corpus, sources, DIFFER_IN_NAME, pair))
        notify(notices,
               "%s and %s name different tokenizers, which agree in all else that they record; "
               "check both with `riffle inspect`",
               pair[0]->path, pair[1]->path);
}
