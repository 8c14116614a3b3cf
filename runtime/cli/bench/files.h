/* Writes the same tokens in each format, for `riffle bench`. The main thread calls it. The files
 * lie in the bench's folder, and are removed with it. */
#ifndef RUNTIME_CLI_BENCH_FILES_H
#define RUNTIME_CLI_BENCH_FILES_H

#include "base/files.h"

/* Files repeat one run of tokens, which is also one gzip chunk. */
enum { RUN_TOKENS = 1 << 16 };

typedef struct token_run {
    uint16_t tokens[RUN_TOKENS];
    unsigned char deflated[RUN_TOKENS * 3];
    unsigned long deflated_bytes;
} token_run;

/* Ids whose frequency falls with their rank, as in text, so that they compress like it. */
riffle_status token_run_make(token_run *self, riffle_error *err);

/* Each writes `runs` times the run. */
typedef riffle_status file_maker(const char *path, const token_run *run, uint64_t runs,
                                 riffle_error *err);
file_maker make_native, make_megatron, make_llmc, make_npy, make_small_chunks, make_large_chunks,
    make_gzip;

/* Every chunk is `deflated`, or if that is NULL, a part of the run. */
riffle_status make_chunked(const char *path, const token_run *run, uint64_t runs,
                           uint64_t chunk_tokens, const void *deflated, size_t deflated_bytes,
                           riffle_error *err);

#endif
