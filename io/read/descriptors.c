#include "io/read/descriptors.h"

#include "base/arithmetic.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

enum { DESCRIPTORS_MIN = 4 };

uint64_t descriptors_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

uint64_t descriptors_budget(uint64_t limit) {
    return clamp_u64(limit / DESCRIPTOR_LIMIT_PER_FILE, DESCRIPTORS_MIN, DESCRIPTORS_MAX);
}

void descriptors_raise_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const uint64_t wanted =
        min_u64(limit.rlim_max, (uint64_t)DESCRIPTOR_LIMIT_PER_FILE * DESCRIPTORS_MAX);
    if (wanted > limit.rlim_cur)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, limit.rlim_max});
}

int descriptors_move_up(int fd, uint64_t limit) {
    if (fd < FD_SETSIZE / 2 || fd >= FD_SETSIZE || limit < (uint64_t)4 * FD_SETSIZE)
        return fd;
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}
