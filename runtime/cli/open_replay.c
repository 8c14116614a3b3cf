#include "runtime/cli/open_replay.h"

#include "base/files.h"

#include <sys/stat.h>

riffle_status open_replay_set_journal(riffle_config *config, const char *path, riffle_error *err) {
    char absolute[PATH_MAX], file[PATH_MAX];
    struct stat info;
    TRY(path_absolute(path, absolute, err));
    const bool is_folder = stat(absolute, &info) == 0 && S_ISDIR(info.st_mode);
    TRY(path_format(file, err, "%s%s", absolute, is_folder ? "/" RIFFLE_JOURNAL_FILE : ""));
    TRY(riffle_config_set(config, "journal", file, err));
    return riffle_config_set(config, "replay", "true", err);
}

static riffle_status choose_journal(riffle_config *config, const arguments *given,
                                    riffle_error *err) {
    if (given->journal)
        return open_replay_set_journal(config, given->journal, err);
    /* A run with the `journal` setting keeps none in its checkpoint folder. */
    char named[PATH_MAX];
    struct stat info;
    TRY(riffle_config_get(config, "journal", named, sizeof named, err));
    if (*named && (given->ckpt || stat(named, &info) == 0 || errno != ENOENT))
        return riffle_config_set(config, "replay", "true", err);
    return given->ckpt ? open_replay_set_journal(config, given->ckpt, err) : RIFFLE_OK;
}

/* One rank on the CPU is enough to look at a stream. */
static riffle_status load_settings(const arguments *given, riffle_config **config,
                                   riffle_error *err) {
    TRY(arguments_load_config(given, config, err));
    TRY(riffle_config_set(*config, "layout", "{}", err));
    TRY(riffle_config_set(*config, "device", "cpu", err));
    TRY(riffle_config_set(*config, "fanout", "host", err));
    return choose_journal(*config, given, err);
}

riffle_status open_replay(const arguments *given, riffle_loader **loader, riffle_error *err) {
    riffle_config *config;
    riffle_status status = load_settings(given, &config, err);
    if (status == RIFFLE_OK)
        status = riffle_open(config, 0, 1, loader, err);
    riffle_config_destroy(config);
    return status;
}
