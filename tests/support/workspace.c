#include "tests/support/workspace.h"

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

static void write_file(const char *path, int source, uint64_t first, hsize_t count, storage how) {
    uint32_t *tokens = calloc(count + 1, sizeof *tokens);
    for (uint64_t i = 0; i < count; i++)
        tokens[i] = reference_token(source, first + i);
    const hid_t type = H5Tcopy(how.width == 8   ? H5T_STD_U64LE
                               : how.width == 4 ? H5T_STD_U32LE
                                                : H5T_STD_U16LE);
    H5Tset_sign(type, how.is_signed ? H5T_SGN_2 : H5T_SGN_NONE);
    H5Tset_order(type, how.big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
    const hsize_t chunk = how.chunk, unlimited = H5S_UNLIMITED;
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (chunk)
        H5Pset_chunk(creation, 1, &chunk);
    if (how.gzip)
        H5Pset_deflate(creation, 1);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t space = H5Screate_simple(1, &count, chunk ? &unlimited : NULL);
    const hid_t data = H5Dcreate2(file, "tokens", type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    cr_assert(H5Dwrite(data, H5T_NATIVE_UINT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, tokens) >= 0);
    H5Dclose(data);
    H5Sclose(space);
    H5Pclose(creation);
    H5Tclose(type);
    H5Fclose(file);
    free(tokens);
}

void write_sources(const reference_job *job, storage how) {
    const uint64_t files = how.files ? (uint64_t)how.files : 1;
    for (int s = 0; job->sources[s].name; s++) {
        const reference_source *source = &job->sources[s];
        remove_tree(source->name);
        cr_assert(mkdir(source->name, 0777) == 0);
        for (uint64_t f = 0; f < files; f++) {
            /* Uneven, so that the first ones are tiny or empty. */
            const uint64_t first = source->tokens * f * f / files / files;
            const uint64_t end = source->tokens * (f + 1) * (f + 1) / files / files;
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/part-%" PRIu64 ".h5", source->name, f);
            write_file(path, s, first, end - first, how);
        }
    }
}

static void gather_notice(const char *message, void *context) {
    (void)context;
    snprintf(notices + strlen(notices), sizeof notices - strlen(notices), "%s\n", message);
}

static void print_source(FILE *out, const reference_source *source) {
    fprintf(out, "  - {name: %s, path: %s, range: [%" PRIu64 "e-2, %" PRIu64 "e-2]", source->name,
            source->name, source->from_percent, source->to_percent ? source->to_percent : 100);
    if (source->weight)
        fprintf(out, ", weight: %" PRIu64 "e-1", source->weight);
    if (source->epochs)
        fprintf(out, ", epochs: %" PRIu64, source->epochs);
    fprintf(out, source->has_eos ? ", eos: %d}\n" : "}\n", REFERENCE_EOS);
}

static void write_settings(const char *path, const reference_job *job) {
    FILE *out = fopen(path, "w");
    cr_assert_not_null(out);
    fprintf(out, "seq_len: %" PRIu64 "\nseed: %" PRIu64 "\nshuffle: %s\ntimeout: 60\n",
            job->seq_len, job->seed, job->shuffle ? job->shuffle : "global");
    if (job->block_samples)
        fprintf(out, "block_samples: %" PRIu64 "\nwindow_blocks: %" PRIu64 "\n", job->block_samples,
                job->window_blocks);
    fputs("sources:\n", out);
    /* Backwards, since the order in which they are listed must not matter. */
    for (int s = REFERENCE_SOURCES_MAX - 1; s >= 0; s--)
        if (job->sources[s].name)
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

riffle_loader *open_replica(riffle_config *config, int rank, int size) {
    riffle_loader *loader;
    MUST(riffle_open(config, rank, size, &loader, &problem));
    riffle_config_destroy(config);
    return loader;
}

uint64_t random_below(uint64_t bound) {
    static uint64_t draws;
    return reference_derive(2024, draws++) % bound;
}

reference_job random_job(void) {
    static const char *const shuffles[] = {"global", "blocks", "none"};
    static const char *const names[] = {"books", "code", "math", "web"};
    reference_job job = {.seq_len = 1 + random_below(40)};
    job.seed = random_below(UINT64_MAX);
    job.shuffle = shuffles[random_below(3)];
    job.block_samples = 1 + random_below(9);
    job.window_blocks = 1 + random_below(5);
    const bool has_weights = random_below(2);
    for (uint64_t s = 0, count = 1 + random_below(4); s < count; s++) {
        reference_source *source = &job.sources[s];
        source->name = names[s];
        source->tokens = 10 + random_below(random_below(4) ? 3000 : 60);
        source->weight = has_weights ? 1 + random_below(6) : 0;
        source->epochs = random_below(4);
        source->from_percent = random_below(2) ? random_below(30) : 0;
        source->to_percent = random_below(2) ? 70 + random_below(30) : 0;
        source->has_eos = random_below(2);
    }
    return job;
}
