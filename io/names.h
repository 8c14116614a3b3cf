/* What the name of a file or of an HDF5 dataset says of its content. Names are read as words, in
 * any letter case, so that one rule covers `labels_mask_part_0.npy` and `LossMask`. */
#ifndef IO_NAMES_H
#define IO_NAMES_H

#include "io/layout.h"

#include <limits.h>

/* Natural order: part-9 comes before part-10. */
int names_compare(const char *a, const char *b);

typedef struct name_meaning {
    file_part part;   /* PART_TOKENS unless a word says otherwise; PART_INDEX for lengths too */
    bool is_certain;  /* false for a bare "mask", or an index word that is not the last */
    bool is_of_types; /* BERT's segments, which are 0 and 1 but no mask */
    uint64_t key;     /* of its other words: equal for a token file and its companions */
    uint64_t family;  /* of its letters: equal for the numbered shards of one corpus */
} name_meaning;

/* Both look at the last part of a path. The first leaves out its extension. */
name_meaning name_of_file(const char *path);
name_meaning name_of_dataset(const char *path);

/* Whether one of its words is `word`, which is in lower case. */
bool name_has_word(const char *path, const char *word);

/* Whether both end alike, but for numbers and letter case. */
bool names_end_alike(const char *a, const char *b);

bool name_is_hdf5(const char *path);

/* Text, checksums, locks and the like, which tools leave beside data. */
bool name_is_note(const char *path);

/* The token file that a format's own side file belongs to. False for a file of another kind. */
bool name_find_owner(const char *path, char out[PATH_MAX]);

#endif
