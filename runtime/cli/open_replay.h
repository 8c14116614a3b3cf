/* Opens a loader that follows a run's journal, so that `show`, `locate` and `run --replay` see the
 * stream that the run saw. It runs on the main thread, and the caller owns the loader. */
#ifndef RUNTIME_CLI_OPEN_REPLAY_H
#define RUNTIME_CLI_OPEN_REPLAY_H

#include "runtime/cli/arguments.h"

/* Makes `config` a replay of `path`: a journal, or a checkpoint folder that holds one. */
riffle_status open_replay_set_journal(riffle_config *config, const char *path, riffle_error *err);

/* Opens CONFIG as one rank on the CPU, following --journal, --ckpt or the `journal` setting. */
riffle_status open_replay(const arguments *given, riffle_loader **loader, riffle_error *err);

#endif
