/* The journal's file: a sealed JSON object on each line, only ever appended to.
 *
 * Each line names the one before it in its run's history. So a rollback needs to remove nothing:
 * the history that counts is the one that leads to the last line.
 */
#ifndef CKPT_JOURNAL_H
#define CKPT_JOURNAL_H

#include "base/array.h"
#include "base/span.h"

#include <jansson.h>

#define JOURNAL_NAME "journal.jsonl"
#define JOURNAL_BYTES_MAX ((size_t)1 << 30)
enum { JOURNAL_VERSION = 1 };

/* 0 stands for none. */
typedef struct journal_links {
    uint64_t id, parent;
    uint64_t last_change; /* the nearest ancestor that changed the stream */
} journal_links;

/* An id as it is written, and back; anything else reads as none. */
json_t *journal_id_to_json(uint64_t id);
uint64_t journal_id_at(const json_t *object, const char *key);

journal_links journal_links_of(const json_t *line);

/* A line for `event`, whose id follows from `event` and the parent alone. NULL when out of memory.
 */
json_t *journal_line(const json_t *event, uint64_t parent, uint64_t last_change);

/* Where lines lie in a journal's text. */
typedef ARRAY_OF(span) line_list;

/* Lists the history that leads to the line `head`, or for 0 to the last one, oldest first. It
 * begins later than the run did if a line is lost, and is empty if `head` is. */
riffle_status journal_history(const char *text, uint64_t head, line_list *lines, riffle_error *err);

/* Lowers *position to where the journal's history enters a generation after `generation`, if it
 * does. */
riffle_status journal_find_later_start(const char *text, uint64_t generation, uint64_t *position,
                                       riffle_error *err);

/* A power cut can leave zeros in place of an append. This makes them blanks. */
void journal_blank_zeros(char *text, size_t bytes);

#endif
