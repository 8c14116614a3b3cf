/* The one way in which a corpus's stored values are read: read_ranges fetches them, with plain
 * reads, through their format or through MPI-IO, and then verifies them. A cache may stand in front
 * of that.
 *
 * One thread at a time uses a reader; the functions that others may call say so. A reader owns its
 * open files, its cache of chunks, and the threads that wait for slow storage. */
#ifndef IO_READ_CORPUS_READER_H
#define IO_READ_CORPUS_READER_H

#include "io/corpus.h"
#include "io/read/request.h"

typedef struct corpus_reader corpus_reader;
typedef struct mpi_io_files mpi_io_files;
typedef struct cache cache;

typedef struct read_totals {
    uint64_t bytes, ranges; /* asked of storage */
    uint64_t retries;       /* reads and opens that were tried again */
} read_totals;

/* Opens no file yet. `scattered` tells the kernel not to read ahead of what is asked for. */
riffle_status corpus_reader_create(const corpus *corpus, bool scattered, corpus_reader **out,
                                   riffle_error *err);
void corpus_reader_destroy(corpus_reader *self); /* accepts NULL */

/* The part of destroying that can stall. A later read opens its file again. */
void corpus_reader_close_files(corpus_reader *self);

/* Takes over the descriptor of a file that has just been probed, to spare opening it again. */
riffle_status corpus_reader_adopt(corpus_reader *self, size_t file, probed_file *probed,
                                  riffle_error *err);

/* From now on, a read still fails at once if it goes past the end of a file that was cut short. Any
 * other change is found later: when the file is opened or closed to make room, or by the next two
 * functions, which check the files that were read since their last check. */
void corpus_reader_defer_checks(corpus_reader *self, uint64_t samples_per_check);

/* Makes the checks that `samples` more samples allow. Half go to the files that have waited
 * longest, and half to those that were read often. */
riffle_status corpus_reader_check_some(corpus_reader *self, uint64_t samples, riffle_error *err);
riffle_status corpus_reader_check_all(corpus_reader *self, riffle_error *err);

/* Fills the requests' buffers. It retries transient faults. Unless checks are deferred, it returns
 * nothing from a file that has changed since it was probed. After a failure, error_errno has the
 * system's code, if any.
 *
 * A collective request must be the only one of its call, and may have no ranges. Any other request
 * needs at least one. */
riffle_status read_ranges(corpus_reader *self, const range_request *requests, size_t count,
                          riffle_error *err);

static inline riffle_status read_one_range(corpus_reader *self, size_t file, file_part part,
                                           token_range range, riffle_error *err) {
    return read_ranges(
        self, &(range_request){.file = file, .part = part, .ranges = &range, .count = 1}, 1, err);
}

/* Reads a block of a native file, and compares it with its checksum. Returns RIFFLE_END if the
 * file has no checksums for that part. */
riffle_status corpus_reader_check_block(corpus_reader *self, size_t file, file_part part,
                                        uint64_t block, riffle_error *err);

/* The cache must outlast the reader's reads. */
void corpus_reader_use_cache(corpus_reader *self, cache *cache);
const cache *corpus_reader_cache(const corpus_reader *self); /* or NULL */

/* Since the reader was created. */
read_totals corpus_reader_totals(const corpus_reader *self);

/* Allows collective requests for these files, and fails if this rank cannot open them all. MPI-IO
 * reads one range after another, so with `may_leave`, the reader does without it for as long as
 * storage is slow. */
riffle_status corpus_reader_use_mpi_io(corpus_reader *self, mpi_io_files *shared, bool may_leave,
                                       riffle_error *err);

/* The file's number among the MPI-IO files, or -1 if it is to be read independently this round. */
int corpus_reader_mpi_io_number(const corpus_reader *self, size_t file);

/* How many reads and opens were tried again since the reader was created. */
uint64_t corpus_reader_retries(const corpus_reader *self);

/* Any thread may call the next two. */

/* Whether slow storage keeps this rank from reading through MPI-IO at present. */
bool corpus_reader_has_left_mpi_io(const corpus_reader *self);

/* The file being read, or NULL. A timeout names it. */
const char *corpus_reader_current_path(const corpus_reader *self);

typedef enum help_result {
    HELP_GIVEN,
    HELP_LATER,     /* no reads are under way at this instant */
    HELP_NOT_WANTED /* the last reads waited for storage, which another core does not speed up */
} help_result;

/* Lets one other thread, which would otherwise idle, make a few of the reads under way. It only
 * copies from the page cache, and never waits for storage. */
help_result corpus_reader_help(corpus_reader *self);

#endif
