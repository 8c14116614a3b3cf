#include "io/cache/free_memory.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The two versions of cgroups have the same figures under other names. */
typedef struct cgroup_names {
    const char *mount, *limits[2], *usage, *page_cache[2];
} cgroup_names;

static const cgroup_names version_1 = {"/sys/fs/cgroup/memory",
                                       {"memory.limit_in_bytes"},
                                       "memory.usage_in_bytes",
                                       {"total_active_file ", "total_inactive_file "}};
static const cgroup_names version_2 = {"/sys/fs/cgroup",
                                       {"memory.max", "memory.high"},
                                       "memory.current",
                                       {"active_file ", "inactive_file "}};

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    const riffle_status status = path_format(path, &(riffle_error){0}, "%s/%s", folder, name);
    return status == RIFFLE_OK ? fopen(path, "re") : NULL;
}

/* The number on the first line that begins with `key`. */
static uint64_t number_in(const char *folder, const char *name, const char *key,
                          uint64_t otherwise) {
    FILE *file = name ? open_in(folder, name) : NULL;
    char line[256];
    uint64_t value = otherwise;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) {
            char *end;
            const uint64_t found = strtoull(line + strlen(key), &end, 10);
            value = end == line + strlen(key) ? otherwise : found;
            break;
        }
    if (file)
        fclose(file);
    return value;
}

static uint64_t free_in_group(const char *folder, const cgroup_names *names) {
    const uint64_t limit = min_u64(number_in(folder, names->limits[0], "", UINT64_MAX),
                                   number_in(folder, names->limits[1], "", UINT64_MAX));
    if (limit >= COUNT_MAX)
        return UINT64_MAX;
    uint64_t used = number_in(folder, names->usage, "", 0);
    for (size_t i = 0; i < LENGTH_OF(names->page_cache); i++)
        used -= min_u64(used, number_in(folder, "memory.stat", names->page_cache[i], 0));
    return limit - min_u64(limit, used);
}

/* Slurm puts its limit on the job's group, some levels above the task's. */
static uint64_t free_in_groups(const char *root, const cgroup_names *names, const char *group) {
    char folder[PATH_MAX];
    if (path_format(folder, &(riffle_error){0}, "%s%s%s", root, names->mount, group) != RIFFLE_OK)
        return UINT64_MAX;
    uint64_t least = free_in_group(folder, names);
    for (char *slash; (slash = strrchr(folder + strlen(root) + strlen(names->mount), '/'));) {
        *slash = '\0';
        least = min_u64(least, free_in_group(folder, names));
    }
    return least;
}

uint64_t free_memory(const char *root) {
    uint64_t least = number_in(root, "proc/meminfo", "MemAvailable:", 0) * KIB;
    FILE *groups = open_in(root, "proc/self/cgroup");
    char line[PATH_MAX];
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *controller = strstr(line, ":memory:");
        if (controller)
            least =
                min_u64(least, free_in_groups(root, &version_1, controller + strlen(":memory:")));
        else if (strncmp(line, "0::", strlen("0::")) == 0)
            least = min_u64(least, free_in_groups(root, &version_2, line + strlen("0::")));
    }
    if (groups)
        fclose(groups);
    return least;
}
