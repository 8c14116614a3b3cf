/* Which steps of a folder `keep` removes. */
#include "base/arithmetic.h"
#include "ckpt/prune.h"
#include "tests/support/checkpoint_folder.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(prune, .init = workspace_enter, .fini = workspace_leave);

Test(prune, keeps_the_new_step_and_the_best_ones_before_it) {
    static const struct {
        const char *title;
        rank_file before[8], saved;
        uint64_t keep;
        const char *left;
    } examples[] = {
        {"too few to remove any", {{1}, {2}}, {3}, 3, "1 2 3"},
        {"the oldest go", {{2}, {9}, {10}, {11}}, {100}, 3, "10 11 100"},
        {"one alone", {{1}, {2}}, {3}, 1, "3"},
        {"a damaged step does not count", {{1}, {2}, {3, DAMAGED}}, {4}, 2, "2 4"},
        {"nor does a model alone", {{1}, {2}, {3, ONLY_A_MODEL}}, {4}, 2, "2 4"},
        {"an unreadable one stays, as well", {{1}, {2}, {3, UNREADABLE}}, {4}, 2, "2 3 4"},
        {"later steps stay", {{1}, {2}, {7}, {8}}, {3, .generation = 2}, 2, "2 3 7 8"},
        {"a rollback's own steps outrank those it has passed",
         {{1}, {2, .generation = 2}, {3}, {4}},
         {5, .generation = 2},
         2,
         "2 5"},
    };
    for (size_t i = 0; i < LENGTH_OF(examples); i++) {
        write_checkpoint_folder(examples[i].before);
        const record saved = write_rank_file(examples[i].saved);
        pruner self = {.follows_rollback = saved.generation > 1};
        MUST(prune_folder(&self, "ckpt", &saved, examples[i].keep, &problem));
        free(self.steps.items);
        cr_assert_eq(strcmp(steps_in_folder(), examples[i].left), 0, "%s: %s", examples[i].title,
                     steps_in_folder());
    }
}

Test(prune, removes_the_files_of_all_ranks_and_none_of_the_trainers) {
    write_checkpoint_folder(
        (rank_file[]){{1}, {1, .rank = 3}, {2}, {2, .rank = 3}, {2, ONLY_A_MODEL}, {0}});
    const record saved = write_rank_file((rank_file){3});
    pruner self = {0};
    MUST(prune_folder(&self, "ckpt", &saved, 1, &problem));
    free(self.steps.items);
    cr_assert(!exists("ckpt/step-1") && !exists("ckpt/step-2/rank-3.json"));
    cr_assert(exists("ckpt/step-2/model-0.pt"));
}

/* With so many steps it lists the folder only now and then, and goes by its own list between. */
Test(prune, keeps_exactly_the_last_steps_through_many_saves) {
    enum { KEEP = 150, STEPS = 200 };
    write_checkpoint_folder(&(rank_file){0});
    pruner self = {0};
    for (int step = 1; step <= STEPS; step++) {
        const record saved = write_rank_file((rank_file){(uint64_t)step});
        MUST(prune_folder(&self, "ckpt", &saved, KEEP, &problem));
        char expected[4 * KEEP + 1], *end = expected;
        for (int kept = step > KEEP ? step - KEEP + 1 : 1; kept <= step; kept++)
            end += sprintf(end, end == expected ? "%d" : " %d", kept);
        cr_assert_str_eq(steps_in_folder(), expected);
    }
    free(self.steps.items);
}

/* Each saves step 2 late, with `keep` 2. */
Test(prune, a_late_save_goes_only_if_enough_intact_steps_outrank_it) {
    static const struct {
        const char *title;
        rank_file others[4];
        uint64_t generation;
        const char *left;
        bool is_passed;
    } examples[] = {
        {"it is the newest", {{1}}, 1, "1 2", false},
        {"one is newer", {{3}}, 1, "2 3", true},
        {"two are newer", {{3}, {4}}, 1, "3 4", true},
        {"the newer ones are damaged", {{3, DAMAGED}, {4, DAMAGED}}, 1, "2 3 4", true},
        {"they are from before a rollback", {{3}, {4}}, 2, "2 3 4", false},
    };
    for (size_t i = 0; i < LENGTH_OF(examples); i++) {
        write_checkpoint_folder(examples[i].others);
        const record late = write_rank_file((rank_file){2, .generation = examples[i].generation});
        bool is_passed = false;
        MUST(prune_late_save("ckpt", &late, 2, &is_passed, &problem));
        cr_assert(strcmp(steps_in_folder(), examples[i].left) == 0 &&
                      is_passed == examples[i].is_passed,
                  "%s: %s", examples[i].title, steps_in_folder());
    }
}
