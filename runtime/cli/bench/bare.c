/* Bare loops on all ranks at once, each on one thread, in turn with the ceiling. They make the
 * reads and copies that Riffle cannot avoid, and nothing else. So they show how far it could still
 * go. */
#include "io/hdf5/mpi_io.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"
#include "shuffle/keys.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BY_ROW, BY_DOCUMENT, OF_MANY_FILES, EXCHANGED, THROUGH_MPI_IO, WAYS };

static const char *const titles[] = {"a pread for each row", "a pread for each document",
                                     "rows of 1,000 files", "preads, and an exchange",
                                     "H5Dread, and an exchange"};

/* A round has about as many tokens as Riffle's. Documents have 1,000 on average, as in `mixing`. */
enum { ROUND_TOKENS = 400 * 1024, DOCUMENT_TOKENS_MAX = 2000, FILES = 1000 };

typedef struct bare_loop {
    const trainer *trainer;
    communicator *comm;
    int fd, small_fds[FILES];
    uint64_t offset, samples; /* of the file's tokens */
    uint64_t small_samples;
    uint64_t seq_len, rows_a_rank, rows, random;
    uint16_t *read, *received;
    token_range *ranges;
    int *counts, *starts;
    mpi_io_files *shared;
} bare_loop;

static uint64_t draw(bare_loop *self, uint64_t limit) {
    return (uint64_t)((uint128)avalanche(++self->random) * limit >> 64);
}

static riffle_status read_tokens(const bare_loop *self, int fd, token_range range,
                                 riffle_error *err) {
    const size_t bytes = range.count * sizeof(uint16_t);
    const off_t offset = (off_t)(self->offset + range.first * sizeof(uint16_t));
    return pread(fd, range.stored, bytes, offset) == (ssize_t)bytes
               ? RIFFLE_OK
               : FAIL_ERRNO(err, "cannot read the generated file");
}

static riffle_status read_documents(bare_loop *self, uint16_t *row, riffle_error *err) {
    /* The first document is cut, so a row begins with a shorter one. */
    uint64_t length = 1 + draw(self, 1 + draw(self, DOCUMENT_TOKENS_MAX));
    for (uint64_t done = 0; done <= self->seq_len; length = 1 + draw(self, DOCUMENT_TOKENS_MAX)) {
        const uint64_t count = min_u64(length, self->seq_len + 1 - done);
        const uint64_t first = draw(self, (self->samples - 1) * self->seq_len);
        TRY(read_tokens(self, self->fd, (token_range){first, count, row + done}, err));
        done += count;
    }
    return RIFFLE_OK;
}

/* A row from each of as many parts of the file, so that they are in order and apart. */
static riffle_status read_rows(bare_loop *self, int way, riffle_error *err) {
    const uint64_t part = self->samples / self->rows;
    for (uint64_t row = 0; row < self->rows; row++) {
        uint16_t *tokens = self->read + row * (self->seq_len + 1);
        self->ranges[row] = (token_range){(row * part + draw(self, part - 1)) * self->seq_len,
                                          self->seq_len + 1, tokens};
        if (way == OF_MANY_FILES)
            self->ranges[row].first = draw(self, self->small_samples) * self->seq_len;
        if (way == BY_DOCUMENT)
            TRY(read_documents(self, tokens, err));
        else if (way != THROUGH_MPI_IO)
            TRY(read_tokens(self,
                            way == OF_MANY_FILES ? self->small_fds[draw(self, FILES)] : self->fd,
                            self->ranges[row], err));
    }
    return way == THROUGH_MPI_IO ? mpi_io_read(self->shared, 0, self->ranges, self->rows, err)
                                 : RIFFLE_OK;
}

static riffle_status run_round(bare_loop *self, int way, riffle_error *err) {
    TRY(read_rows(self, way, err));
    const bool is_exchanged = way >= EXCHANGED;
    if (is_exchanged)
        TRY(comm_exchange(self->comm, &(exchange_side){self->read, self->counts, self->starts},
                          &(exchange_side){self->received, self->counts, self->starts},
                          MPI_UINT16_T, err));
    const widen_kernel widen = kernels_available()[0]->widen[0][RIFFLE_INT64];
    const riffle_batch *batch = &self->trainer->batch;
    const uint64_t length = self->seq_len, batch_tokens = trainer_batch_tokens(self->trainer);
    for (uint64_t row = 0; row < self->rows; row++) {
        const bool is_own = !is_exchanged || row / self->rows_a_rank == (uint64_t)self->comm->rank;
        const uint16_t *tokens = (is_own ? self->read : self->received) + row * (length + 1);
        const uint64_t at = row * length % batch_tokens;
        widen((int64_t *)batch->input_ids + at, tokens, length, (const char *)(tokens + length));
        widen((int64_t *)batch->labels + at, tokens + 1, length,
              (const char *)(tokens + length + length / 2));
    }
    return RIFFLE_OK;
}

/* The ranks look at the clock together, since all must make as many rounds. */
static riffle_status time_way(bare_loop *self, int way, uint64_t duration, double *rate,
                              riffle_error *err) {
    const uint64_t start = clock_now();
    uint64_t rounds = 0, elapsed = 0;
    for (uint64_t more = 1; elapsed < duration; more = rounds / 4 + 1) {
        riffle_status status = RIFFLE_OK;
        for (const uint64_t end = rounds + more; rounds < end && status == RIFFLE_OK; rounds++)
            status = run_round(self, way, err);
        elapsed = clock_now() - start;
        TRY(comm_agree_with_maxima(self->comm, status, &elapsed, 1, err));
    }
    *rate =
        (double)(rounds * self->rows * self->seq_len) * self->comm->size / clock_seconds(elapsed);
    return RIFFLE_OK;
}

static riffle_status prepare(bare_loop *self, riffle_error *err) {
    const corpus *corpus = &self->trainer->loader->catalog.corpus;
    const token_file *file = corpus->files.items;
    const uint64_t ranks = (uint64_t)self->comm->size;
    self->seq_len = (uint64_t)self->trainer->info.seq_len;
    self->offset = layout_of(file).offsets[PART_TOKENS];
    self->samples = file->tokens / self->seq_len;
    self->rows_a_rank = ceil_div(ROUND_TOKENS, self->seq_len * ranks);
    self->rows = self->rows_a_rank * ranks;
    self->random = (uint64_t)self->comm->rank << 48;
    if (self->samples < 2 * self->rows || self->trainer->loader->catalog.job.device != DEVICE_CPU)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the part `bare` needs `device: cpu`, and more --tokens");
    self->read = calloc((self->rows + 1) * (self->seq_len + 1), sizeof *self->read);
    self->received = calloc((self->rows + 1) * (self->seq_len + 1), sizeof *self->received);
    self->ranges = calloc(self->rows, sizeof *self->ranges);
    self->counts = calloc(ranks, sizeof(int));
    self->starts = calloc(ranks, sizeof(int));
    if (!self->read || !self->received || !self->ranges || !self->counts || !self->starts)
        return FAIL_MEMORY(err);
    const int share = (int)(self->rows_a_rank * (self->seq_len + 1));
    for (int rank = 0; rank < self->comm->size; rank++) {
        self->counts[rank] = rank == self->comm->rank ? 0 : share;
        self->starts[rank] = rank * share;
    }
    if ((self->fd = open(file->path, O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(err, "%s: cannot open", file->path);
    return ranks > 1 ? mpi_io_choose(corpus, &self->shared, err) : RIFFLE_OK;
}

/* Together they are as large as the one file. */
static riffle_status open_small_files(bare_loop *self, const char *folder, bool writes,
                                      riffle_error *err) {
    self->small_samples = ceil_div(self->samples, FILES);
    const uint64_t bytes =
        self->offset + (self->small_samples * self->seq_len + 1) * sizeof(uint16_t);
    char *content = writes ? calloc(bytes, 1) : NULL, path[PATH_MAX];
    riffle_status status = writes && !content ? FAIL_MEMORY(err) : RIFFLE_OK;
    for (int number = 0; number < FILES && status == RIFFLE_OK; number++) {
        status = path_format(path, err, "%s/bare-%d", folder, number);
        const int flags = O_CLOEXEC | (writes ? O_RDWR | O_CREAT : O_RDONLY);
        if (status == RIFFLE_OK && (self->small_fds[number] = open(path, flags, 0600)) < 0)
            status = FAIL_ERRNO(err, "%s: cannot open", path);
        if (status == RIFFLE_OK && writes)
            status = file_write_at(self->small_fds[number], path, content, bytes, 0, err);
    }
    free(content);
    return status;
}

static riffle_status measure(bench *self, bare_loop *loop, riffle_error *err) {
    static double rates[WAYS][REPEATS_MAX], ratios[WAYS][REPEATS_MAX];
    communicator *comm = loop->comm;
    TRY(comm_agree(comm, prepare(loop, err), err));
    const bool is_first = comm->rank == 0;
    TRY(comm_agree(comm, is_first ? open_small_files(loop, self->folder, true, err) : RIFFLE_OK,
                   err));
    TRY(comm_agree(comm, is_first ? RIFFLE_OK : open_small_files(loop, self->folder, false, err),
                   err));
    const int ways = comm->size == 1                   ? EXCHANGED
                     : mpi_io_count(loop->shared) == 0 ? THROUGH_MPI_IO
                                                       : WAYS;
    const mpi_io_options options = {.hints = &(string_list){0}};
    if (ways == WAYS)
        TRY(comm_agree(comm, mpi_io_open(loop->shared, comm->mpi, &options, err), err));
    for (uint64_t repeat = 0; repeat < self->repeats; repeat++) {
        double ceiling = 1;
        TRY(comm_agree(comm,
                       comm->rank == 0 ? bench_ceiling(loop->trainer, self->duration, &ceiling, err)
                                       : RIFFLE_OK,
                       err));
        for (int way = 0; way < ways; way++) {
            TRY(time_way(loop, way, self->duration, &rates[way][repeat], err));
            ratios[way][repeat] = rates[way][repeat] / ceiling;
        }
    }
    for (int way = 0; way < ways; way++)
        json_array_append_new(self->rows,
                              json_pack("{ss sf sf}", "way", titles[way], "tokens_per_second",
                                        quantile(rates[way], self->repeats, 0.5), "of_ceiling",
                                        quantile(ratios[way], self->repeats, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_bare(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    char path[PATH_MAX] = "";
    const uint64_t tokens = given_or(self->given->tokens, 512 * MIB);
    TRY(comm_agree(
        comm, comm->rank == 0 ? bench_generate(self->folder, tokens, false, path, err) : RIFFLE_OK,
        err));
    TRY(comm_broadcast(comm, path, sizeof path, 0, err));
    riffle_config *config = NULL;
    TRY(comm_agree(comm, bench_settings(self, path, &config, err), err));
    TRY(comm_agree(comm, riffle_config_set(config, "engine", "direct", err), err));
    TRY(bench_open(self, comm, config, err));
    bare_loop loop = {.trainer = &self->trainer, .comm = comm, .fd = -1};
    memset(loop.small_fds, -1, sizeof loop.small_fds);
    const riffle_status status = measure(self, &loop, err);
    if (comm->broken)
        return status; /* NOLINT(clang-analyzer-unix.Malloc): MPI may still write to them */
    mpi_io_close(loop.shared);
    if (loop.fd >= 0)
        close(loop.fd);
    for (int number = 0; number < FILES && loop.small_fds[number] >= 0; number++)
        close(loop.small_fds[number]);
    free(loop.read);
    free(loop.received);
    free(loop.ranges);
    free(loop.counts);
    free(loop.starts);
    return status;
}

static void print_row(const json_t *row) {
    printf("%-26s %9.0f %10.0f%%\n", report_string(row, "way"),
           report_number(row, "tokens_per_second") / 1e6, 100 * report_number(row, "of_ceiling"));
}

const bench_part bare_part = {.name = "bare",
                              .key = "bare",
                              .measure = bench_bare,
                              .heading = "bare loops, on all ranks      Mtok/s  of ceiling",
                              .print_row = print_row,
                              .is_collective = true};
