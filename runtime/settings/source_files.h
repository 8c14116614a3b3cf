/* From a source's settings to its files. A loader and the commands that take token
 * files both use it, so that they read a path in the same way. It keeps nothing, and runs on the
 * thread that lists the files. */
#ifndef RUNTIME_SETTINGS_SOURCE_FILES_H
#define RUNTIME_SETTINGS_SOURCE_FILES_H

#include "io/pairing.h"
#include "runtime/settings/config.h"

/* How the source's files are to be read. The result shares the texts of `source`. */
read_options source_read_options(const source_settings *source);

/* Adds the files that each file name, folder or glob of `path` stands for. */
riffle_status source_list_paths(const path_setting *path, listing *files, riffle_error *err);

/* Finds the companions of the listed files, or takes those that the settings name. */
riffle_status source_pair_files(const source_settings *source, const read_options *options,
                                listing *files, folder_cache *folders, riffle_error *err);

#endif
