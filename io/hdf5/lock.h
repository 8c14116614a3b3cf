/* The process's one lock for the HDF5 library, whose parallel build is not thread-safe. Every call
 * into it, from any thread, stands between hdf5_lock and hdf5_unlock.
 *
 * This also turns HDF5's error stack into an error and an errno. It tells the kind of failure by
 * the stack's codes, and never by its text. */
#ifndef IO_HDF5_LOCK_H
#define IO_HDF5_LOCK_H

#include "base/error.h"

#include <stdbool.h>

/* While the lock is held, HDF5 prints no error stacks. Unlocking restores the trainer's own
 * handler. */
void hdf5_lock(void);
void hdf5_unlock(void);

/* Sets the error for the HDF5 call that has just failed: "<action>: <HDF5's deepest reason>". */
void hdf5_set_error(riffle_error *err, riffle_status status, const char *action);
#define FAIL_HDF5(err, status, action) (hdf5_set_error(err, status, action), (status))

/* Whether the HDF5 call just made failed at a structure whose version this library cannot load.
 * Some damage looks the same. */
bool hdf5_met_unknown_version(void);

/* Fails if any of HDF5's reads has failed since the lock was taken. Otherwise a question that HDF5
 * could not answer, such as whether there is a mask, would be taken for a no. */
riffle_status hdf5_check_reads(riffle_error *err);

#endif
