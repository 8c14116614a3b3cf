/* Recognises containers that Riffle does not read, such as Parquet or zip. If one were taken for
 * headerless tokens or for text, its headers would be trained on without any error.
 *
 * It runs on the thread that probes the file, and keeps nothing. Its errors name the format and how
 * to convert it, and leave out the path. */
#ifndef IO_FORMATS_FOREIGN_H
#define IO_FORMATS_FOREIGN_H

#include "io/format.h"

riffle_status foreign_refuse(const probed_file *file, riffle_error *err);

#endif
