/* The calls on token files that a parallel file system sends to its metadata server, and a count of
 * them for `riffle bench`. That server is shared by a whole site, so Riffle rations these calls.
 *
 * Any thread may call these. The only state is the process's counts. */
#ifndef IO_METADATA_H
#define IO_METADATA_H

#include <stdint.h>
#include <sys/stat.h>

typedef struct metadata_counts {
    uint64_t calls; /* opens, stats of any kind, and reads of a folder */
    uint64_t opens; /* of files */
} metadata_counts;

metadata_counts metadata_so_far(void);

/* For calls that a library makes on Riffle's behalf. */
void metadata_note(uint64_t calls, uint64_t opens);

/* Opens for reading, with O_NONBLOCK, without which opening a pipe would wait for a writer. */
int metadata_open(const char *path);

int metadata_stat(const char *path, struct stat *out);
int metadata_lstat(const char *path, struct stat *out);
int metadata_fstat(int fd, struct stat *out);

/* For a folder of so many entries that was listed. The C library hides its calls, so this
 * estimates them. */
void metadata_note_listing(uint64_t entries);

#endif
