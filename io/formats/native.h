/* Writes Riffle's own token file, which is plain HDF5 with contiguous arrays, their checksums and a
 * few attributes. It is read like any other HDF5 file.
 *
 * HDF5 only lays the file out, and any number of processes then fill it in with plain writes. Any
 * thread may call these, which take the HDF5 lock where they need it. The caller owns the
 * descriptor. */
#ifndef IO_FORMATS_NATIVE_H
#define IO_FORMATS_NATIVE_H

#include "io/format.h"

#define NATIVE_TOKENS "tokens"
#define NATIVE_MASK "loss_mask"
#define NATIVE_LABELS "labels"
#define NATIVE_PADDING "attention_mask"
#define NATIVE_STARTS "sequence_starts"
#define NATIVE_OFFSETS "doc_offsets"
#define NATIVE_CHECKSUMS "checksums"
#define NATIVE_VERSION_ATTRIBUTE "riffle_format_version"

enum { NATIVE_VERSION = 1, NATIVE_BLOCK_TOKENS = 1 << 20, NATIVE_PARTS = PART_INDEX + 1 };

/* By file_part: the datasets of values, and of their blocks' checksums. */
extern const char *const native_names[NATIVE_PARTS], *const native_checksum_names[NATIVE_PARTS];

typedef struct native_spec {
    uint64_t tokens;                        /* at least 1 */
    unsigned width;                         /* 2 or 4 */
    int64_t eos, vocab_size;                /* or -1 */
    const char *tokenizer, *tokenizer_hash; /* or NULL */
    uint64_t documents;                     /* 0 for no bounds */
    bool has_mask, has_labels, has_padding, has_starts;
    bool lacks_checksums; /* for a benchmark, which does not write them */
} native_spec;

/* Where each array begins in the file. The process that created it sends this to the other
 * writers. */
typedef struct native_offsets {
    uint64_t values[NATIVE_PARTS], checksums[NATIVE_PARTS];
} native_offsets;

/* Creates or replaces `path`. Its tokens read as 0 and take no space until they are written. */
riffle_status native_create(const char *path, const native_spec *spec, native_offsets *offsets,
                            riffle_error *err);

/* Writes block number `block` of a part, and its checksum. Only the last block has fewer than
 * NATIVE_BLOCK_TOKENS values. Masks and starts take one byte a value, and the index takes eight. */
riffle_status native_write_part(int fd, const char *path, const native_spec *spec,
                                const native_offsets *offsets, file_part part, uint64_t block,
                                const void *values, riffle_error *err);

/* Returns 0 for a part that the file lacks. */
uint64_t native_part_length(const native_spec *spec, file_part part);
unsigned native_part_width(const native_spec *spec, file_part part);

/* Fails if `output` exists and may not be replaced. `how` says how to allow that. */
riffle_status native_check_output(const char *output, bool replaces, const char *how,
                                  riffle_error *err);

/* Renames `partial`, which is complete and flushed, to `output`, and makes that name durable. */
riffle_status native_publish(const char *partial, const char *output, bool replaces,
                             const char *how, riffle_error *err);

/* The stored checksums of some blocks of a part that has `length` values. RIFFLE_END if the file
 * has none for that part. It retries transient faults. */
riffle_status native_read_checksums(const char *path, file_part part, uint64_t length,
                                    const token_range *blocks, riffle_error *err);

/* Fails unless a block's values, as they are stored, have that checksum. */
riffle_status native_check_block(const char *path, file_part part, const token_range *block,
                                 unsigned width, uint64_t checksum, riffle_error *err);

uint64_t native_block_count(uint64_t tokens);
uint64_t native_block_length(uint64_t tokens, uint64_t block);

#endif
