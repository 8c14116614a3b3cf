/* What the name of a file or of an HDF5 dataset says of its content. Names are read as words, in
 * any letter case, so that one rule covers `labels_mask_part_0.npy` and `LossMask`. */
#ifndef IO_NAMES_H
#define IO_NAMES_H

#include "io/file_layout.h"

#include <limits.h>

/* Natural order: part-9 comes before part-10. */
int names_compare(const char *a, const char *b);

typedef struct name_meaning {
    file_part part; /* PART_TOKENS unless a word says otherwise; PART_INDEX for lengths too */
    bool
        is_certain; /* false for a bare "mask" or "target", or an index word that is not the last */
    uint64_t key;   /* of its other words: equal for a token file and its companions */
    uint64_t letters_hash; /* of its letters: equal for the numbered shards of one corpus */
    uint64_t words[6];     /* what the first of those other words add to the key, or 0 */
} name_meaning;

/* Both look at the last part of a path. The first leaves out its extension. */
name_meaning name_of_file(const char *path);
name_meaning name_of_dataset(const char *path);

/* These look at all parts of a path, and at the last but one. */
name_meaning name_of_whole(const char *path);
name_meaning name_of_folder_of(const char *path);

/* Whether two keys share some words, and differ by one. */
bool names_nearly_pair(const name_meaning *a, const name_meaning *b);

bool names_share_folder(const char *a, const char *b);

/* Whether one of its words is `word`, which is in lower case. */
bool name_has_word(const char *path, const char *word);

/* Whether both end alike, but for numbers and letter case. */
bool names_end_alike(const char *a, const char *b);

/* Byte for byte. */
bool name_ends_with(const char *name, const char *ending);

bool name_is_hdf5(const char *path);

/* Text, checksums, locks and the like, which tools leave beside data. */
bool name_is_note(const char *path);

/* The token file that a format's own side file belongs to. False for a file of another kind. */
bool name_find_owner(const char *path, char out[PATH_MAX]);

#endif
