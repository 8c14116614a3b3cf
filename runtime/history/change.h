/* One change of a stream, as a line of the journal gives it. */
#ifndef RUNTIME_HISTORY_CHANGE_H
#define RUNTIME_HISTORY_CHANGE_H

#include "ckpt/journal.h"
#include "runtime/catalog/catalog.h"
#include "shuffle/stream.h"

enum { SKIPS_WAITING_MAX = 1024 };

/* Only `change.next` is ever written again, so the saver's thread may read the rest. */
typedef struct entry {
    change change;
    journal_links links;
    uint64_t change_id; /* of the last real change, which may be this */
    const struct entry *segment;
    size_t since_segment;

    /* Of a segment. */
    segment_settings settings;
    weighting origin_weights;
    char *state;          /* as JSON text; a checkpoint is this, brought up to date */
    char *missing_source; /* if the rules lack sources, the name of one */

    bool is_reachable; /* scratch for history_collect */
} entry;

static inline entry *entry_of(const change *change) {
    return (entry *)change;
}

/* `previous` is NULL for the first of a history. */
riffle_status entry_parse(const catalog *catalog, const json_t *line, const entry *previous,
                          entry **out, riffle_error *err);

/* A segment that begins where a resume's last real change was, and stands in for that change. */
riffle_status entry_parse_origin(const catalog *catalog, const json_t *line, entry **out,
                                 riffle_error *err);

/* Accepts NULL. Later entries of its segment share its memory, so they must go too. */
void entry_destroy(entry *self);

#endif
