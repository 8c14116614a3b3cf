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

/* Takes `text` as a mapping of the table's keys. `owner` is the struct that has their fields. For
 * `file` and `base`, see above. */
riffle_status document_apply_text(const option *table, void *owner, const char *text, size_t bytes,
                                  const char *file, const char *base, riffle_error *err);

/* Takes `text` as the value of one option, and changes nothing if it fails. Unless `may_be_yaml`, a
 * text that looks like a list or a mapping is taken literally. Paths start in the working folder.
 */
riffle_status document_apply_value(const option *target, void *owner, const char *text,
                                   bool may_be_yaml, riffle_error *err);

/* Adds a hint, or replaces the one of that name. */
riffle_status hints_set(string_list *hints, const char *name, const char *value, riffle_error *err);

/* For document_apply.c. `file` and `base` must outlive the document. After success, pass its `yaml`
 * to yaml_document_delete. */
riffle_status document_parse(document *self, const char *text, size_t bytes, const char *file,
                             const char *base, riffle_error *err);

/* The same for a document that is one scalar, taken literally. */
riffle_status document_of_text(document *self, const char *text, const char *base,
                               riffle_error *err);

#endif
