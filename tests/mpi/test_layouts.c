/* Tensor, context and pipeline parallelism: which rank gets which rows and columns. */
#include "tests/mpi/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#if RIFFLE_HAS_NCCL
#include <nccl.h>
#endif

typedef struct layout {
    int tp, cp, pp;
} layout;

/* All divide 12 ranks, and those that divide 6 or 8 run there too. */
static const layout layouts[] = {{2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {1, 1, 3}, {3, 1, 2}, {1, 3, 1},
                                 {2, 2, 1}, {2, 2, 2}, {1, 2, 4}, {1, 4, 1}, {1, 2, 3}};
enum { LAYOUTS = sizeof layouts / sizeof *layouts };

static const reference_job job = {
    .seq_len = 24,
    .seed = 4,
    .sources = {{"code", 1000, .weight = 1, .epochs = 1},
                {"web", 2900, .weight = 2, .epochs = 2, .has_eos = true}}};

static bool fits(layout shape) {
    return size % (shape.tp * shape.cp * shape.pp) == 0;
}

/* Also checks this rank's coordinates against Megatron's order, by counting up to the rank. */
static riffle_loader *open_under(layout shape, const char *extra) {
    riffle_loader *loader = ranks_open(settings_for(&job, "layout={tp:\t%d,cp:\t%d,pp:\t%d} %s",
                                                    shape.tp, shape.cp, shape.pp, extra),
                                       MPI_COMM_WORLD);
    const int replicas = size / (shape.tp * shape.cp * shape.pp),
              lengths[] = {shape.tp, shape.cp, replicas, shape.pp};
    int at[4] = {0};
    for (int r = 0; r < rank; r++)
        for (int axis = 0; axis < 4 && ++at[axis] == lengths[axis]; axis++)
            at[axis] = 0;
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_get_info(loader, &info, &problem));
    cr_assert(info.tp_rank == at[0] && info.cp_rank == at[1] && info.replica == at[2] &&
              info.stage == at[3]);
    cr_assert(info.cp_size == shape.cp && info.replicas == replicas &&
              info.row_len == 24 / shape.cp);
    cr_assert_eq(info.loads, strstr(extra, "stages=all") || at[3] == 0 || at[3] == shape.pp - 1);
    return loader;
}

static void follow_every_layout(const char *const *ways) {
    ranks_write_sources(&job, (storage){.files = 2});
    checker check = checker_for(&job, 1000);
    for (int i = 0; i < LAYOUTS; i++)
        for (const char *const *way = ways; *way && fits(layouts[i]); way++) {
            check.split = strstr(*way, "contiguous") ? SPLIT_CONTIGUOUS : SPLIT_ZIGZAG;
            riffle_loader *loader = open_under(layouts[i], *way);
            MUST_FOLLOW(&check, loader, 7);
            MUST(riffle_seek(loader, 201, &problem));
            MUST_FOLLOW(&check, loader, SIZE_MAX);
            MUST(riffle_close(loader));
        }
    checker_free(&check);
}

RANKS_TEST(layouts, match_the_reference, "ranks=6 level=single unsanitized",
           "ranks=8 unsanitized") {
    follow_every_layout((const char *const[]){
        "batch=3", "engine=direct batch=2", "batch=2 cp_split=contiguous stages=all read_ahead=1Ki",
        "group_size=2 aggregate=true batch=4", NULL});
}

RANKS_TEST(layouts, match_the_reference_on_gpus, "ranks=4 cuda threads",
           "ranks=6 level=single cuda unsanitized") {
    follow_every_layout((const char *const[]){
        "device=cuda batch=5 read_ahead=2Ki",
        "device=cuda engine=direct batch=7 cp_split=contiguous",
        RIFFLE_HAS_NCCL ? "device=cuda fanout=nccl batch=6 read_ahead=2Ki" : NULL, NULL});
}

RANKS_TEST(layouts, a_checkpoint_under_one_resumes_under_any_other, "ranks=6 unsanitized") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    uint64_t position = 0;
    for (int i = 0; i < LAYOUTS; i++) {
        const layout shape = layouts[i];
        if (!fits(shape))
            continue;
        riffle_loader *loader = open_under(shape, "batch=2");
        if (position > 0)
            MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
        cr_assert_eq(riffle_position(loader), position);
        MUST_FOLLOW(&check, loader, 3);
        position += (uint64_t)(3 * 2 * size / (shape.tp * shape.cp * shape.pp));
        MUST(riffle_save(loader, "ckpt", (uint64_t)i, &problem));
        MUST(riffle_close(loader));
        MPI_Barrier(MPI_COMM_WORLD);
        /* Any one file will do, also that of a rank that loads nothing. */
        char path[64];
        snprintf(path, sizeof path, "ckpt/step-%d/rank-%d.json", i, rank);
        cr_assert(exists(path) && (rank == size / 2 || unlink(path) == 0));
    }
    checker_free(&check);
}

RANKS_TEST(layouts, a_middle_stage_that_takes_no_batches_saves_no_stale_position,
           "ranks=3 threads") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    riffle_loader *loader = open_under((layout){1, 1, size}, "");
    const bool is_middle = rank > 0 && rank < size - 1;
    MUST_FOLLOW(&check, loader, is_middle ? 0 : 5);
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    void *state;
    size_t bytes;
    MUST(riffle_state_get(loader, &state, &bytes, &problem));
    MUST_FAIL(riffle_state_set(loader, state, bytes, &problem), RIFFLE_ERR_USAGE,
              "different samples, 0 and 5");
    riffle_state_free(state);
    MUST(riffle_close(loader));
    MPI_Barrier(MPI_COMM_WORLD);
    cr_assert(exists("ckpt/step-1/rank-0.json") && !exists("ckpt/step-1/rank-1.json"));
    checker_free(&check);
}

/* The schedule has changed the weights of the stages that took batches, but not yet those of the
 * middle one. So each request is a change for only one of the two kinds. */
RANKS_TEST(layouts, a_middle_stage_that_takes_no_batches_takes_part_in_every_change,
           "ranks=3 threads") {
    ranks_write_sources(&job, (storage){0});
    for (int code = 1; code <= 2; code++) {
        riffle_loader *loader = open_under(
            (layout){1, 1, size}, "schedule=[{at_tokens:\t48,weights:\t{code:\t1,web:\t1}}]");
        int64_t inputs[24];
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = inputs;
        for (int call = 0; call < 5 && (rank == 0 || rank == size - 1); call++)
            MUST(riffle_next(loader, &batch, &problem));
        MUST(
            riffle_set_weights(loader, (riffle_weight[]){{"code", code}, {"web", 2}}, 2, &problem));
        MUST(riffle_sync(loader, NULL, &problem));
        riffle_source_info info = RIFFLE_SOURCE_INFO_INIT;
        MUST(riffle_get_source(loader, 0, &info, &problem));
        cr_assert_float_eq(info.share, code / (code + 2.0), 1e-9);
        MUST(riffle_close(loader));
    }
}

/* One stage goes through the whole stream, and even closes, before the next takes its first batch.
 */
RANKS_TEST(layouts, stages_may_drift_apart_by_any_number_of_calls,
           "ranks=8 level=single,multiple unsanitized") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    riffle_loader *loader = open_under((layout){2, 1, 2}, "read_ahead=0");
    for (int stage = 1; stage >= 0; stage--) {
        if (rank / (size / 2) == stage) {
            MUST_FOLLOW(&check, loader, SIZE_MAX);
            MUST(riffle_close(loader));
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    checker_free(&check);
}

RANKS_TEST(layouts, a_groups_samples_are_read_once, "ranks=8 unsanitized") {
    const reference_job large = {.seq_len = 1024,
                                 .sources = {{"web", 2000 * 1024 + 1, .epochs = 1}}};
    ranks_write_sources(&large, (storage){0});
    checker check = checker_for(&large, 2001);
    riffle_loader *loader =
        ranks_open(settings_for(&large, "layout.tp=2 layout.cp=2"), MPI_COMM_WORLD);
    const double before = ranks_bytes_read();
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    double share = (ranks_bytes_read() - before) / (2.0 * (double)large.sources[0].tokens);
    MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    cr_assert(share > 0.99 && share < 1.1, "%g times the corpus", share);
    checker_free(&check);
}

static riffle_status open_at(riffle_coordinates at, MPI_Comm comm, const char *extra,
                             riffle_loader **loader) {
    riffle_config *config = settings_for(&job, "%s", extra);
    MUST(riffle_config_set_coordinates(config, &at, &problem));
    const riffle_status status = riffle_open_mpi(config, comm, loader, &problem);
    riffle_config_destroy(config);
    return status;
}

/* The first and the last of 5 stages, with ranks in an order of the trainer's own. */
RANKS_TEST(layouts, take_the_trainers_own_coordinates, "ranks=8 unsanitized") {
    ranks_write_sources(&job, (storage){0});
    riffle_coordinates at = RIFFLE_COORDINATES_INIT;
    at.replica = 1 - rank / 2 % 2, at.replicas = 2, at.cp_rank = 1 - rank / 4, at.cp_size = 2;
    at.stage = rank % 2 * 4, at.stages = 5;
    riffle_loader *loader;
    checker check = checker_for(&job, 1000);
    MUST(open_at(at, MPI_COMM_WORLD, "batch=2", &loader));
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_get_info(loader, &info, &problem));
    cr_assert(info.replica == at.replica && info.cp_rank == at.cp_rank && info.stage == at.stage &&
              info.loads);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);

    MUST_FAIL(open_at(at, MPI_COMM_WORLD, "layout.cp=4", &loader), RIFFLE_ERR_SETTINGS,
              "contradicts");
    at.replicas = 3;
    MUST_FAIL(open_at(at, MPI_COMM_WORLD, "", &loader), RIFFLE_ERR_USAGE,
              "no rank of the communicator has the coordinates replica 2");
    at.replicas = rank == 5 ? 3 : 2;
    MUST_FAIL(open_at(at, MPI_COMM_WORLD, "", &loader), RIFFLE_ERR_SETTINGS,
              "rank 5: `coordinates`");
    at.replicas = 2, at.replica = 0;
    MUST_FAIL(open_at(at, MPI_COMM_WORLD, "", &loader), RIFFLE_ERR_USAGE,
              "2 ranks have the coordinates");
}

RANKS_TEST(layouts, a_read_fault_reaches_the_ranks_that_do_not_read, "ranks=4 threads",
           "ranks=4 level=single unsanitized", "ranks=4 device=cuda fanout=nccl nccl threads") {
    const char *extra = getenv("TEST_SETTINGS");
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    riffle_loader *loader = open_under((layout){2, 1, 1}, extra ? extra : "");
    if (rank == 0)
        cr_assert_eq(truncate("web/part-0.h5", 3000), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    const char *mismatch = checker_follow(&check, loader, SIZE_MAX);
    cr_assert(mismatch && strstr(mismatch, "web/part-0.h5: the file was cut short"), "%s",
              mismatch);
    MUST(riffle_close(loader));
    checker_free(&check);
}

#if RIFFLE_HAS_NCCL
/* A nonblocking communicator, as a trainer might have. Its ranks run backwards, so the one that
 * loads is not NCCL's rank 0. */
static ncclComm_t trainers_comm(int colour) {
    MPI_Comm group;
    MPI_Comm_split(MPI_COMM_WORLD, colour, -rank, &group);
    int member, members;
    MPI_Comm_rank(group, &member);
    MPI_Comm_size(group, &members);
    ncclUniqueId id;
    ncclComm_t comm;
    ncclGetUniqueId(&id);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group);
    cudaSetDevice(rank);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    cr_assert_eq(ncclCommInitRankConfig(&comm, members, id, member, &config), ncclInProgress);
    MPI_Comm_free(&group);
    return comm;
}

static riffle_status open_over(ncclComm_t comm, riffle_loader **loader) {
    riffle_config *config = settings_for(&job, "device=cuda fanout=nccl layout.tp=2 batch=4");
    riffle_config_set_nccl_comm(config, comm);
    const riffle_status status = riffle_open_mpi(config, MPI_COMM_WORLD, loader, &problem);
    riffle_config_destroy(config);
    return status;
}

RANKS_TEST(layouts, fan_out_over_the_trainers_nccl_communicator, "ranks=4 nccl threads") {
    ranks_write_sources(&job, (storage){0});
    checker check = checker_for(&job, 1000);
    riffle_loader *loader;
    ncclComm_t right = trainers_comm(rank / 2);
    MUST(open_over(right, &loader));
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = notices, batch.stream = cudaStreamPerThread;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "cudaStreamPerThread");
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    MUST_FAIL(open_over(rank == 1 ? NULL : right, &loader), RIFFLE_ERR_USAGE, "only some ranks");
    if (rank == 3)
        unsetenv("NCCL_LAUNCH_ORDER_IMPLICIT");
    MUST_FAIL(open_over(right, &loader), RIFFLE_ERR_NCCL, "NCCL_LAUNCH_ORDER_IMPLICIT=1");
    MUST_FAIL(open_over(NULL, &loader), RIFFLE_ERR_NCCL, "NCCL_LAUNCH_ORDER_IMPLICIT=1");
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
    cr_assert_eq(ncclCommDestroy(right), ncclSuccess);
    MUST_FAIL(open_over(trainers_comm(0), &loader), RIFFLE_ERR_USAGE, "has 4 ranks");
    MUST_FAIL(open_over(trainers_comm(rank % 2), &loader), RIFFLE_ERR_USAGE, "joins other ranks");
    checker_free(&check);
}
#endif
