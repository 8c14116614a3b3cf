/* The cache on one rank, in turn with its baselines: the ceiling once it is full, and for a pass
 * over large gzip chunks, one thread that inflates each of them once. */
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/bench/files.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { RUNS_PER_CHUNK = 16, CHUNK_TOKENS = RUNS_PER_CHUNK * RUN_TOKENS };
enum { NO_CACHE, IN_MEMORY, IN_A_FOLDER, OF_GZIP, WAYS };

static const char *const titles[] = {"no cache", "in memory", "in a folder", "one pass over gzip"};

typedef struct figures {
    double rates[REPEATS_MAX], ratios[REPEATS_MAX], cpu[REPEATS_MAX];
} figures;

typedef struct cache_trials {
    token_run run;
    uint16_t chunk[CHUNK_TOKENS];
    unsigned char deflated[3 * CHUNK_TOKENS];
    unsigned long deflated_bytes;
    uint64_t chunks;
    riffle_config *configs[WAYS];
    figures results[WAYS];
} cache_trials;

static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static riffle_status make_gzip_file(cache_trials *all, const char *path, riffle_error *err) {
    TRY(token_run_make(&all->run, err));
    for (size_t i = 0; i < RUNS_PER_CHUNK; i++)
        memcpy(all->chunk + i * RUN_TOKENS, all->run.tokens, sizeof all->run.tokens);
    all->deflated_bytes = sizeof all->deflated;
    if (compress2(all->deflated, &all->deflated_bytes, (const Bytef *)all->chunk, sizeof all->chunk,
                  4) != Z_OK)
        return FAIL_MEMORY(err);
    return make_chunked(path, &all->run, all->chunks * RUNS_PER_CHUNK, CHUNK_TOKENS, all->deflated,
                        all->deflated_bytes, err);
}

static riffle_status prepare(bench *self, cache_trials *all, riffle_error *err) {
    const uint64_t tokens = given_or(self->given->tokens, 512 * MIB);
    char native[PATH_MAX], gzip[PATH_MAX];
    all->chunks = ceil_div(tokens / 4, CHUNK_TOKENS);
    TRY(bench_generate(self->folder, tokens, false, native, err));
    TRY(path_format(gzip, err, "%s/large-gzip.h5", self->folder));
    TRY(make_gzip_file(all, gzip, err));
    const char *const places[] = {"none", CACHE_IN_MEMORY, self->folder, CACHE_IN_MEMORY};
    for (int way = 0; way < WAYS; way++) {
        TRY(bench_settings(self, way == OF_GZIP ? gzip : native, &all->configs[way], err));
        TRY(riffle_config_set(all->configs[way], "engine", "direct", err));
        TRY(riffle_config_set(all->configs[way], "cache", places[way], err));
    }
    return RIFFLE_OK;
}

static riffle_status stream(bench *self, figures *out, uint64_t repeat, riffle_error *err) {
    double ceiling;
    TRY(bench_warm_up(self, err));
    TRY(bench_ceiling(&self->trainer, self->duration, &ceiling, err));
    const uint64_t start = clock_now();
    const double cpu = cpu_seconds();
    TRY(bench_rate(self, self->duration, &out->rates[repeat], err));
    out->cpu[repeat] =
        (cpu_seconds() - cpu) / clock_seconds(clock_now() - start) / out->rates[repeat];
    out->ratios[repeat] = out->rates[repeat] / ceiling;
    return RIFFLE_OK;
}

static riffle_status pass_once(bench *self, cache_trials *all, uint64_t repeat, riffle_error *err) {
    figures *out = &all->results[OF_GZIP];
    const uint64_t tokens = all->chunks * CHUNK_TOKENS, start = clock_now();
    const double cpu = cpu_seconds();
    for (uint64_t given = 0; given < tokens; given += trainer_batch_tokens(&self->trainer))
        TRY(trainer_next(&self->trainer, err));
    TRY(trainer_await(&self->trainer, err));
    const uint64_t streamed = clock_now();
    out->cpu[repeat] = (cpu_seconds() - cpu) / (double)tokens;
    for (uint64_t i = 0; i < all->chunks; i++)
        uncompress((Bytef *)all->chunk, &(uLongf){sizeof all->chunk}, all->deflated,
                   all->deflated_bytes);
    out->rates[repeat] = (double)tokens / clock_seconds(streamed - start);
    out->ratios[repeat] = (double)(clock_now() - streamed) / (double)(streamed - start);
    return RIFFLE_OK;
}

static riffle_status bench_cache(bench *self, riffle_error *err) {
    static cache_trials all;
    TRY(prepare(self, &all, err));
    for (uint64_t turn = 0; turn < self->repeats * WAYS; turn++) {
        const uint64_t way = turn % WAYS, repeat = turn / WAYS;
        TRY(bench_open(self, self->self_comm, all.configs[way], err));
        TRY(bench_close(self,
                        way == OF_GZIP ? pass_once(self, &all, repeat, err)
                                       : stream(self, &all.results[way], repeat, err),
                        err));
    }
    for (int way = 0; way < WAYS; way++) {
        figures *own = &all.results[way];
        json_array_append_new(self->rows,
                              json_pack("{ss sf ss sf sf}", "way", titles[way], "tokens_per_second",
                                        quantile(own->rates, self->repeats, 0.5), "baseline",
                                        way == OF_GZIP ? "inflating alone" : "the ceiling",
                                        "of_baseline", quantile(own->ratios, self->repeats, 0.5),
                                        "cpu_seconds_per_1e9_tokens",
                                        1e9 * quantile(own->cpu, self->repeats, 0.5)));
    }
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    printf("%-26s %9.0f %11.2f %5.0f%% of %s\n", report_string(row, "way"),
           report_number(row, "tokens_per_second") / 1e6,
           report_number(row, "cpu_seconds_per_1e9_tokens"),
           100 * report_number(row, "of_baseline"), report_string(row, "baseline"));
}

const bench_part cache_part = {.name = "cache",
                               .key = "cache",
                               .measure = bench_cache,
                               .heading = "the cache, on one rank        Mtok/s  CPU s/Gtok",
                               .print_row = print_row};
