/* Containers that Riffle does not read. Taken for bare tokens or for text, their headers would be
 * trained on without a word. Errors name the format and how to convert it, and leave out the path.
 */
#ifndef IO_FORMATS_FOREIGN_H
#define IO_FORMATS_FOREIGN_H

#include "io/format.h"

riffle_status foreign_refuse(const probed_file *file, riffle_error *err);

#endif
