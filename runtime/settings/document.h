/* Settings text as a YAML document, and a document's nodes as settings. */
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

/* The document as a mapping of the table's keys, or as the value of one option. A failure in the
 * second changes nothing. */
riffle_status document_apply_all(document *self, const option *table, void *owner,
                                 riffle_error *err);
riffle_status document_apply_one(document *self, const option *target, void *owner,
                                 riffle_error *err);

/* Adds a hint, or replaces the one of that name. */
riffle_status hints_set(string_list *hints, const char *name, const char *value, riffle_error *err);

#endif
