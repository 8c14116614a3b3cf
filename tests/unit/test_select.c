/* Which checkpoint of a folder a restore takes, and when it refuses to take any. */
#include "base/arithmetic.h"
#include "ckpt/select.h"
#include "tests/support/checkpoint_folder.h"

TestSuite(select, .init = workspace_enter, .fini = workspace_leave);

typedef struct example {
    const char *title;
    rank_file files[8];
    owner owner;    /* no owner file if zeroed */
    uint64_t asked; /* 0 stands for the newest */
    /* What comes of it. */
    uint64_t step;
    int rank;
    riffle_status status;
    const char *words; /* of the error, or of the one notice; NULL if there is none */
} example;

/* The first run saved steps 1 to 4. The second went back to step 1, and saved step 2 again. */
#define ROLLED_BACK(condition)                                                                     \
    {                                                                                              \
        {1}, {2, condition, .generation = 2}, {3}, {                                               \
            4                                                                                      \
        }                                                                                          \
    }
#define OWNER_AFTER_ROLLBACK(saved)                                                                \
    { .generation = 2, .saved_generation = (saved), .newest_step = 2, .highest_step = 4 }

static void check(const example *it) {
    write_checkpoint_folder(it->files);
    if (it->owner.generation > 0)
        MUST(owner_write("ckpt", &it->owner, 0, &problem));
    selection found = {0};
    const riffle_status status =
        select_checkpoint("ckpt", it->asked ? it->asked : STEP_NEWEST, NULL, &found, &problem);
    const char *said = status != RIFFLE_OK       ? problem.message
                       : found.notices.count > 0 ? found.notices.items[0]
                                                 : "";
    cr_assert_eq(status, it->status, "%s: %s", it->title, said);
    cr_assert(it->words ? strstr(said, it->words) != NULL : !*said, "%s: %s", it->title, said);
    if (status == RIFFLE_OK)
        cr_assert(found.chosen.step == it->step && found.chosen.rank == it->rank &&
                      found.chosen.state && found.notices.count <= 1,
                  "%s: step %d, rank %d", it->title, (int)found.chosen.step, found.chosen.rank);
    selection_clear(&found);
}

Test(select, takes_the_latest_intact_save) {
    static const example examples[] = {
        {"steps are compared as numbers", {{9}, {10}, {2}}, .step = 10},
        {"any rank's file will do", {{1}, {2, .rank = 5}}, .step = 2, .rank = 5},
        {"a step that was saved twice",
         {{1}, {1, .revision = 1, .rank = 1, .position = 12}},
         .step = 1,
         .rank = 1},
        {"another rank's file stands in for a damaged one",
         {{1}, {2, DAMAGED}, {2, .rank = 1}},
         .step = 2,
         .rank = 1,
         .words = "passed over a damaged checkpoint (ckpt/step-2/rank-0"},
        {"so does the step before",
         {{1}, {2}, {3, DAMAGED}},
         .step = 2,
         .words = "using rank 0's file of step 2"},
        {"a kill between the trainer's save and Riffle's",
         {{1}, {2, ONLY_A_MODEL}},
         .step = 1,
         .words = "ckpt/step-2 has no rank file"},
        {"a rollback outranks higher steps", ROLLED_BACK(INTACT), OWNER_AFTER_ROLLBACK(2),
         .step = 2, .words = "up to 4; they are left from before a rollback"},
        {"also with no owner file", ROLLED_BACK(INTACT), .step = 2,
         .words = "up to 4; they are left from before a rollback"},
        {"a rollback that saved nothing never happened",
         {{1}, {2}, {3}, {4}},
         OWNER_AFTER_ROLLBACK(1),
         .step = 4},
        {"a step by its number",
         {{1}, {2}, {3}},
         .asked = 2,
         .step = 2,
         .words = "a save there will make this a rollback"},
        {"the newest by its number",
         {{1}, {2}},
         {.generation = 1, .saved_generation = 1},
         .asked = 2,
         .step = 2},
    };
    for (size_t i = 0; i < LENGTH_OF(examples); i++)
        check(&examples[i]);
}

Test(select, never_lets_a_loss_pass_for_a_fresh_start_or_for_the_newest_save) {
    static const example examples[] = {
        {"all are damaged",
         {{1, DAMAGED}, {2, DAMAGED}},
         .words = "every checkpoint file is damaged"},
        {"the named step is damaged",
         {{1}, {2, DAMAGED}},
         .asked = 2,
         .words = "every checkpoint file of that step is damaged"},
        {"the named step is missing",
         {{1}, {3}},
         .asked = 2,
         .words = "no checkpoint of step 2; the newest is of step 3"},
        {"a named step of an empty folder", .asked = 2, .words = "nor of any other"},
        {"ranks saved different positions",
         {{1}, {2}, {2, .rank = 1, .position = 25}},
         .words = "ranks 0 and 1 saved samples 20 and 25 as step 2"},
        {"a purge has left the owner file", .owner = {.generation = 1, .saved_generation = 1},
         .words = "its rank files are gone"},
        {"a purge has left the models",
         {{1, ONLY_A_MODEL}, {2, ONLY_A_MODEL}},
         .words = "its rank files are gone"},
        {"all saves since a rollback are damaged", ROLLED_BACK(DAMAGED), OWNER_AFTER_ROLLBACK(2),
         .words = "step 1 keeps the rollback, and step 4 undoes it"},
    };
    for (size_t i = 0; i < LENGTH_OF(examples); i++) {
        example refused = examples[i];
        refused.status = RIFFLE_ERR_CHECKPOINT;
        check(&refused);
    }
}

Test(select, finds_no_checkpoint_only_where_no_save_was_ever_completed) {
    static const example examples[] = {
        {"an empty folder"},
        {"a kill before Riffle's first save", {{1, ONLY_A_MODEL}}},
        {"a kill during it", .owner = {.generation = 1}},
    };
    for (size_t i = 0; i < LENGTH_OF(examples); i++) {
        example fresh = examples[i];
        fresh.status = RIFFLE_ERR_NO_CHECKPOINT;
        fresh.words = "there is no checkpoint in it";
        check(&fresh);
    }
}

Test(select, tells_the_next_save_what_it_saw) {
    write_checkpoint_folder((rank_file[]){{1}, {2, .generation = 3}, {5}, {6, ONLY_A_MODEL}, {0}});
    selection found = {0};
    MUST(select_checkpoint("ckpt", 1, NULL, &found, &problem));
    cr_assert(found.view.resumed_end == 2 && found.view.step_end == 6);
    cr_assert(found.newest_step == 2 && found.top_generation == 3);
    selection_clear(&found);

    record newest;
    uint64_t step_end;
    MUST(select_newest_header("ckpt", &(owner){0}, &newest, &problem));
    cr_assert(newest.step == 2 && newest.generation == 3 && newest.position == 20);
    MUST(select_step_end("ckpt", &step_end, &problem));
    cr_assert_eq(step_end, 6);
}
