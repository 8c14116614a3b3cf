/* Series of calls on several ranks, and ranks that disagree. */
#include "tests/mpi/ranks.h"

#include <hdf5.h>
#include <unistd.h>

static const reference_job job = {.seq_len = 12,
                                  .seed = 8,
                                  .sources = {{"code", 1500, .weight = 3, .epochs = 2},
                                              {"web", 4000, .weight = 7, .has_eos = true}}};

static void use_parallel_hdf5(void) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    const hid_t file = H5Fcreate("model.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    cr_assert(file >= 0 && H5Fclose(file) >= 0);
    H5Pclose(access);
}

RANKS_TEST(calls, any_series_at_any_pace_on_two_loaders, "ranks=3 threads",
           "ranks=3 level=single") {
    ranks_write_sources(&job, (storage){.files = 2});
    checker check = checker_for(&job, 20000);
    riffle_loader *loaders[2];
    for (int i = 0; i < 2; i++)
        loaders[i] =
            ranks_open(settings_for(&job, "batch=%d read_ahead=4Ki", 2 + i), MPI_COMM_WORLD);
    for (uint64_t step = 0; step < 120; step++) {
        const uint64_t which = random_below(2), action = random_below(8);
        riffle_loader *loader = loaders[which];
        if ((uint64_t)rank == random_below((uint64_t)size))
            usleep(2000);
        if (action == 0) {
            MUST(riffle_seek(loader, random_below(3000), &problem));
        } else if (action == 1) {
            MUST(riffle_quiesce(loaders[0], &problem));
            MUST(riffle_quiesce(loaders[1], &problem));
            use_parallel_hdf5();
        } else if (action == 2) {
            const uint64_t saved = riffle_position(loader);
            MUST(riffle_save(loader, which ? "b" : "a", step, &problem));
            MUST_FOLLOW(&check, loader, 3);
            MUST(riffle_restore(loader, which ? "b" : "a", RIFFLE_NEWEST, &problem));
            cr_assert_eq(riffle_position(loader), saved);
        }
        MUST_FOLLOW(&check, loader, random_below(12));
    }
    MUST(riffle_close(loaders[0]));
    MUST(riffle_close(loaders[1]));
    checker_free(&check);
}

RANKS_TEST(calls, a_run_resumed_on_4_3_1_and_5_ranks_is_the_uninterrupted_one, "ranks=5 threads") {
    static const int sizes[] = {4, 3, 1, 5};
    cr_assert_geq(size, 5);
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 2000);
    uint64_t position = 0;
    for (int segment = 0; segment < 4; segment++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, rank < sizes[segment], rank, &comm);
        if (rank < sizes[segment]) {
            riffle_loader *loader = ranks_open(settings_for(&job, "batch=%d", segment + 1), comm);
            if (segment > 0)
                MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
            cr_assert_eq(riffle_position(loader), position);
            MUST_FOLLOW(&check, loader, 37);
            MUST(riffle_save(loader, "ckpt", (uint64_t)segment, &problem));
            MUST(riffle_close(loader));
        }
        position += (uint64_t)(37 * sizes[segment] * (segment + 1));
        MPI_Comm_free(&comm);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    checker_free(&check);
}

static void must_not_open(const char *odd_setting, riffle_status status, const char *words) {
    riffle_config *config = settings_for(&job, "%s", rank == 1 ? odd_setting : "");
    riffle_loader *loader;
    MUST_FAIL(riffle_open_mpi(config, MPI_COMM_WORLD, &loader, &problem), status, words);
    cr_assert(problem.rank == 1 && strstr(problem.message, "rank 1"), "%s", problem.message);
    riffle_config_destroy(config);
}

RANKS_TEST(calls, one_odd_rank_fails_the_open_everywhere_by_name, "ranks=3 threads") {
    ranks_write_sources(&job, (storage){.files = 2});
    must_not_open("seed=9", RIFFLE_ERR_SETTINGS, "`seed` is 9 here, but 8");
    must_not_open("batch=2", RIFFLE_ERR_SETTINGS, "`batch`");
    must_not_open("sources.web.weight=1", RIFFLE_ERR_SETTINGS, "sources.web.weight");
    must_not_open("sources.web.path=web/part-1.h5", RIFFLE_ERR_SETTINGS, "sources.web.path");
    must_not_open("sources.web.path=gone.h5", RIFFLE_ERR_IO, "gone.h5");
}

RANKS_TEST(calls, ranks_out_of_step_get_an_error_and_no_wrong_batch, "ranks=3 threads",
           "ranks=3 level=single") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 100000);
    riffle_loader *loader = ranks_open(settings_for(&job, "batch=1"), MPI_COMM_WORLD);
    MUST(riffle_seek(loader, rank == 2 ? 50 : 40, &problem));
    const char *mismatch = checker_follow(&check, loader, 1);
    cr_assert(mismatch && strstr(mismatch, "different places") && strstr(mismatch, "rank 2"), "%s",
              mismatch);
    MUST(riffle_close(loader));

    loader = ranks_open(settings_for(&job, "read_ahead=0"), MPI_COMM_WORLD);
    mismatch = checker_follow(&check, loader, rank == 1 ? 5 : 50);
    cr_assert(rank == 1 ? !mismatch : mismatch && strstr(mismatch, "rank 1 closed"), "%s",
              mismatch);
    MUST(riffle_close(loader));
    checker_free(&check);
}

RANKS_TEST(calls, a_file_cut_short_is_named_on_every_rank, "ranks=3 io=ompio,romio threads") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 100000);
    riffle_loader *loader = ranks_open(settings_for(&job, "read_ahead=0"), MPI_COMM_WORLD);
    MUST_FOLLOW(&check, loader, 5);
    MUST(riffle_quiesce(loader, &problem));
    if (rank == 0)
        cr_assert_eq(truncate("web/part-0.h5", 5000), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    const char *mismatch = checker_follow(&check, loader, 100);
    cr_assert(mismatch && strstr(mismatch, "web/part-0.h5: the file was cut short"), "%s",
              mismatch);
    MUST(riffle_close(loader));
    checker_free(&check);
}

/* Rank 0 runs ahead until its thread waits for the others, and then all pause for longer than the
 * timeout. */
RANKS_TEST(calls, a_long_pause_of_the_trainer_is_no_timeout, "ranks=3 threads") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    riffle_loader *loader =
        ranks_open(settings_for(&job, "read_ahead=0 timeout=60"), MPI_COMM_WORLD);
    MUST_FOLLOW(&check, loader, rank == 0 ? 2 : 1);
    fake_clock_set_speed(1000);
    usleep(300000); /* 300 s for Riffle */
    fake_clock_set_speed(1);
    MUST_FOLLOW(&check, loader, rank == 0 ? 20 : 21);
    MUST(riffle_close(loader));
    checker_free(&check);
}

/* An interrupt can leave one rank a batch ahead. That must not shape the rounds that follow. */
RANKS_TEST(calls, a_restore_joins_ranks_that_have_taken_different_counts, "ranks=2 threads") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 2000);
    riffle_loader *loader =
        ranks_open(settings_for(&job, "batch=2 read_ahead=4Ki"), MPI_COMM_WORLD);
    MUST(riffle_save(loader, "ckpt", 0, &problem));
    MUST_FOLLOW(&check, loader, 4 + (size_t)rank);
    MUST(riffle_restore(loader, "ckpt", 0, &problem));
    MUST_FOLLOW(&check, loader, 30);
    MUST(riffle_close(loader));
    checker_free(&check);
}
