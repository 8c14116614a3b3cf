/* The calls around saving: claiming a folder, saving on any rank, and closing with an error. */
#include "tests/support/workspace.h"

#include <stdlib.h>

static const reference_job job = {.seq_len = 8, .sources = {{.name = "web", .tokens = 500}}};

static void set_up(void) {
    workspace_enter();
    write_sources(&job, (storage){0});
}

TestSuite(folder_calls, .init = set_up, .fini = workspace_leave, LABELS("threads"));

static riffle_loader *open_rank(int rank, int size, const char *extra) {
    return open_replica(settings_for(&job, "%s", extra), rank, size);
}

static void save_two_steps(void) {
    riffle_loader *loader = open_rank(0, 1, "");
    for (uint64_t step = 1; step <= 2; step++) {
        MUST(riffle_seek(loader, 10 * step, &problem));
        MUST(riffle_save(loader, "ckpt", step, &problem));
    }
    MUST(riffle_close_checked(loader, NULL, &problem));
}

static riffle_info info_after_restore(uint64_t step) {
    riffle_loader *loader = open_rank(0, 1, "");
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_restore(loader, "ckpt", step, &problem));
    MUST(riffle_get_info(loader, &info, &problem));
    MUST(riffle_close(loader));
    return info;
}

Test(folder_calls, a_claimed_folder_gets_the_journal_before_any_save) {
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_claim_folder(loader, "ckpt", 0, &problem));
    MUST(riffle_skip(loader, 3, 2, &problem));
    MUST(riffle_close(loader));
    cr_assert(exists("ckpt/" RIFFLE_JOURNAL_FILE) && !exists("ckpt/step-0"));
}

Test(folder_calls, a_claim_refuses_another_runs_folder_at_once) {
    save_two_steps();
    riffle_loader *other = open_rank(0, 1, "seed=99");
    MUST_FAIL(riffle_claim_folder(other, "ckpt", 0, &problem), RIFFLE_ERR_CHECKPOINT, "ckpt");
    MUST_FAIL(riffle_claim_folder(other, NULL, 0, &problem), RIFFLE_ERR_USAGE, "empty");
    MUST_FAIL(riffle_claim_folder(other, "new", RIFFLE_NEWEST, &problem), RIFFLE_ERR_USAGE,
              "riffle_claim_folder: `step`");
    MUST(riffle_close(other));
}

Test(folder_calls, a_restore_tells_the_newest_step_and_the_slurm_job_that_saved_it) {
    setenv("SLURM_JOB_ID", "4711", true);
    save_two_steps();
    setenv("SLURM_JOB_ID", "4712", true);
    const riffle_info info = info_after_restore(1);
    cr_assert(info.restored_step == 1 && info.newest_step == 2 && info.restored_slurm_job == 4711);

    /* A rollback that ends before its first save. */
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    MUST(riffle_claim_folder(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
    cr_assert_eq(info_after_restore(RIFFLE_NEWEST).restored_slurm_job, 0);
    unsetenv("SLURM_JOB_ID");
}

Test(folder_calls, a_rank_that_is_no_writer_saves_when_told_to) {
    riffle_loader *loader = open_rank(1, 2, "writers=1");
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_save_on_this_rank(loader, "ckpt", 2, &problem));
    MUST(riffle_close(loader));
    cr_assert(!exists("ckpt/step-1") && exists("ckpt/step-2/rank-1.json"));
    cr_assert_eq(info_after_restore(RIFFLE_NEWEST).restored_step, 2);
}

Test(folder_calls, a_checked_close_returns_a_failed_save_and_gives_no_notice) {
    write_text("file", "");
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_save(loader, "file/ckpt", 1, &problem));
    int32_t is_stuck = -1;
    MUST_FAIL(riffle_close_checked(loader, &is_stuck, &problem), RIFFLE_ERR_IO, "file/ckpt");
    cr_assert_eq(is_stuck, 0);
    cr_assert_str_empty(notices);
    MUST(riffle_close_checked(NULL, NULL, NULL));
}
