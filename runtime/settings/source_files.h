/* From a source's settings to its files, for a loader and for the commands alike. */
#ifndef RUNTIME_SETTINGS_SOURCE_FILES_H
#define RUNTIME_SETTINGS_SOURCE_FILES_H

#include "io/corpus.h"
#include "io/pairing.h"
#include "runtime/settings/config.h"

/* It shares the texts of `source`. */
read_options source_read_options(const source_settings *source);

/* Adds what each of the patterns means. */
riffle_status source_list_paths(const path_setting *path, listing *files, riffle_error *err);

/* Finds the companions of the listed files, or takes those that the settings name, and adds all to
 * the corpus as one source. */
riffle_status source_add_files(corpus *corpus, const source_settings *source,
                               const read_options *options, listing *files, folder_cache *folders,
                               riffle_error *err);

#endif
