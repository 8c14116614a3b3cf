/* From a sample to where its tokens lie in the files, and back. Included by riffle.h.
 *
 * These calls are local, read on the caller's thread, and do not move the loader. They follow its
 * changes, and the journal for those before its last restore. Under the document packings they
 * count all groups since the last start or resume before the sample. */
#ifndef RIFFLE_TRACE_H
#define RIFFLE_TRACE_H

#include "riffle_error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct riffle_loader;

/* A run of a sample's tokens from one file and one document. Columns count up to seq_len, since the
 * last token is only a label. */
typedef struct riffle_piece {
    const char *file; /* NULL for an added bos or eos, whose offsets are those beside it */
    int64_t document; /* or row, in the source; -1 if the source stores no bounds */
    uint64_t token;   /* the first one's number in the source, whatever the `range` */
    uint64_t file_token, document_token;
    uint32_t column, count;
    int32_t excluded; /* all of it, by the source's `exclude` list; otherwise none of it */
} riffle_piece;

/* Riffle makes these, and adds fields at their ends. The texts live as long as the loader. */
typedef struct riffle_sample {
    uint64_t sample, epoch;
    const char *source;
    int32_t skipped, seq_len;
    const int64_t *input_ids, *labels, *position_ids; /* [seq_len] */
    size_t piece_count;
    const riffle_piece *const *pieces;
} riffle_sample;

RIFFLE_API riffle_status riffle_show(struct riffle_loader *loader, uint64_t sample,
                                     riffle_sample **out, riffle_error *err);
RIFFLE_API void riffle_sample_free(riffle_sample *sample);

typedef struct riffle_query {
    size_t size;
    const char *source;
    int64_t token, document; /* one of them, as in riffle_piece; the other is -1 */
    /* Only samples before this. With 0, only the first 16 epochs from each start of the source, or
     * fewer where that would mean counting more than 2^24 documents. */
    uint64_t end;
} riffle_query;

/* clang-format off */
#define RIFFLE_QUERY_INIT {sizeof(riffle_query), 0, -1, -1, 0}
/* clang-format on */

typedef struct riffle_hit {
    uint64_t sample, epoch;
    uint32_t column; /* of the first wanted token in it */
    int32_t skipped;
} riffle_hit;

typedef struct riffle_hits {
    size_t count;
    const riffle_hit *items;  /* in the stream's order; at most 2^20 */
    int32_t complete;         /* 0 if a limit other than `end` stopped the search */
    const uint64_t *excluded; /* [count]: how many of the wanted tokens in each are excluded */
    int32_t held_out;         /* the source's `holdout` keeps it, or some of it, from training */
} riffle_hits;

/* Finds the samples that hold a token, or any token of a document. */
RIFFLE_API riffle_status riffle_locate(struct riffle_loader *loader, const riffle_query *query,
                                       riffle_hits **out, riffle_error *err);
RIFFLE_API void riffle_hits_free(riffle_hits *hits);

#ifdef __cplusplus
}
#endif

#endif
