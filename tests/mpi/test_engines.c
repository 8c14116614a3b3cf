/* Both engines give the reference's stream, and read each byte in the way that they promise. */
#include "tests/mpi/ranks.h"

#include <stdatomic.h>

/* HDF5's calls to MPI-IO come here first. */
#define INTERPOSED __attribute__((visibility("default")))
static atomic_ulong bytes_read_alone, bytes_read_together;

static unsigned long bytes_in(int count, MPI_Datatype type) {
    int bytes;
    MPI_Type_size(type, &bytes);
    return (unsigned long)count * (unsigned long)bytes;
}

INTERPOSED int MPI_File_read_at(MPI_File fh, MPI_Offset offset, void *buf, int count,
                                MPI_Datatype datatype, MPI_Status *status) {
    bytes_read_alone += bytes_in(count, datatype);
    return PMPI_File_read_at(fh, offset, buf, count, datatype, status);
}

INTERPOSED int MPI_File_read_at_all(MPI_File fh, MPI_Offset offset, void *buf, int count,
                                    MPI_Datatype datatype, MPI_Status *status) {
    bytes_read_together += bytes_in(count, datatype);
    return PMPI_File_read_at_all(fh, offset, buf, count, datatype, status);
}

static void follow(checker *check, riffle_config *config) {
    riffle_loader *loader = ranks_open(config, MPI_COMM_WORLD);
    MUST_FOLLOW(check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
}

RANKS_TEST(engines, match_the_reference, "ranks=1,2 unsanitized", "ranks=3 threads alone",
           "ranks=3 io=romio alone unsanitized", "ranks=3 level=single alone",
           "ranks=4 alone unsanitized slow",
           "ranks=1,2 io=ompio,romio level=single unsanitized slow",
           "ranks=3 io=romio level=single alone unsanitized slow",
           "ranks=4,7 io=ompio,romio level=single alone unsanitized slow") {
    static const char *const ways[] = {"engine=direct", "", "aggregate=true",
                                       "group_size=3 mpi_io=auto",
                                       "aggregate=true group_size=4 mpi_hints.cb_buffer_size=4096"};
    static const storage storages[] = {{0},
                                       {.files = 12},
                                       {.width = 8, .big_endian = true},
                                       {.chunk = 64, .gzip = true},
                                       {.files = 3},
                                       {.width = 4},
                                       {.chunk = 50}};
    for (size_t trial = 0; trial < (size_t)trials(14); trial++) {
        const reference_job job = random_job();
        ranks_write_sources(&job, storages[trial % (sizeof storages / sizeof *storages)]);
        checker check = checker_for(&job, 400);
        for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
            const int batch = 1 + (int)random_below(7);
            follow(&check, settings_for(&job, "%s batch=%d read_ahead=%s", ways[way], batch,
                                        trial == 9 + way  ? "8Mi"
                                        : random_below(2) ? "4Ki"
                                                          : "32Ki"));
        }
        checker_free(&check);
    }
}

enum { SAMPLES = 8400, SEQ_LEN = 1024, CORPUS_BYTES = 2 * SAMPLES * SEQ_LEN };
static const reference_job one_epoch = {.seq_len = SEQ_LEN,
                                        .sources = {{"web", SAMPLES *SEQ_LEN + 1, .epochs = 1}}};

/* The bytes that this rank reads from the first batch to the end of the epoch. */
static double stream_epoch(const reference_job *job, const char *extra) {
    checker check = checker_for(job, SAMPLES + 1);
    riffle_loader *loader =
        ranks_open(settings_for(job, "batch=4 read_ahead=8Mi %s", extra), MPI_COMM_WORLD);
    const double before = ranks_bytes_read();
    bytes_read_alone = bytes_read_together = 0;
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
    return ranks_bytes_read() - before;
}

RANKS_TEST(engines, each_rank_reads_its_share_through_mpi_io, "ranks=3 unsanitized",
           "ranks=3 io=romio unsanitized romio_hints slow") {
    static const char *const shuffles[] = {"global", "blocks", "none"};
    ranks_write_sources(&one_epoch, (storage){0});
    for (int mode = 0; mode < 3; mode++) {
        reference_job job = one_epoch;
        job.shuffle = shuffles[mode], job.block_samples = 20, job.window_blocks = 16;
        const double share = (double)CORPUS_BYTES / size, read = stream_epoch(&job, "");
        cr_assert(read >= 0.9 * share && read <= 1.1 * share, "%s: %.2f of its share", job.shuffle,
                  read / share);
        cr_assert_geq((double)bytes_read_alone, 0.99 * read);
        cr_assert_eq(bytes_read_together, 0);
    }
}

RANKS_TEST(engines, aggregate_uses_collective_reads, "ranks=3", "ranks=3 io=romio unsanitized") {
    ranks_write_sources(&one_epoch, (storage){0});
    stream_epoch(&one_epoch, "aggregate=true");
    unsigned long total = bytes_read_together;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    cr_assert_geq(total, CORPUS_BYTES);
    cr_assert_eq(bytes_read_alone, 0);
}

RANKS_TEST(engines, all_ranks_make_as_many_calls_when_some_have_no_sample, "ranks=4") {
    const int counts[] = {1, size - 1, size + 1};
    for (int i = 0; i < 6; i++) {
        const reference_job job = {.seq_len = 4,
                                   .sources = {{"val", 4 * (uint64_t)counts[i / 2], .epochs = 1}}};
        ranks_write_sources(&job, (storage){0});
        riffle_loader *loader = ranks_open(
            settings_for(&job, "engine=%s", i % 2 ? "direct" : "collective"), MPI_COMM_WORLD);
        int64_t inputs[4], labels = 0;
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = inputs;
        while (riffle_next(loader, &batch, &problem) == RIFFLE_OK) {
            MPI_Allreduce(MPI_IN_PLACE, &batch.label_count, 1, MPI_INT64_T, MPI_SUM,
                          MPI_COMM_WORLD);
            labels += batch.label_count;
        }
        cr_assert_eq(problem.status, RIFFLE_END, "%s", problem.message);
        cr_assert_eq(labels, 4 * counts[i / 2] - 1);
        MUST(riffle_close(loader));
    }
}
