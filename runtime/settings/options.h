/* The one table of settings, which drives parsing, defaults, help and the comparison between ranks.
 * The tables are constant. The functions work on the `owner` that they are given, which is the
 * struct that has the option's field, on the caller's thread. */
#ifndef RUNTIME_SETTINGS_OPTIONS_H
#define RUNTIME_SETTINGS_OPTIONS_H

#include "runtime/settings/config.h"

/* The comment on each kind is the type of its field. */
typedef enum option_kind {
    OPTION_COUNT,   /* uint64_t */
    OPTION_INTEGER, /* optional_integer */
    OPTION_CHOICE,  /* int */
    OPTION_FLAG,    /* int */
    OPTION_DECIMAL, /* optional_decimal */
    OPTION_TEXT,    /* char * */
    OPTION_RANGE,   /* decimal[2] */
    OPTION_PATHS,   /* path_setting */
    OPTION_HINTS,   /* string_list */
    OPTION_LAYOUT,  /* layout_settings */
    OPTION_SOURCES, /* source_list */
    OPTION_FILE,    /* char *, absolute */
    OPTION_CACHE,   /* char *: an absolute folder, CACHE_IN_MEMORY or CACHE_NONE */
    OPTION_WEIGHTS, /* weight_list */
    OPTION_SCHEDULE /* schedule_list */
} option_kind;

typedef struct option {
    const char *name;
    option_kind kind;
    bool takes_flag;     /* a count for which `true` is 1 and `false` 0 */
    bool is_optional;    /* a count that is COUNT_UNSET at first */
    size_t offset, size; /* of its field */
    const char *initial; /* the default, as text; NULL leaves the field unset */
    const char *help;
    uint64_t min, max;          /* of a count */
    const char *word;           /* the word that stands for COUNT_WORD, if it has one */
    const char *const *choices; /* ending in NULL */
} option;

/* Each ends with a NULL name. Offsets are into riffle_config, source_settings, layout_settings, and
 * for the last two, schedule_entry. */
extern const option job_options[], source_options[], layout_options[];
extern const option schedule_options[], control_options[];

/* By `packing`, ending in NULL. */
extern const char *const packing_names[];
extern const char *const cp_split_names[];

/* Ignores letter case. The error suggests the nearest key. */
riffle_status option_find(const option *table, const char *key, const option **found,
                          riffle_error *err);

static inline void *option_field(const option *self, const void *owner) {
    return (char *)owner + self->offset;
}

bool option_is_scalar(const option *self);

static inline bool option_is_one_path(const option *self) {
    return self->kind == OPTION_FILE || self->kind == OPTION_CACHE;
}

/* Sets a scalar option from text; a failure changes nothing. The error leaves out the key. */
riffle_status option_parse(const option *self, void *owner, const char *text, riffle_error *err);

/* Back to the default, freeing what the field held. `owner` may be freshly zeroed. */
void option_reset(const option *self, void *owner);
void options_reset(const option *table, void *owner);

/* Appends a source with default settings. */
riffle_status source_list_add(source_list *sources, riffle_error *err);
void source_settings_clear(source_settings *source);

/* The value of a scalar, file or range option as text, in one spelling, or NULL if it has none.
 * `buffer` may be used for it. */
enum { OPTION_TEXT_SIZE = 2 * DECIMAL_TEXT_SIZE + 8 };
const char *option_format(const option *self, const void *owner, char buffer[OPTION_TEXT_SIZE]);

#endif
