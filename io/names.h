/* Reads what the name of a file or of an HDF5 dataset says about its content. Names are split into
 * words, in any letter case, so that one rule covers `labels_mask_part_0.npy` and `LossMask`.
 *
 * These are pure functions, for any thread. */
#ifndef IO_NAMES_H
#define IO_NAMES_H

#include "io/file_layout.h"

#include <limits.h>

/* Natural order: part-9 comes before part-10. */
int names_compare(const char *a, const char *b);

typedef struct name_meaning {
    file_part part; /* PART_TOKENS unless a word says otherwise; PART_INDEX for lengths too */
    /* False for a bare "mask" or "target", or for an index word that is not the last. */
    bool is_certain;
    /* A hash of the words that say nothing about the part. A token file and its companions have the
     * same key. */
    uint64_t key;
    uint64_t letters_hash; /* ignores numbers, so it is equal for the shards of one corpus */
    uint64_t words[6];     /* the hashes of the first words that make up the key, or 0 */
} name_meaning;

/* Both look at the last part of a path. The first leaves out its extension. */
name_meaning name_of_file(const char *path);
name_meaning name_of_dataset(const char *path);

/* The first looks at a whole path, and the second at the name of the folder that holds the file. */
name_meaning name_of_whole(const char *path);
name_meaning name_of_folder_of(const char *path);

/* Whether two keys share some words, and differ by one. */
bool names_nearly_pair(const name_meaning *a, const name_meaning *b);

bool names_share_folder(const char *a, const char *b);

/* Whether one of its words is `word`, which is in lower case. */
bool name_has_word(const char *path, const char *word);

/* Whether both have the same extension, apart from numbers and letter case. */
bool names_end_alike(const char *a, const char *b);

/* Unlike the others, this minds the letter case. */
bool name_ends_with(const char *name, const char *ending);

bool name_is_hdf5(const char *path);

/* A note is a file that tools leave beside data: text, checksums, locks and the like. */
bool name_is_note(const char *path);

/* Finds the name that a file will get once a copying tool is done with it. False if its name is not
 * a temporary one. */
bool name_find_finished(const char *path, char out[PATH_MAX]);

/* Finds the token file that a side file, such as Megatron's .idx, belongs to. False if `path` is no
 * side file. */
bool name_find_owner(const char *path, char out[PATH_MAX]);

#endif
