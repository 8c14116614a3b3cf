/* The calls that a job makes to the file system's metadata server, while it opens many flat files
 * and while it streams them: under the present limit of descriptors, and under one of 1,024. These
 * are counts, so they do not depend on the machine's load. */
#include "io/metadata.h"

#include "io/read/descriptors.h"
#include "runtime/cli/bench/bench.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LOW_LIMIT = 1024, FILE_TOKENS = 1 << 14, SAMPLES_PER_FILE = 250, SAMPLES_MAX = 1000000 };

/* What is added up over the ranks. */
enum { OPENING_CALLS, OPENING_READS, STREAMING_CALLS, STREAMING_OPENS, SAMPLES, SUM_COUNT };

typedef struct trial {
    const char *folder, *engine;
    uint64_t files;
} trial;

/* An llm.c file of zeros, which take no space. */
static riffle_status make_file(const char *path, riffle_error *err) {
    const uint32_t head[256] = {20240520, 1, FILE_TOKENS};
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    riffle_status status = file_write_at(fd, path, head, sizeof head, 0, err);
    if (status == RIFFLE_OK && ftruncate(fd, sizeof head + FILE_TOKENS * sizeof(uint16_t)) != 0)
        status = FAIL_ERRNO(err, "%s: cannot write", path);
    close(fd);
    return status;
}

static riffle_status make_files(const trial *spec, riffle_error *err) {
    TRY(folder_make(spec->folder, err));
    for (uint64_t number = 0; number < spec->files; number++) {
        char path[PATH_MAX];
        TRY(path_format(path, err, "%s/part-%07" PRIu64 ".bin", spec->folder, number));
        TRY(make_file(path, err));
    }
    return RIFFLE_OK;
}

/* The number after `key` in a file of /proc, or 0 if the kernel does not give it. */
static uint64_t kernel_figure(const char *path, const char *key) {
    char text[4096] = "";
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *found = read(fd, text, sizeof text - 1) > 0 ? strstr(text, key) : NULL;
    close(fd);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* Makes the kernel forget the peak of earlier parts. If it cannot, the peak is only too high. */
static void reset_peak_memory(void) {
    const int fd = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    file_write_at(fd, "", "5", 1, 0, &(riffle_error){0});
    close(fd);
}

static riffle_status count_calls(bench *self, const trial *spec, uint64_t sums[SUM_COUNT],
                                 uint64_t *peak_bytes, riffle_error *err) {
    communicator *comm = self->job->comm;
    riffle_config *config = NULL;
    TRY(comm_agree(comm, bench_settings(self, spec->folder, &config, err), err));
    TRY(riffle_config_set(config, "engine", spec->engine, err));
    reset_peak_memory();
    const metadata_counts start = metadata_so_far();
    const uint64_t reads = kernel_figure("/proc/self/io", "syscr:");
    TRY(bench_open(self, comm, config, err));
    const metadata_counts opened = metadata_so_far();
    sums[OPENING_READS] = kernel_figure("/proc/self/io", "syscr:") - reads;
    *peak_bytes = kernel_figure("/proc/self/status", "VmHWM:") * KIB;
    for (; sums[SAMPLES] < min_u64(SAMPLES_PER_FILE * spec->files, SAMPLES_MAX);
         sums[SAMPLES] += config->job.batch)
        TRY(trainer_next(&self->trainer, err));
    TRY(bench_close(self, RIFFLE_OK, err));
    const metadata_counts end = metadata_so_far();
    sums[OPENING_CALLS] = opened.calls - start.calls;
    sums[STREAMING_CALLS] = end.calls - opened.calls;
    sums[STREAMING_OPENS] = end.opens - opened.opens;
    return RIFFLE_OK;
}

static riffle_status add_row(bench *self, const trial *spec, riffle_error *err) {
    communicator *comm = self->job->comm;
    uint64_t sums[SUM_COUNT] = {0}, peak_bytes = 0;
    TRY(comm_agree(comm, count_calls(self, spec, sums, &peak_bytes, err), err));
    TRY(comm_reduce(comm, sums, SUM_COUNT, MPI_SUM, err));
    TRY(comm_reduce(comm, &peak_bytes, 1, MPI_MAX, err));
    const double files = (double)spec->files, samples = (double)sums[SAMPLES];
    json_array_append_new(
        self->rows,
        json_pack("{ss si sI sI sf sf sI sI sI sf}", "engine", spec->engine, "ranks", comm->size,
                  "files", (json_int_t)spec->files, "descriptor_limit",
                  (json_int_t)min_u64(descriptors_limit(), COUNT_MAX), "opening_calls_per_file",
                  (double)sums[OPENING_CALLS] / files, "opening_reads_per_file",
                  (double)sums[OPENING_READS] / files, "opening_peak_memory_bytes",
                  (json_int_t)peak_bytes, "samples", (json_int_t)sums[SAMPLES], "streaming_opens",
                  (json_int_t)sums[STREAMING_OPENS], "streaming_calls_per_sample",
                  (double)sums[STREAMING_CALLS] / samples));
    return RIFFLE_OK;
}

static riffle_status add_rows(bench *self, trial spec, riffle_error *err) {
    spec.engine = "direct";
    TRY(add_row(self, &spec, err));
    spec.engine = "collective";
    return self->job->size > 1 ? add_row(self, &spec, err) : RIFFLE_OK;
}

static riffle_status bench_metadata(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    char folder[PATH_MAX];
    TRY(path_format(folder, err, "%s/metadata", self->folder));
    const trial spec = {.folder = folder, .files = given_or(self->given->shards, 2000)};
    TRY(comm_agree(comm, comm->rank == 0 ? make_files(&spec, err) : RIFFLE_OK, err));
    TRY(add_rows(self, spec, err));
    struct rlimit usual = {0};
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){min_u64(LOW_LIMIT, usual.rlim_cur), usual.rlim_max});
    const riffle_status status = add_rows(self, spec, err);
    setrlimit(RLIMIT_NOFILE, &usual);
    return status;
}

static void print_row(const json_t *row) {
    printf("%-10s %5lld %8lld %9lld %12.2f %12.2f %7.0f %9lld %9lld %14.3f\n",
           report_string(row, "engine"), report_integer(row, "ranks"), report_integer(row, "files"),
           report_integer(row, "descriptor_limit"), report_number(row, "opening_calls_per_file"),
           report_number(row, "opening_reads_per_file"),
           report_number(row, "opening_peak_memory_bytes") / 1e6, report_integer(row, "samples"),
           report_integer(row, "streaming_opens"),
           report_number(row, "streaming_calls_per_sample"));
}

const bench_part metadata_part = {
    .name = "metadata",
    .key = "metadata",
    .measure = bench_metadata,
    .heading = "metadata calls of the whole job     "
               "------------ opening ------------ ------------ streaming -----------\n"
               "engine     ranks    files ulimit -n "
               "calls a file reads a file peak MB   samples     opens calls a sample",
    .print_row = print_row,
    .is_collective = true};
