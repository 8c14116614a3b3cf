/* The free memory, from made-up /proc and /sys trees. */
#include "base/arithmetic.h"
#include "base/files.h"
#include "io/cache/free_memory.h"
#include "tests/support/workspace.h"

TestSuite(free_memory, .init = workspace_enter, .fini = workspace_leave);

static void put(const char *path, const char *text) {
    char folder[PATH_MAX];
    path_parent(path, folder);
    MUST(folder_make(folder, &problem));
    write_text(path, text);
}

static void put_node(void) {
    put("./proc/meminfo", "MemTotal:  9000 kB\nMemFree:  100 kB\nMemAvailable:    8000 kB\n");
}

Test(free_memory, is_what_the_node_has_available) {
    cr_assert_eq(free_memory("."), 0);
    put_node();
    cr_assert_eq(free_memory("."), 8000 * KIB);
    put("./proc/self/cgroup", "0::/job\n");
    put("./sys/fs/cgroup/job/memory.max", "max\n");
    put("./sys/fs/cgroup/job/memory.current", "5000\n");
    cr_assert_eq(free_memory("."), 8000 * KIB);
}

Test(free_memory, is_what_the_tightest_group_above_leaves) {
    put_node();
    put("./proc/self/cgroup", "0::/job/step/task\n");
    put("./sys/fs/cgroup/job/step/task/memory.max", "900000\n");
    put("./sys/fs/cgroup/job/memory.max", "1000000\n");
    put("./sys/fs/cgroup/job/memory.current", "700000\n");
    put("./sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 200000\nactive_file 50000\n");
    cr_assert_eq(free_memory("."), 550000);
    put("./sys/fs/cgroup/job/memory.high", "400000\n");
    cr_assert_eq(free_memory("."), 0);
}

/* A container sees its own group at the top of the mount, under whatever name /proc gives it. */
Test(free_memory, follows_the_first_version_of_cgroups_in_a_container) {
    put_node();
    put("./proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/pods/a\n0::/\n");
    put("./sys/fs/cgroup/memory/memory.limit_in_bytes", "3000000\n");
    put("./sys/fs/cgroup/memory/memory.usage_in_bytes", "2000000\n");
    put("./sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500000\n");
    cr_assert_eq(free_memory("."), 1500000);
}
