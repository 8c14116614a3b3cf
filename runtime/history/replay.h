/* From a journal's text to a list of entries. */
#ifndef RUNTIME_HISTORY_REPLAY_H
#define RUNTIME_HISTORY_REPLAY_H

#include "runtime/history/history.h"

/* Zeroed is empty. */
typedef struct chain {
    char *text;
    line_list lines;
} chain;

void chain_clear(chain *self);

/* A missing file reads as an empty one, unless it is `needed`. */
riffle_status chain_read_text(chain *self, const char *path, bool needed, uint64_t timeout,
                              riffle_error *err);

/* Finds the lines that lead to `head`, as journal_history does. */
riffle_status chain_trace(chain *self, const char *path, uint64_t head, riffle_error *err);

riffle_status chain_line(const chain *self, size_t number, json_t **line, riffle_error *err);

/* Parses the lines from the first segment on, and gives them to `owner`. Both ends are NULL if
 * there is no segment. */
riffle_status chain_parse(const chain *self, history *owner, entry **first, entry **last,
                          riffle_error *err);

/* Collective. Lists the sources of the chain's segments that the catalog lacks, and that are still
 * where and as they were. The caller destroys the configs. */
riffle_status chain_find_retired(const chain *self, const catalog *catalog, communicator *comm,
                                 const notifier *notices, retired_sources *found,
                                 riffle_error *err);

/* The entries of a segment's line. `origin` is NULL unless its last real change is earlier. */
riffle_status chain_parse_segment(const catalog *catalog, const json_t *line, entry **segment,
                                  entry **origin, riffle_error *err);

#endif
