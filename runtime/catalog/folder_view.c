#include "runtime/catalog/folder_view.h"

#include "base/files.h"
#include "base/watchdog.h"
#include "io/metadata.h"

#include <xxhash.h>

/* So many are chosen whatever their file system. */
enum { FIRST_FOLDERS = VIEWED_FOLDERS_MAX / 2 };

/* `path` is absolute, and its first `literal_length` bytes are no glob. */
typedef void (*path_visitor)(void *context, char path[PATH_MAX], size_t literal_length);

static void visit_setting(const path_setting *setting, path_visitor visit, void *context) {
    for (size_t i = 0; i < setting->patterns.count; i++) {
        char path[PATH_MAX];
        const char *pattern = setting->patterns.items[i];
        if (listing_resolve(setting->base, &pattern, path, &(riffle_error){0}) == RIFFLE_OK)
            visit(context, path, strlen(path) - strlen(pattern));
    }
}

static void visit_paths(const catalog *catalog, path_visitor visit, void *context) {
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        const source_settings *source = &catalog->sources[s].settings;
        visit_setting(&source->path, visit, context);
        for (file_part part = PART_MASK; part < PART_INDEX; part++)
            if (!path_setting_is_none(&source->parts[part].path))
                visit_setting(&source->parts[part].path, visit, context);
    }
}

static bool look_at_folder(const char *path, struct stat *info) {
    watchdog_note(path);
    return metadata_stat(path, info) == 0 && S_ISDIR(info->st_mode);
}

typedef struct choice {
    viewed_folders *out;
    struct stat chosen[VIEWED_FOLDERS_MAX];
    char last_parent[PATH_MAX]; /* a long list of files is mostly of one folder */
} choice;

static bool is_wanted(const choice *self, const struct stat *folder) {
    for (const struct stat *each = self->chosen; each < self->chosen + self->out->count; each++)
        if (each->st_dev == folder->st_dev &&
            (each->st_ino == folder->st_ino || self->out->count >= FIRST_FOLDERS))
            return false;
    return true;
}

/* A path begins at the folder that it names, or else at that of its file or its first wildcard. */
static void consider(void *context, char path[PATH_MAX], size_t literal_length) {
    choice *self = context;
    struct stat info;
    if (self->out->count == VIEWED_FOLDERS_MAX)
        return;
    if (!look_at_folder(path, &info)) {
        path[literal_length + strcspn(path + literal_length, "*?[{")] = '\0';
        char *slash = strrchr(path, '/');
        if (!slash)
            return;
        slash[1] = '\0';
        if (strcmp(path, self->last_parent) == 0)
            return;
        memcpy(self->last_parent, path, strlen(path) + 1);
        if (!look_at_folder(path, &info))
            return;
    }
    if (!is_wanted(self, &info))
        return;
    self->chosen[self->out->count] = info;
    memcpy(self->out->paths[self->out->count++], path, strlen(path) + 1);
}

void folder_view_choose(const catalog *catalog, viewed_folders *out) {
    memset(out, 0, sizeof *out);
    visit_paths(catalog, consider, &(choice){.out = out});
}

static void hash_path(void *context, char path[PATH_MAX], size_t literal_length) {
    (void)literal_length;
    uint64_t *hash = context;
    *hash = XXH3_64bits_withSeed(path, strlen(path), *hash);
}

uint64_t folder_view_take(const catalog *catalog, const viewed_folders *folders) {
    uint64_t hash = 0;
    visit_paths(catalog, hash_path, &hash);
    for (size_t i = 0; i < folders->count; i++) {
        struct stat info;
        if (!look_at_folder(folders->paths[i], &info))
            info = (struct stat){0};
        const uint64_t facts[] = {info.st_ino, (uint64_t)info.st_ctim.tv_sec,
                                  (uint64_t)info.st_ctim.tv_nsec};
        hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
    }
    return hash;
}
