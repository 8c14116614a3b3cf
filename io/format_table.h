/* The table of file formats, and how a file's format is recognised by its content.
 *
 * Any thread may call these. The table is the only state, and only its first entry can change. */
#ifndef IO_FORMAT_TABLE_H
#define IO_FORMAT_TABLE_H

#include "io/format.h"

extern const file_format hdf5_format, numpy_format, llmc_format, megatron_format, datatrove_format,
    headerless_format;

/* hdf5_format recognises a signature only among the stamp's blocks. This looks wherever one may be,
 * with a read for each power of two up to the file's size. */
bool hdf5_has_large_user_block(const probed_file *file);

#define READER_NOT_REGISTERED                                                                      \
    "the reader for this file is not registered on this rank; call riffle_register_reader on all"

/* Sets the format that stands for all readers that the program has registered. It is asked
 * first. */
void format_set_registered(const file_format *format);

const file_format *format_of(const file_kind *kind);

/* Recognises the format by the file's content, and fills in `layout` and `details`. It retries
 * transient faults. */
riffle_status format_probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err);

/* The same, but it leaves the file open. Close `file` even after a failure. */
riffle_status format_probe_open(const char *path, const read_options *options, probed_file *file,
                                file_layout *layout, file_details *details, riffle_error *err);

/* How many files this process has probed. */
uint64_t format_probe_count(void);

/* Whether the file begins like text and is in no format that Riffle knows. */
bool format_sees_text(const char *path);

/* Fails only if the file is a container that Riffle knows and does not read. */
riffle_status format_refuse_foreign(const char *path, riffle_error *err);

#endif
