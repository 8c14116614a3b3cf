/* Settings as JSON, for ranks to compare theirs and for the journal to record how its sources are
 * opened. It runs on the caller's thread, and the caller owns each result. */
#ifndef RUNTIME_SETTINGS_CONFIG_JSON_H
#define RUNTIME_SETTINGS_CONFIG_JSON_H

#include "runtime/settings/config.h"

/* Every key's value as text, by its dotted name; NULL when out of memory. Paths are left out. */
json_t *config_describe(const riffle_config *config);

/* Settings that open only the sources, with absolute paths, as a document for config_from_json;
 * NULL when out of memory. */
json_t *config_export_sources(const riffle_config *config);
riffle_status config_from_json(const json_t *settings, riffle_config **config, riffle_error *err);

#endif
