/* Riffle's own token file: plain HDF5 with contiguous /tokens, /checksums and a few attributes.
 *
 * HDF5 only lays the file out. Any number of processes then fill it in with plain writes. */
#ifndef IO_NATIVE_H
#define IO_NATIVE_H

#include "io/reader.h"

#define NATIVE_TOKENS "tokens"
#define NATIVE_CHECKSUMS "checksums"

enum { NATIVE_VERSION = 1, NATIVE_BLOCK_TOKENS = 1 << 20 };

typedef struct native_spec {
    uint64_t tokens;         /* at least 1 */
    unsigned width;          /* 2 or 4 */
    int64_t eos, vocab_size; /* or -1 */
    const char *tokenizer;   /* or NULL */
} native_spec;

/* Plain data, for the process that made the file to pass to the other writers. */
typedef struct native_extents {
    uint64_t tokens_offset, checksums_offset;
} native_extents;

/* Creates or replaces `path`. Its tokens read as 0 and take no space until they are written. */
riffle_status native_create(const char *path, const native_spec *spec, native_extents *extents,
                            riffle_error *err);

/* Writes block number `block` and its checksum. Only the last has under NATIVE_BLOCK_TOKENS. */
riffle_status native_write_block(int fd, const char *path, const native_spec *spec,
                                 const native_extents *extents, uint64_t block, const void *tokens,
                                 riffle_error *err);

uint64_t native_block_count(uint64_t tokens);
uint64_t native_block_length(uint64_t tokens, uint64_t block);

/* Reads the attributes that an open HDF5 `file` has, and refuses a newer format version. Under the
 * HDF5 lock. */
riffle_status native_describe(int64_t file, file_details *details, riffle_error *err);

#endif
