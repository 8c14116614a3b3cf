/* A second implementation of the stream, from which the tests take their expected values.
 *
 * It follows the wording of docs/stream.md, sample by sample and with whole tables in memory, so
 * it is slow and easy to check. It shares no code with the library. reference.c mixes the
 * sources, and reference_cursor.h says which files make one source's samples. The test's own
 * thread calls it, and frees what it returns. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REFERENCE_SOURCES_MAX = 6, REFERENCE_SCHEDULE_MAX = 3, REFERENCE_EVENTS_MAX = 64 };
enum { REFERENCE_SHARDS_MAX = 8, REFERENCE_EXCLUSIONS_MAX = 4 };

/* A line of an `exclude` list. One that names a document has that document's tokens too. */
typedef struct reference_exclusion {
    uint64_t from, to;
    bool is_document;
    uint64_t document;
} reference_exclusion;

/* Zeroed fields take the defaults. */
typedef struct reference_source {
    const char *name;
    uint64_t tokens, weight, epochs;
    uint64_t from_percent, to_percent;
    bool has_eos;
    /* What the files store. With labels, `tokens` is a multiple of the one length of the rows. */
    uint64_t document_length; /* a typical one */
    bool has_mask, has_labels;
    const char *packing, *overlong, *mask_across; /* the last is "true" or "false" */
    uint64_t bos, added_eos, min_length, restart;
    bool drops_tail;
    bool is_absent;
    uint64_t max_length, group_documents, repeat_percent;
    const char *carry_over;
    bool grows;
    uint64_t shards[REFERENCE_SHARDS_MAX + 1]; /* the tokens of files added after `tokens` */
    uint64_t holdout;
    size_t exclusion_count;
    reference_exclusion exclusions[REFERENCE_EXCLUSIONS_MAX];
} reference_source;

typedef struct reference_entry {
    uint64_t at_tokens; /* 0 ends the schedule */
    uint64_t weights[REFERENCE_SOURCES_MAX];
} reference_entry;

typedef struct reference_job {
    uint64_t seq_len, seed;
    const char *shuffle;
    uint64_t block_samples, window_blocks;
    reference_source sources[REFERENCE_SOURCES_MAX + 1]; /* sorted by name; NULL ends them */
    reference_entry schedule[REFERENCE_SCHEDULE_MAX + 1];
    uint64_t pad_id, pad_documents_to;
    bool is_aligned, stops_when_exhausted;
} reference_job;

/* One change to the stream, at `position`: a resume with other settings, a skip, or new weights.
 * The job of a resume must list the same sources in the same order. */
typedef struct reference_event {
    uint64_t position;
    bool resumes;
    reference_job job;
    uint64_t skip_first, skip_count;
    uint64_t weights[REFERENCE_SOURCES_MAX];
} reference_event;

typedef struct reference_events {
    size_t count;
    reference_event items[REFERENCE_EVENTS_MAX];
} reference_events;

/* One of a sample's seq_len + 1 columns. Zeroed is padding, also between documents. */
typedef struct reference_cell {
    bool is_input, is_label, begins_sequence, is_stored;
    int64_t input, label;
    uint64_t offset,
        document;   /* of the stored token here or beside it; the second not under `concat` */
    uint64_t place; /* in its group's framed documents, or the offset under `concat` */
    bool is_excluded;
} reference_cell;

typedef struct reference_sample {
    int source;
    uint64_t epoch;
    reference_cell *cells;
    uint64_t seq_len;
} reference_sample;

enum { REFERENCE_EOS = 7 };

/* What the test files hold at an offset. Tokens count upwards from a different start for each
 * source, so a wrong token shows where it came from. Now and then one is the eos. */
uint32_t reference_token(int source, uint64_t offset);
uint32_t reference_stored_label(int source, uint64_t offset);
bool reference_mask(uint64_t offset);

/* All tokens in a source's files, with those of its added shards. */
uint64_t reference_stored_tokens(const reference_source *source);

bool reference_is_excluded(const reference_source *source, uint64_t offset);

/* Where each document begins, and then the end. The caller frees it. */
uint64_t *reference_bounds(const reference_source *source, uint64_t *documents);

uint64_t reference_permute(uint64_t size, uint64_t key, int rounds, uint64_t index);
uint64_t reference_derive(uint64_t parent, uint64_t value);

/* All samples of one epoch of a source, in order. Free them with reference_free. */
reference_sample *reference_epoch(const reference_job *job, int number, uint64_t epoch,
                                  size_t *count);

/* The first `limit` samples, skipped ones too, or fewer if the stream stops. `events` may be NULL.
 * `is_error` says whether it stopped because of `on_exhausted: error`. One more item has only the
 * `seq_len` that is in force there. */
reference_sample *reference_stream(const reference_job *job, const reference_events *events,
                                   size_t limit, size_t *count, bool *is_error);
void reference_free(reference_sample *samples, size_t count);

/* How many of a call's samples come before those of `replica`. */
uint64_t reference_offset(uint64_t seed, uint64_t position, int replica, int replicas, int batch);

#endif
