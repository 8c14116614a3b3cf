/* Megatron's format. NAME.bin has the tokens. NAME.idx is little-endian and unaligned, and has:
 *     magic, u64 version, u8 type, u64 S, u64 D,
 *     i32[S] lengths, i64[S] byte offsets, i64[D] each document's first sequence and then S.
 *
 * All its arrays are flat, so it only probes, on any thread, and keeps nothing. */
#ifndef IO_FORMATS_MEGATRON_H
#define IO_FORMATS_MEGATRON_H

#include "io/format.h"

#define MEGATRON_MAGIC "MMIDIDX\0\0"

enum { MEGATRON_MAGIC_BYTES = sizeof MEGATRON_MAGIC - 1, MEGATRON_HEADER_BYTES = 34 };

/* Whether the file begins as an index does. */
bool megatron_is_index(const char *path);

/* Checks that `count` sequences from `first` lie end to end in the .bin file, at their lengths.
 * Errors leave out the path. */
riffle_status megatron_check_sequences(const probed_file *index, const file_layout *layout,
                                       uint64_t first, uint64_t count, riffle_error *err);

#endif
