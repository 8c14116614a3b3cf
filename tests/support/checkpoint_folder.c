#include "tests/support/checkpoint_folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HIGHEST_STEP = 999 };

record write_rank_file(rank_file file) {
    cr_assert_leq(file.step, HIGHEST_STEP);
    record content = {.run = 7,
                      .generation = file.generation ? file.generation : 1,
                      .step = file.step,
                      .revision = file.revision,
                      .rank = file.rank,
                      .position = file.position ? file.position : 10 * file.step};
    char folder[32], path[64], *text;
    snprintf(folder, sizeof folder, "ckpt/step-%" PRIu64, file.step);
    snprintf(path, sizeof path,
             file.condition == ONLY_A_MODEL ? "%s/model-%d.pt" : "%s/rank-%d.json", folder,
             file.rank);
    mkdir(folder, 0777);
    content.state = json_pack("{sI}", "position", (json_int_t)content.position);
    MUST(record_encode(&content, &text, &problem));
    if (file.condition == DAMAGED)
        text[strlen(text) / 2] = '\0';
    if (file.condition == UNREADABLE) /* a link to itself, which not even root can open */
        cr_assert_eq(symlink(strrchr(path, '/') + 1, path), 0);
    else
        write_text(path, text);
    free(text);
    json_decref(content.state);
    content.state = NULL;
    return content;
}

void write_checkpoint_folder(const rank_file *files) {
    remove_tree("ckpt");
    cr_assert_eq(mkdir("ckpt", 0777), 0);
    for (; files->step; files++)
        write_rank_file(*files);
}

const char *steps_in_folder(void) {
    static char text[4 * HIGHEST_STEP + 1];
    char *end = text, path[64];
    *end = '\0';
    for (int step = 1; step <= HIGHEST_STEP; step++) {
        snprintf(path, sizeof path, "ckpt/step-%d/rank-0.json", step);
        if (lstat(path, &(struct stat){0}) == 0)
            end += sprintf(end, end == text ? "%d" : " %d", step);
    }
    return text;
}
