/* Copies the public structs that begin with `size` between the caller's memory and the library's.
 *
 * A program that was built on an older header has shorter structs. So a public call works on a
 * whole struct of its own, and touches the caller's only through these two functions. They keep
 * nothing, and any thread may call them. */
#ifndef RUNTIME_ABI_PUBLIC_STRUCT_H
#define RUNTIME_ABI_PUBLIC_STRUCT_H

#include "base/error.h"

typedef enum public_struct {
    STRUCT_BATCH,
    STRUCT_COLLECTIVES,
    STRUCT_COORDINATES,
    STRUCT_DECISION,
    STRUCT_DOCUMENTS,
    STRUCT_INFO,
    STRUCT_QUERY,
    STRUCT_READER,
    STRUCT_SOURCE_INFO,
    STRUCT_STATISTICS,
    STRUCT_WRITER_OPTIONS,
    STRUCT_WRITTEN
} public_struct;

/* Fills `whole` from the caller's struct, and keeps the caller's `size`. Fields that the caller's
 * lacks become zero, so zero must mean "as before this field". Refuses a size that no header had.
 */
riffle_status public_struct_read(public_struct kind, const void *given, void *whole,
                                 riffle_error *err);

/* Writes back as much as the caller's struct holds. public_struct_read must have accepted it. */
void public_struct_write(void *given, const void *whole);

#endif
