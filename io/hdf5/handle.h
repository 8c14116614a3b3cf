/* Reads an open file through the HDF5 library, for the storage that Riffle cannot read by itself.
 *
 * The thread that owns the open file calls these, and each takes the HDF5 lock. The first call
 * makes the handle, which owns the library's datasets until the file is closed. */
#ifndef IO_HDF5_HANDLE_H
#define IO_HDF5_HANDLE_H

#include "io/hdf5/btree.h"
#include "io/hdf5/dataset.h"
#include "io/read/chunk_cache.h"

riffle_status hdf5_handle_storage(open_file *file, file_part part, hdf5_storage *out,
                                  riffle_error *err);

/* Reads values of one plane, or for rows of variable length, their descriptors. */
riffle_status hdf5_handle_read(open_file *file, file_part part, const token_range *range,
                               riffle_error *err);

/* See hdf5_dataset_read_rows. */
riffle_status hdf5_handle_read_rows(open_file *file, file_part part, uint64_t first, uint64_t count,
                                    hvl_t *rows, riffle_error *err);

/* Reads a chunk as it is stored, and sets all of `location` but the offset. If `into` is NULL, it
 * only finds the size. */
riffle_status hdf5_handle_read_chunk(open_file *file, file_part part, const uint64_t *corner,
                                     byte_buffer *into, chunk_location *location,
                                     riffle_error *err);

void hdf5_handle_close(open_file *file);

/* About how many bytes a handle may keep; 0 if the file is read without one. */
uint64_t hdf5_handle_memory(const file_layout *layout);

#endif
