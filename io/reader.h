/* What Riffle needs from a file format. */
#ifndef IO_READER_H
#define IO_READER_H

#include "base/error.h"
#include "io/encoding.h"

/* The settings of a source that say how to understand its files. */
typedef struct read_options {
    const char *dataset; /* or NULL */
    int dtype;           /* an index into dtype_names, or DTYPE_UNSET */
} read_options;

typedef enum token_storage {
    STORAGE_FLAT,       /* one array at `data_offset`, read without the format's help */
    STORAGE_CHUNKED,    /* this and the others go through the reader's `read` */
    STORAGE_COMPRESSED, /* chunks behind any filter */
    STORAGE_OTHER
} token_storage;

/* Where a file's tokens are. Plain data: one rank probes a file and tells the others. */
typedef struct file_layout {
    uint64_t tokens, file_bytes;
    uint64_t data_offset, chunk_tokens;
    uint64_t dataset_hash; /* of its name; 0 in a format without names */
    uint8_t format;        /* an index into the reader table */
    uint8_t storage;       /* a token_storage */
    bool has_holes;        /* chunks that were never written, and read as the fill value */
    bool has_loss_mask;
    token_encoding encoding;
} file_layout;

/* What else a file says about itself. A number it doesn't give is -1, a text empty. */
typedef struct file_details {
    char dataset[1024], filters[128], tokenizer[256];
    int64_t native_version, eos, vocab_size, checksum_block_tokens;
} file_details;

/* Tokens of one file, and room for them as they are stored. */
typedef struct token_range {
    uint64_t first, count;
    void *stored;
} token_range;

/* Errors leave out the path; the caller adds it. */
typedef struct token_reader {
    const char *name;
    bool (*recognises)(int fd, uint64_t file_bytes, const read_options *options);
    /* Fills in all but `format` and `file_bytes`, which are set. */
    riffle_status (*probe)(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err);

    /* Needed only for storage that is not flat. */
    riffle_status (*open)(const char *path, const read_options *options, const file_layout *layout,
                          void **handle, riffle_error *err);
    riffle_status (*read)(void *handle, const token_range *range, riffle_error *err);
    void (*close)(void *handle);
    /* The bytes that an open handle may keep. */
    uint64_t (*memory)(const file_layout *layout);
} token_reader;

extern const token_reader hdf5_reader, headerless_reader;

const token_reader *reader_of(const file_layout *layout);

/* Opens a regular file for reading. */
riffle_status reader_open_file(const char *path, int *fd, uint64_t *bytes, uint64_t *inode,
                               riffle_error *err);

/* Knows the format by the file's content, and finds its tokens. */
riffle_status reader_probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err);

/* Whether the file begins like text and is in no format that Riffle knows. */
bool reader_sees_text(const char *path);

#endif
