/* Builds a checkpoint folder named "ckpt" from a table, with no loader, for the tests of ckpt/. */
#ifndef TESTS_SUPPORT_CHECKPOINT_FOLDER_H
#define TESTS_SUPPORT_CHECKPOINT_FOLDER_H

#include "ckpt/record.h"
#include "tests/support/workspace.h"

typedef enum file_condition {
    INTACT,
    DAMAGED,
    UNREADABLE,   /* opening it fails */
    ONLY_A_MODEL, /* the step's folder has a file of the trainer's, and no rank file */
} file_condition;

/* One rank's file of a step. Step 0 ends a table. */
typedef struct rank_file {
    uint64_t step;
    file_condition condition;
    uint64_t generation; /* 0 stands for 1 */
    uint64_t revision;
    int rank;
    uint64_t position; /* 0 stands for 10 samples a step */
} rank_file;

/* Returns the file's record, without its state. */
record write_rank_file(rank_file file);

/* Replaces the folder with one that has these files. */
void write_checkpoint_folder(const rank_file *files);

/* The steps that have a file of rank 0, intact or not, as in "2 3 10". Valid until the next call.
 */
const char *steps_in_folder(void);

#endif
