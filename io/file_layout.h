/* What every rank must know of a file: its counts, its types, and where its arrays begin. One rank
 * probes the file and sends this to the others, so it is plain data. A job may have millions, so
 * the corpus keeps them in a shorter form.
 *
 * Details that only a reader needs, such as the shape of HDF5's chunks, are not here: see
 * io/hdf5/storage.h. */
#ifndef IO_FILE_LAYOUT_H
#define IO_FILE_LAYOUT_H

#include "io/encoding.h"
#include "io/file_stamp.h"

typedef enum token_storage {
    STORAGE_FLAT,       /* one array at an offset, read without the format's help */
    STORAGE_CHUNKED,    /* this and the next two are read by the format's `read` */
    STORAGE_COMPRESSED, /* chunks behind any filter */
    STORAGE_OTHER
} token_storage;

/* The arrays of integers that a file can have. Those before the index have a value for each
 * token. */
typedef enum file_part {
    PART_TOKENS,
    PART_MASK,
    PART_LABELS,
    PART_PADDING,   /* an attention mask: 0 in padding, and perhaps 1, 2, ... by sequence */
    PART_POSITIONS, /* position ids, or flags: see has_start_flags */
    PART_INDEX,     /* see bounds_kind */
    PART_SEQUENCES, /* the byte at which each sequence begins */
    PART_COUNT
} file_part;

typedef struct stored_array {
    uint32_t cache_bytes;    /* what the format's handle caches of it while the file is open */
    token_encoding encoding; /* of width 0 if the file has no such array */
    uint8_t storage;         /* a token_storage */
} stored_array;

typedef enum bounds_kind {
    BOUNDS_NONE,
    BOUNDS_ROWS,          /* every document has `row_tokens` */
    BOUNDS_OFFSETS,       /* the index has each document's first token, and then the token count */
    BOUNDS_ENDS,          /* the same without the leading 0 */
    BOUNDS_SEQUENCES,     /* the index has each document's first sequence, and then their count */
    BOUNDS_EACH_SEQUENCE, /* there is no index, and each sequence is a document */
    BOUNDS_BROKEN /* the index does not fit the tokens, which is an error only if it is used */
} bounds_kind;

/* What a file records of the tokenizer that made it. Zeroed is nothing. */
typedef struct tokenizer_record {
    uint64_t name_hash;  /* of the part of its name that all its spellings share */
    uint64_t table_hash; /* of its ids and tokens */
    uint32_t vocab_size;
    uint32_t eos_plus_1;
} tokenizer_record;

/* What the files of one writer tend to have in common. The corpus keeps each kind once. */
typedef struct file_kind {
    uint64_t row_tokens;   /* of a 2-D or 3-D array; else 0 */
    uint64_t dataset_hash; /* of the HDF5 dataset's name; 0 in other formats */
    tokenizer_record tokenizer;
    stored_array arrays[PART_COUNT];
    token_encoding encoding; /* this and `storage` are copies from arrays[PART_TOKENS] */
    uint8_t storage;
    uint8_t format;             /* an index into the table of formats */
    uint8_t bounds;             /* a bounds_kind */
    uint8_t dimensions, planes; /* of an HDF5 dataset */
    bool has_holes;             /* some chunks were never written */
    bool has_ragged_rows;
    bool has_loss_mask;   /* the mask's array, or -100 among the labels, or both */
    bool has_labels;      /* already shifted; other labels only serve as a mask */
    bool labels_can_mask; /* false for native labels, which are all ids, and if masks are ignored */
    bool has_start_flags; /* its positions are nonzero where a sequence begins, and else 0 */
    uint8_t checksummed_parts; /* a bit for each file_part of a native file that has checksums */
} file_kind;

typedef struct file_layout {
    file_kind kind;
    uint64_t tokens, documents, sequences;
    uint8_t largest_sampled; /* of the tokens in `token_sample`, up to 255 */
    uint8_t retries;         /* that the probe needed */
    uint8_t unfinished;      /* an unfinished_reason; only under `grows` */

    /* The rest is words of 64 bits, of which the corpus keeps only those that are not 0. */
    uint64_t token_sample; /* a hash of a few tokens, in a source of several files */
    /* How many tokens can only be read together, as in a compressed chunk; or 0. */
    uint64_t read_unit;
    /* Where each array's values begin, if they are flat. Otherwise the format chooses the meaning,
     * such as the address of a header that describes the array. */
    uint64_t offsets[PART_COUNT];
    file_stamp stamp;
    file_stamp index_stamp, mask_stamp; /* where those are files of their own */
} file_layout;

static inline bool kind_has(const file_kind *self, file_part part) {
    return self->arrays[part].encoding.width > 0;
}

static inline bool kind_has_checksums(const file_kind *self, file_part part) {
    return self->checksummed_parts >> part & 1;
}

/* Whether its mask plane must be read, because some flags differ from the default. */
static inline bool kind_has_flags(const file_kind *self) {
    return self->has_loss_mask || self->labels_can_mask || kind_has(self, PART_PADDING) ||
           kind_has(self, PART_POSITIONS);
}

/* How many values a part has, in a file with these counts. */
static inline uint64_t kind_length(const file_kind *self, file_part part, uint64_t tokens,
                                   uint64_t documents, uint64_t sequences) {
    if (part == PART_INDEX)
        return documents + (self->bounds != BOUNDS_ENDS);
    return part == PART_SEQUENCES ? sequences : tokens;
}

static inline uint64_t layout_length(const file_layout *self, file_part part) {
    return kind_length(&self->kind, part, self->tokens, self->documents, self->sequences);
}

#endif
