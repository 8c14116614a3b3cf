/* Temporary files of the command, which must not outlive it even if it is interrupted. The module
 * owns the list of their names, and the handlers of SIGINT, SIGTERM and SIGHUP. The main thread
 * calls it, but a handler may run on any thread. */
#ifndef RUNTIME_CLI_TEMP_FILES_H
#define RUNTIME_CLI_TEMP_FILES_H

#include "base/files.h"

/* Creates an empty file in `folder`, under a new name that is hidden, so that no glob or folder of
 * token files takes it in. */
riffle_status temp_file_create(const char *folder, const char *purpose, char path[PATH_MAX],
                               riffle_error *err);

/* Removes all such files that are still there. SIGINT, SIGTERM and SIGHUP do so too. */
void temp_files_remove_all(void);

#endif
