/* The HDF5 files that an exchange group opens together, and reads with collective calls through
 * MPI-IO.
 *
 * A rank's read-ahead thread makes the reads, and opening runs under a watchdog. An mpi_io_files
 * owns the open datasets, and its calls take the HDF5 lock. */
#ifndef IO_HDF5_MPI_IO_H
#define IO_HDF5_MPI_IO_H

#include "io/corpus.h"

#include <mpi.h>

/* Every rank makes every call on every shared file, so they must be few. */
enum { MPI_IO_FILES_PER_SOURCE = 8, MPI_IO_FILES_MAX = 32 };

typedef struct mpi_io_files mpi_io_files;

typedef struct mpi_io_options {
    bool aggregate;           /* let MPI-IO move the reads between ranks */
    const string_list *hints; /* names and values, in turn */
} mpi_io_options;

/* Only one loader in a process may make collective HDF5 calls. Two could take the HDF5 lock in
 * different orders on different ranks, and deadlock. Claim that right before opening, and release
 * it after closing. */
bool mpi_io_claim(void);
void mpi_io_release(void);

/* Chooses the sources that consist of a few contiguous HDF5 files. It is local, and gives the same
 * result on every rank. */
riffle_status mpi_io_choose(const corpus *corpus, mpi_io_files **out, riffle_error *err);

/* Collective. Tries every file, so that ranks stay in step after an error. */
riffle_status mpi_io_open(mpi_io_files *self, MPI_Comm comm, const mpi_io_options *options,
                          riffle_error *err);

/* Collective once files are open. Accepts NULL. */
void mpi_io_close(mpi_io_files *self);

/* The chosen files are numbered from 0. A NULL `self` has none. */
size_t mpi_io_count(const mpi_io_files *self);
size_t mpi_io_file(const mpi_io_files *self, size_t number);
int mpi_io_number(const mpi_io_files *self, size_t file); /* -1 if it is not shared */

/* Collective: one H5Dread of sorted, disjoint ranges whose buffers lie end to end, or of none. When
 * aggregating, ranges must not overlap another rank's either, or Open MPI 4.1 returns wrong data.
 * A short read is no failure, and leaves zeros at the end of the buffers. */
riffle_status mpi_io_read(mpi_io_files *self, size_t file, const token_range *ranges, size_t count,
                          riffle_error *err);

/* Whether a read has failed on this rank. The other ranks may then be stuck in theirs. */
bool mpi_io_has_failed(const mpi_io_files *self);

#endif
