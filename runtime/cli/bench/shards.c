/* Opening many HDF5 shards against a tenth as many, on all ranks, with 256 descriptors. */
#include "io/format_table.h"
#include "io/formats/native.h"
#include "runtime/cli/bench/bench.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DESCRIPTORS = 256, SHARD_TOKENS = 512 };

typedef struct shard_set {
    uint64_t count, probes;
    char folder[PATH_MAX];
    double seconds[REPEATS_MAX];
} shard_set;

static riffle_status write_copy(const shard_set *set, uint64_t number, const char *content,
                                size_t bytes, riffle_error *err) {
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/%" PRIu64 ".h5", set->folder, number));
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    const riffle_status status = file_write_at(fd, path, content, bytes, 0, err);
    close(fd);
    return status;
}

static riffle_status make_shards(const shard_set *set, riffle_error *err) {
    char first[PATH_MAX], *content;
    size_t bytes;
    TRY(folder_make(set->folder, err));
    TRY(path_format(first, err, "%s/0.h5", set->folder));
    const native_spec spec = {
        .tokens = SHARD_TOKENS, .width = 2, .eos = -1, .vocab_size = -1, .lacks_checksums = true};
    TRY(native_create(first, &spec, &(native_offsets){0}, err));
    TRY(file_read_whole(first, MIB, &content, &bytes, err));
    riffle_status status = RIFFLE_OK;
    for (uint64_t number = 1; number < set->count && status == RIFFLE_OK; number++)
        status = write_copy(set, number, content, bytes, err);
    free(content);
    return status;
}

static riffle_status time_open(bench *self, shard_set *set, uint64_t repeat, riffle_error *err) {
    communicator *comm = self->job->comm;
    riffle_config *config = NULL;
    TRY(comm_agree(comm, bench_settings(self, set->folder, &config, err), err));
    const uint64_t start = clock_now(), probes = format_probe_count();
    TRY(bench_open(self, comm, config, err));
    TRY(trainer_next(&self->trainer, err));
    set->seconds[repeat] = clock_seconds(clock_now() - start);
    TRY(bench_close(self, RIFFLE_OK, err));
    set->probes = format_probe_count() - probes;
    return comm_reduce(comm, &set->probes, 1, MPI_SUM, err);
}

static riffle_status bench_shards(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    const uint64_t most = given_or(self->given->shards, 50000);
    shard_set sets[] = {{.count = most / 10}, {.count = most}};
    for (shard_set *set = sets; set < sets + LENGTH_OF(sets); set++) {
        TRY(path_format(set->folder, err, "%s/shards-%" PRIu64, self->folder, set->count));
        TRY(comm_agree(comm, comm->rank == 0 ? make_shards(set, err) : RIFFLE_OK, err));
    }
    struct rlimit usual = {0};
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){min_u64(DESCRIPTORS, usual.rlim_cur), usual.rlim_max});
    riffle_status status = RIFFLE_OK;
    for (uint64_t i = 0; i < 2 * self->repeats && status == RIFFLE_OK; i++)
        status = time_open(self, &sets[i % 2], i / 2, err);
    setrlimit(RLIMIT_NOFILE, &usual);
    TRY(status);
    for (shard_set *set = sets; set < sets + LENGTH_OF(sets); set++)
        json_array_append_new(
            self->rows, json_pack("{sI sf sf}", "shards", (json_int_t)set->count, "open_seconds",
                                  quantile(set->seconds, self->repeats, 0.5), "probes_per_file",
                                  (double)set->probes / (double)set->count));
    return RIFFLE_OK;
}

static void print(const json_t *report) {
    const json_t *rows = json_object_get(report, "shards"), *row;
    const double least = report_number(json_array_get(rows, 0), "open_seconds");
    printf("%8s %24s %6s %28s\n", "shards", "open to first batch, s", "ratio",
           "ranks that probe each file");
    size_t index;
    json_array_foreach(rows, index, row) {
        const double seconds = report_number(row, "open_seconds");
        printf("%8lld %24.3f %6.2f %28.2f\n", report_integer(row, "shards"), seconds,
               seconds / least, report_number(row, "probes_per_file"));
    }
}

const bench_part shards_part = {.name = "shards",
                                .key = "shards",
                                .measure = bench_shards,
                                .print = print,
                                .is_collective = true};
