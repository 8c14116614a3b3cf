/* Reads the journal's file: one checksummed JSON object on each line, only ever appended to.
 *
 * Each line names the one before it in its run's history, as a git commit names its parent. So a
 * rollback needs to remove nothing: the history that counts is the one that leads to the last line.
 * What a line says is for runtime/history/. This keeps nothing, and any thread may call it. */
#ifndef CKPT_JOURNAL_H
#define CKPT_JOURNAL_H

#include "base/array.h"
#include "base/process.h"
#include "base/span.h"

#include <jansson.h>
#include <stdbool.h>

#define JOURNAL_NAME "journal.jsonl"
#define JOURNAL_BYTES_MAX ((size_t)16 << 30) /* to be read whole, which a resume does not need */
enum { JOURNAL_VERSION = 1 };

/* 0 stands for none. */
typedef struct journal_links {
    uint64_t id, parent;
    uint64_t last_change; /* the nearest ancestor that changed the stream */
} journal_links;

journal_links journal_links_of(const json_t *line);

/* The id of a line follows from its event and its parent alone, so all ranks compute the same. It
 * is 0 when out of memory. */
uint64_t journal_id_of(const json_t *event, uint64_t parent);

/* Makes a line of an event. False when out of memory. */
bool journal_put_header(json_t *event, const journal_links *links, uint64_t generation);

/* Who wrote a line, and when. It is no part of the line's id, and a line may lack it. */
typedef struct journal_stamp {
    utc_time time;             /* empty if unknown */
    uint64_t slurm_job, ranks; /* 0 if unknown */
} journal_stamp;

/* Puts nothing for a stamp without a time. False when out of memory. */
bool journal_put_stamp(json_t *line, const journal_stamp *stamp);
journal_stamp journal_stamp_of(const json_t *line);

/* Reads the whole file; the caller frees *text. A missing file reads as empty, unless it is
 * `needed`. */
riffle_status journal_read(const char *path, bool needed, uint64_t timeout, char **text,
                           riffle_error *err);

/* Replaces *text with no more than the first `limit` bytes, so its cost does not grow with the
 * journal. *file_bytes is 0, and *text NULL, if that is no regular file. */
riffle_status journal_read_start(const char *path, size_t limit, uint64_t timeout, char **text,
                                 size_t *file_bytes, riffle_error *err);

/* Where lines lie in a journal's text. */
typedef ARRAY_OF(span) line_list;

/* Lists the history that leads to the line `head`, or for 0 to the last one, oldest first. It
 * begins later than the run did if a line is lost, and is empty if `head` is. */
riffle_status journal_history(const char *text, uint64_t head, line_list *lines, riffle_error *err);

/* Lowers *position to where the journal's history enters a generation after `generation`, if it
 * does. It waits for the file without a timeout. */
riffle_status journal_find_later_start(const char *path, uint64_t generation, uint64_t *position,
                                       riffle_error *err);

#endif
