/* The interface that each file format implements, and the helpers that formats share. A format
 * probes a file once, to fill in its layout, and reads those arrays that are not flat.
 *
 * Formats are called from any thread, but for each open_file from one at a time. A format owns only
 * the `handle` that it puts there. */
#ifndef IO_FORMAT_H
#define IO_FORMAT_H

#include "base/error.h"
#include "io/file_layout.h"

#include <limits.h>

/* The three arrays that can be read of a source. Each is indexed by the token's number.
 *
 * Without stored labels, the mask says whether that token counts as a label. With them, the labels
 * plane has the label of that input (any id where it is masked), and the mask says whether it
 * counts. The mask also marks padding and sequences: see mask_flags.h. A file with no mask has 1
 * everywhere. */
typedef enum token_plane { PLANE_TOKENS, PLANE_MASK, PLANE_LABELS } token_plane;

/* Where the user says that a part is. If this is zeroed, the part is looked for by its name. */
typedef struct part_choice {
    const char *dataset;
    bool is_in_files; /* in companion files */
    bool is_off;
} part_choice;

typedef struct optional_integer {
    int64_t value;
    bool given;
} optional_integer;

/* By file_part, up to the index: what the settings `NAME_dataset` and `NAME_path` call a part. */
extern const char *const part_keys[PART_INDEX];

/* The settings of a source that say how to understand its files. */
typedef struct read_options {
    const char *dataset; /* or NULL */
    int dtype;           /* an index into dtype_names, or DTYPE_UNSET */
    uint64_t vocab_size; /* an id of this or more is an error; 0 for none */
    /* Also ignores labels that are not native, since their -100 is a mask. */
    bool ignores_mask;
    bool allows_repeats;      /* the same file may be in the source twice */
    bool allows_mixed_labels; /* some files may lack the shifted labels of others */
    bool refuses_holes;       /* a probe looks at every chunk, and fails if one was never written */
    /* Some files may lack the mask, padding or positions that others have. */
    bool allows_partial_mask;
    /* `knows_mask_sense` is set if the user gave `invert_mask`, as true or false. */
    bool inverts_mask, knows_mask_sense;
    bool needs_bounds;             /* even if a probe must read a whole list to count them */
    bool needs_sample;             /* take the token_sample even if that reads whole rows */
    bool grows;                    /* its last files may be unfinished */
    optional_integer ignore_label; /* a stored label that masks, besides -100 */
    part_choice parts[PART_INDEX]; /* entry PART_TOKENS is unused */
    file_part holds;               /* PART_TOKENS, unless the file is another one's companion */
} read_options;

static inline bool options_want(const read_options *self, file_part part) {
    return !self->parts[part].is_off && (!self->ignores_mask || part == PART_POSITIONS);
}

/* Such a part may be of booleans or floating-point numbers. */
static inline bool part_is_mask(file_part part) {
    return part == PART_MASK || part == PART_PADDING;
}

/* What else a file says about itself, for `riffle inspect` and for messages. A number that it does
 * not give is -1, and such a text is empty. */
typedef struct file_details {
    char dataset[1024], filters[128], tokenizer[256], tokenizer_hash[256];
    char parts[PART_INDEX][256]; /* where each is stored */
    int64_t native_version, eos, vocab_size, checksum_block_tokens, chunk_tokens;
} file_details;

/* Consecutive values of one array of a file, and a buffer for them as they are stored. */
typedef struct token_range {
    uint64_t first, count;
    void *stored;
} token_range;

/* A file that is being probed. */
typedef struct probed_file {
    const char *path;
    const read_options *options;
    const struct file_format *format; /* once it is recognised */
    int fd;
    uint64_t inode, bytes;
    size_t head_bytes;
    unsigned char head[1024]; /* its beginning, and then zeros */
    stamp_blocks blocks;
} probed_file;

/* A file that is being read. */
typedef struct open_file {
    const char *path;
    const read_options *options;
    const file_layout *layout;
    size_t number; /* in the corpus */
    int fd;
    uint64_t inode;
    bool supports_nowait;       /* whether the file system takes RWF_NOWAIT */
    void *handle;               /* the format's own, until its `close`; NULL at first */
    uint64_t **index;           /* see format_read_index; it outlasts the handle */
    struct chunk_cache *chunks; /* these two are shared with other files */
    struct read_queue *queue;
} open_file;

/* Errors leave out the path; the caller adds it. */
typedef struct file_format {
    const char *name;
    bool (*recognises)(const probed_file *file);
    /* Fills in the counts, the arrays and the flags of a zeroed layout. */
    riffle_status (*probe)(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err);
    /* For a format whose index and mask are files of their own. False if `path` does not fit. */
    bool (*side_path)(const char *path, file_part part, char out[PATH_MAX]);

    /* Needed only for arrays that are not flat. The ranges are sorted and disjoint. */
    riffle_status (*read)(open_file *file, file_part part, const token_range *ranges, size_t count,
                          riffle_error *err);
    void (*close)(open_file *file);
    /* The bytes that a handle may keep; 0 if the file needs none. */
    uint64_t (*memory)(const file_layout *layout);
} file_format;

/* For the formats' `probe` --------------------------------------------------------------------- */

/* Opens the file at `file->path`, and reads its stamp and its head. It refuses a Git LFS pointer,
 * which can stand for a file of any format. Close it even after a failure. */
riffle_status probed_file_open(probed_file *file, file_stamp *stamp, riffle_error *err);
void probed_file_close(probed_file *file);

/* As file_read_at, but what the stamp has read is not read again. */
riffle_status probed_file_read(const probed_file *file, void *into, size_t bytes, uint64_t offset,
                               riffle_error *err);

/* False only if there is surely no such file. A failed lookup counts as a file, so that a fault
 * cannot make a token file pass for another format. */
bool path_may_exist(const char *path);

typedef riffle_status (*side_probe)(const probed_file *side, file_layout *layout,
                                    riffle_error *err);

/* Opens the side file that holds a part, records its stamp in the layout, and calls `probe` on
 * it. */
riffle_status format_probe_side(const probed_file *file, file_part part, file_layout *layout,
                                side_probe probe, riffle_error *err);

/* Reads the head of a side file that needs no stamp, since it is never read again. */
riffle_status format_read_head(const char *path, probed_file *side, riffle_error *err);

/* The error_errno of a failure that more bytes at the end of a file would mend. */
#define ERRNO_CUT_SHORT ENODATA

/* That of a file whose structure or chunks the HDF5 library cannot decode. */
#define ERRNO_BAD_STRUCTURE EBADMSG

/* Passes on a failure that was just set, and gives it that code if `is_short`. */
static inline riffle_status cut_short_if(bool is_short, riffle_status failure) {
    if (is_short)
        error_attach_errno(ERRNO_CUT_SHORT);
    return failure;
}

/* Fails unless the tokens that a header announces end where the file does. */
riffle_status format_check_size(const probed_file *file, const file_layout *layout,
                                riffle_error *err);

/* For the formats' `read` ---------------------------------------------------------------------- */

/* The error for a file that is no longer as it was probed. */
static inline riffle_status format_refuse_changed(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_DATA,
                "it changed after it was opened, or differs between nodes; put it back");
}

/* Fills `entries`, which is zeroed and has the length of the layout's index. */
typedef riffle_status (*index_loader)(open_file *file, uint64_t *entries, riffle_error *err);

/* Serves ranges of an index that can only be read whole. The first call loads it into *file->index,
 * where it stays, at 8 bytes a document. */
riffle_status format_read_index(open_file *file, index_loader load, const token_range *ranges,
                                size_t count, riffle_error *err);

#endif
