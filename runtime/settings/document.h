/* Reads settings from YAML or JSON text. document_parse.c has libyaml build a tree, within limits,
 * and document_apply.c stores the tree's nodes by the table of options. A document owns that tree,
 * and lives for one call on the caller's thread. */
#ifndef RUNTIME_SETTINGS_DOCUMENT_H
#define RUNTIME_SETTINGS_DOCUMENT_H

#include "runtime/settings/options.h"

#include <yaml.h>

#define SETTINGS_BYTES_MAX ((size_t)32 << 20)

typedef struct document {
    yaml_document_t yaml;
    const char *file; /* for messages; NULL for text that has no lines */
    const char *base; /* where relative paths start */
    size_t budget;    /* bytes still allowed once aliases are followed */
    bool located;     /* the error already says where it arose */
} document;

/* `file` and `base` must outlive the document. After success, call document_close. */
riffle_status document_parse(document *self, const char *text, size_t bytes, const char *file,
                             const char *base, riffle_error *err);

/* A document that is one scalar, taken literally. */
riffle_status document_of_text(document *self, const char *text, const char *base,
                               riffle_error *err);
void document_close(document *self);

/* The first takes the document as a mapping of the table's keys. The second takes it as the value
 * of one option, and changes nothing if it fails. `owner` is the struct that has the fields. */
riffle_status document_apply_all(document *self, const option *table, void *owner,
                                 riffle_error *err);
riffle_status document_apply_one(document *self, const option *target, void *owner,
                                 riffle_error *err);

/* Adds a hint, or replaces the one of that name. */
riffle_status hints_set(string_list *hints, const char *name, const char *value, riffle_error *err);

#endif
