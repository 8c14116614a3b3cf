/* One rank's planning in jobs of many ranks. The rank is alone: it plans and routes all that its
 * exchange group would get, and reads no token. It reads all document bounds itself, from its
 * cache, where a real group would share that and exchange them. */
#include "runtime/cli/bench/bench.h"
#include "runtime/engine/round_reader.h"
#include "runtime/loader/loader.h"
#include "runtime/settings/options.h"

#include <malloc.h>
#include <stdio.h>

enum { DOCUMENTS = 1 << 20 };

static const uint32_t job_sizes[] = {16, 256, 4096, 65536};

typedef struct planner {
    round_reader round_reader;
    sample_cursor sample_cursor;
    read_round round;
} planner;

static uint64_t allocated_bytes(void) {
#if __GLIBC_PREREQ(2, 33)
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    const struct mallinfo heap = mallinfo(); /* its counts wrap at 4 GiB, far above what is used */
    return (size_t)(unsigned)heap.uordblks + (unsigned)heap.hblkhd;
#endif
}

static riffle_status init_planner(planner *self, riffle_loader *loader, uint32_t ranks,
                                  riffle_error *err) {
    const catalog *catalog = &loader->catalog;
    const uint32_t members = (uint32_t)min_u64(ranks, catalog->job.group_size);
    const round_shape shape = engine_shape_for(catalog, members);
    const rank_place first = {.at = {.replicas = (int32_t)ranks}};
    TRY(round_reader_init(&self->round_reader, catalog, &loader->history.run, &first, &shape, err));
    self->round_reader.plan.group.members = members;
    TRY(round_reader_init_buffers(&self->round_reader, NULL, false, err));
    TRY(sample_cursor_init(&self->sample_cursor, catalog, 0, err));
    stream_set_state(self->sample_cursor.stream, stream_cursor_snapshot(loader->cursor));
    self->sample_cursor.round = &self->round;
    return round_allocate(&self->round, &shape, err);
}

static riffle_status time_rounds(planner *self, uint64_t duration, double *seconds_per_call,
                                 riffle_error *err) {
    const round_reader *round_reader = &self->round_reader;
    read_round *round = &self->round;
    const uint64_t start = clock_now();
    uint64_t calls = 0, hash;
    do {
        calls += round->calls = round_reader->shape.calls;
        round->position = round->end;
        round->end +=
            (uint64_t)round->calls * round_reader->shape.batch * round_reader->plan.group.replicas;
        round->group_counts.count = 0;
        TRY(round_reader_route(&self->round_reader, &self->sample_cursor, round, &hash, err));
    } while (clock_now() - start < duration);
    *seconds_per_call = clock_seconds(clock_now() - start) / (double)calls;
    return RIFFLE_OK;
}

static riffle_status measure(const bench *self, riffle_loader *loader, uint32_t ranks,
                             riffle_error *err) {
    const uint64_t before = allocated_bytes();
    planner one = {0};
    double seconds = 0;
    riffle_status status = init_planner(&one, loader, ranks, err);
    if (status == RIFFLE_OK)
        status = time_rounds(&one, self->duration, &seconds, err);
    json_array_append_new(self->rows,
                          json_pack("{ss si sf sI}", "packing",
                                    packing_names[loader->catalog.job.packing], "ranks", (int)ranks,
                                    "seconds_per_call", seconds, "memory_bytes",
                                    (json_int_t)(allocated_bytes() - before)));
    round_free(&one.round);
    sample_cursor_clear(&one.sample_cursor);
    round_reader_clear(&one.round_reader, false);
    return status;
}

static riffle_status measure_packing(const bench *self, riffle_config *config, packing way,
                                     riffle_error *err) {
    riffle_loader *loader;
    TRY(riffle_config_set(config, "packing", packing_names[way], err));
    if (way == PACKING_ROWS)
        TRY(riffle_config_set(config, "sources.default.overlong", "truncate", err));
    TRY(riffle_open(config, 0, 1, &loader, err));
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < LENGTH_OF(job_sizes) && status == RIFFLE_OK; i++)
        status = measure(self, loader, job_sizes[i], err);
    riffle_close(loader);
    return status;
}

static riffle_status bench_planning(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/planning.h5", self->folder));
    TRY(bench_generate_documents(path, (bench_documents){.count = DOCUMENTS, .is_sparse = true},
                                 err));
    riffle_config *config;
    TRY(bench_settings(self, path, &config, err));
    for (packing way = PACKING_CONCAT; way <= PACKING_ROWS; way++)
        TRY(measure_packing(self, config, way, err));
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    printf("%-26s %7lld %12.3f %8.1f\n", report_string(row, "packing"),
           report_integer(row, "ranks"), 1e3 * report_number(row, "seconds_per_call"),
           report_number(row, "memory_bytes") / 1e6);
}

const bench_part planning_part = {.name = "planning",
                                  .key = "planning",
                                  .measure = bench_planning,
                                  .heading =
                                      "planning on one rank         ranks    ms a call       MB",
                                  .print_row = print_row};
