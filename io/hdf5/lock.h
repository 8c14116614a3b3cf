/* Parallel HDF5 is not thread-safe, so every call into it stands between these two. */
#ifndef IO_HDF5_LOCK_H
#define IO_HDF5_LOCK_H

#include "base/error.h"

#include <stdbool.h>

/* While the lock is held, HDF5 prints no error stacks. The trainer's choice comes back after. */
void hdf5_lock(void);
void hdf5_unlock(void);

/* Words the failure of the HDF5 call just made: "<action>: <HDF5's deepest reason>". */
void hdf5_set_error(riffle_error *err, riffle_status status, const char *action);
#define FAIL_HDF5(err, status, action) (hdf5_set_error(err, status, action), (status))

/* Whether the HDF5 call just made failed at a structure whose version this library cannot load. */
bool hdf5_met_unknown_version(void);

/* Fails if the system refused HDF5 a read since the lock was taken. A question that HDF5 could not
 * answer, such as whether there is a mask, must not pass for a no. */
riffle_status hdf5_check_reads(riffle_error *err);

#endif
