#include "io/metadata.h"

#include <fcntl.h>
#include <stdatomic.h>

/* About as many entries as fit the 32 KiB in which glibc reads a folder. */
enum { ENTRIES_PER_CALL = 800 };

static _Atomic uint64_t all_calls, all_opens;

metadata_counts metadata_so_far(void) {
    return (metadata_counts){all_calls, all_opens};
}

void metadata_note(uint64_t calls, uint64_t opens) {
    atomic_fetch_add_explicit(&all_calls, calls, memory_order_relaxed);
    atomic_fetch_add_explicit(&all_opens, opens, memory_order_relaxed);
}

int metadata_open(const char *path) {
    metadata_note(1, 1);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int metadata_stat(const char *path, struct stat *out) {
    metadata_note(1, 0);
    return stat(path, out);
}

int metadata_lstat(const char *path, struct stat *out) {
    metadata_note(1, 0);
    return lstat(path, out);
}

int metadata_fstat(int fd, struct stat *out) {
    metadata_note(1, 0);
    return fstat(fd, out);
}

/* The four are the open, its fstat, the first read, and the one that finds the end. */
void metadata_note_listing(uint64_t entries) {
    metadata_note(4 + entries / ENTRIES_PER_CALL, 0);
}
