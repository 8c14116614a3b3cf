#include "tests/support/workspace.h"

#include <assert.h>
#include <ftw.h>
#include <hdf5.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

riffle_error problem;
char notices[8192];
static char folder[PATH_MAX];

void workspace_enter(void) {
    snprintf(folder, sizeof folder, "%s/riffle-test-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

void remove_tree(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void workspace_leave(void) {
    remove_tree(folder);
}

void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0, "%s", path);
}

bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static void write_dataset(hid_t file, const char *name, int rank, const hsize_t *shape,
                          const uint32_t *values, storage how) {
    const hid_t type = H5Tcopy(how.width == 8   ? H5T_STD_U64LE
                               : how.width == 4 ? H5T_STD_U32LE
                                                : H5T_STD_U16LE);
    H5Tset_sign(type, how.is_signed ? H5T_SGN_2 : H5T_SGN_NONE);
    H5Tset_order(type, how.big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
    const hsize_t chunk[] = {how.chunk, 3, 2}, unlimited[] = {H5S_UNLIMITED, 3, H5S_UNLIMITED};
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (how.chunk)
        H5Pset_chunk(creation, rank, chunk);
    if (how.gzip)
        H5Pset_deflate(creation, 1);
    const hid_t space = H5Screate_simple(rank, shape, how.chunk ? unlimited : NULL);
    const hid_t data = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    cr_assert(H5Dwrite(data, H5T_NATIVE_UINT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Dclose(data);
    H5Sclose(space);
    H5Pclose(creation);
    H5Tclose(type);
}

/* As Cerebras does: inputs, mask and labels for each row. */
static void write_samples(hid_t file, int s, uint64_t width, uint64_t first, uint64_t count,
                          uint32_t *values, storage how) {
    assert(width > 0);
    for (uint64_t i = 0; i < count; i++) {
        uint32_t *input = values + i / width * 3 * width + i % width;
        input[0] = reference_token(s, first + i);
        input[width] = reference_mask(first + i);
        input[2 * width] = reference_stored_label(s, first + i);
    }
    write_dataset(file, "data", 3, (hsize_t[]){count / width, 3, width}, values, how);
}

/* `bounds` has `documents` + 1 entries. A source with no documents is given as one. */
static void write_file(const char *path, const reference_job *job, int s, const uint64_t *bounds,
                       uint64_t documents, storage how) {
    const reference_source *source = &job->sources[s];
    const hsize_t first = *bounds, count = bounds[documents] - first;
    uint32_t *values = calloc(3 * count + documents + 1, sizeof *values);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    if (source->has_labels) {
        write_samples(file, s, source->document_length, first, count, values, how);
    } else {
        for (uint64_t i = 0; i < count; i++)
            values[i] = reference_token(s, first + i);
        write_dataset(file, "tokens", 1, &count, values, how);
        for (uint64_t i = 0; i < count; i++)
            values[i] = reference_mask(first + i);
        if (source->has_mask)
            write_dataset(file, "loss_mask", 1, &count, values, how);
        for (uint64_t d = 0; d <= documents; d++)
            values[d] = (uint32_t)(bounds[d] - first);
        how.width = 8;
        if (source->document_length)
            write_dataset(file, "doc_offsets", 1, &(hsize_t){documents + 1}, values, how);
    }
    H5Fclose(file);
    free(values);
}

/* Writes the items from `from` up to `to`, which are documents if there are `bounds`. */
static void write_shard(const reference_job *job, int s, uint64_t number, const uint64_t *bounds,
                        uint64_t from, uint64_t to, storage how) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/part-%" PRIu64 ".h5", job->sources[s].name, number);
    write_file(path, job, s, bounds ? bounds + from : (uint64_t[]){from, to},
               bounds ? to - from : 1, how);
}

static uint64_t items_before(const uint64_t *bounds, uint64_t token) {
    uint64_t documents = 0;
    while (bounds && bounds[documents] < token)
        documents++;
    return bounds ? documents : token;
}

void write_sources(const reference_job *job, storage how) {
    const uint64_t files = how.files ? (uint64_t)how.files : 1;
    for (int s = 0; job->sources[s].name; s++) {
        const reference_source *source = &job->sources[s];
        uint64_t *bounds =
            source->document_length ? reference_bounds(source, &(uint64_t){0}) : NULL;
        const uint64_t items = items_before(bounds, source->tokens);
        remove_tree(source->name);
        cr_assert(mkdir(source->name, 0777) == 0);
        /* Uneven, so that the first ones are tiny or empty. */
        for (uint64_t f = 0; f < files; f++)
            write_shard(job, s, f, bounds, items * f * f / files / files,
                        items * (f + 1) * (f + 1) / files / files, how);
        for (uint64_t k = 0, end = source->tokens; source->shards[k]; end += source->shards[k++])
            write_shard(job, s, files + k, bounds, items_before(bounds, end),
                        items_before(bounds, end + source->shards[k]), how);
        free(bounds);
    }
}

static void gather_notice(const char *message, void *context) {
    (void)context;
    snprintf(notices + strlen(notices), sizeof notices - strlen(notices), "%s\n", message);
}

/* Every list of a source has one name, as when a user edits it. Ranks write it side by side. */
static void print_exclusions(FILE *out, const reference_source *source) {
    char written[64], path[64];
    snprintf(written, sizeof written, "exclude-%d.tmp", (int)gettid());
    snprintf(path, sizeof path, "%s.jsonl", source->name);
    FILE *list = fopen(written, "w");
    cr_assert_not_null(list);
    for (size_t i = 0; i < source->exclusion_count; i++) {
        const reference_exclusion *line = &source->exclusions[i];
        if (line->is_document)
            fprintf(list, "{\"document\": %" PRIu64 "}\n", line->document);
        else
            fprintf(list, "{\"tokens\": [%" PRIu64 ", %" PRIu64 "]}\n", line->from, line->to);
    }
    cr_assert(fclose(list) == 0 && rename(written, path) == 0);
    fprintf(out, ", exclude: %s", path);
}

static void print_source(FILE *out, const reference_source *source) {
    fprintf(out, "  - {name: %s, path: %s, range: [%" PRIu64 "e-2, %" PRIu64 "e-2]", source->name,
            source->name, source->from_percent, source->to_percent ? source->to_percent : 100);
    const struct {
        const char *before, *after;
        uint64_t value;
    } numbers[] = {{"weight: ", "e-1", source->weight},
                   {"epochs: ", "", source->epochs},
                   {"eos: ", "", source->has_eos && !source->added_eos ? REFERENCE_EOS : 0},
                   {"add_eos: true, eos: ", "", source->added_eos},
                   {"bos: ", "", source->bos},
                   {"min_length: ", "", source->min_length},
                   {"max_length: ", "", source->max_length},
                   {"group_documents: ", "", source->group_documents},
                   {"repeat: ", "e-2", source->repeat_percent},
                   {"holdout: ", "", source->holdout},
                   {"restart: ", "", source->restart}};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (numbers[i].value)
            fprintf(out, ", %s%" PRIu64 "%s", numbers[i].before, numbers[i].value,
                    numbers[i].after);
    /* A restart may draw no holdout for a source that had one, and must say that it means so. */
    if (source->restart && !source->holdout)
        fputs(", holdout: 0", out);
    const char *const words[][2] = {{"packing", source->packing},
                                    {"overlong", source->overlong},
                                    {"mask_across_documents", source->mask_across},
                                    {"labels_dataset", source->has_labels ? "data" : NULL},
                                    {"carry_over", source->carry_over},
                                    {"grows", source->grows ? "true" : NULL},
                                    {"tail", source->drops_tail ? "drop" : NULL}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (words[i][1])
            fprintf(out, ", %s: %s", words[i][0], words[i][1]);
    if (source->exclusion_count > 0)
        print_exclusions(out, source);
    fputs("}\n", out);
}

static void print_schedule(FILE *out, const reference_job *job) {
    fputs("schedule:\n", out);
    for (const reference_entry *entry = job->schedule; entry->at_tokens; entry++) {
        fprintf(out, "  - at_tokens: %" PRIu64 "\n    weights:\n", entry->at_tokens);
        for (int s = 0; job->sources[s].name; s++)
            if (entry->weights[s] > 0)
                fprintf(out, "      %s: 0.%" PRIu64 "\n", job->sources[s].name, entry->weights[s]);
    }
}

static void write_settings(const char *path, const reference_job *job) {
    FILE *out = fopen(path, "w");
    cr_assert_not_null(out);
    fprintf(out,
            "seq_len: %" PRIu64 "\nseed: %" PRIu64 "\nshuffle: %s\ntimeout: 60\nmpi_io: always\n",
            job->seq_len, job->seed, job->shuffle ? job->shuffle : "global");
    if (job->block_samples)
        fprintf(out, "block_samples: %" PRIu64 "\nwindow_blocks: %" PRIu64 "\n", job->block_samples,
                job->window_blocks);
    fprintf(out, "pad_id: %" PRIu64 "\nlabels: %s\non_exhausted: %s\n", job->pad_id,
            job->is_aligned ? "aligned" : "next", job->stops_when_exhausted ? "error" : "drop");
    if (job->pad_documents_to)
        fprintf(out, "pad_documents_to: %" PRIu64 "\n", job->pad_documents_to);
    print_schedule(out, job);
    fputs("sources:\n", out);
    /* Backwards, since the order in which they are listed must not matter. */
    for (int s = REFERENCE_SOURCES_MAX - 1; s >= 0; s--)
        if (job->sources[s].name && !job->sources[s].is_absent)
            print_source(out, &job->sources[s]);
    fclose(out);
}

riffle_config *settings_for(const reference_job *job, const char *extra, ...) {
    char path[64], pairs[1024];
    snprintf(path, sizeof path, "settings-%d.yaml", (int)gettid());
    write_settings(path, job);
    riffle_config *config;
    MUST(riffle_config_load(path, &config, &problem));
    riffle_config_set_notice_handler(config, gather_notice, NULL);
    MUST(riffle_config_set(config, "read_ahead", "32Ki", &problem));
    va_list args;
    va_start(args, extra);
    vsnprintf(pairs, sizeof pairs, extra, args);
    va_end(args);
    for (char *rest = pairs, *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        if (*key)
            MUST(riffle_config_set(config, key, value, &problem));
    }
    return config;
}

int trials(int usual) {
    return (usual + TRIALS_DIVISOR - 1) / TRIALS_DIVISOR;
}

riffle_loader *open_replica(riffle_config *config, int rank, int size) {
    riffle_loader *loader;
    MUST(riffle_open(config, rank, size, &loader, &problem));
    riffle_config_destroy(config);
    return loader;
}
