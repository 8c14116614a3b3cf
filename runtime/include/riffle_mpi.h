/* Opening a loader on an MPI communicator. */
#ifndef RIFFLE_MPI_H
#define RIFFLE_MPI_H

#include "riffle.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `comm`, whose ranks the `layout` places. With riffle_config_set_coordinates, it
 * need hold only the pipeline stages that load. If it fails on one rank, it fails on all; a rank
 * that could not load its settings passes a NULL `config` to say so. The loader works on a copy of
 * `comm`, and must be closed before MPI_Finalize.
 *
 * The collective engine reads ahead only under MPI_THREAD_MULTIPLE. At a lower level it reads
 * inside riffle_next. */
RIFFLE_API riffle_status riffle_open_mpi(const riffle_config *config, MPI_Comm comm,
                                         riffle_loader **loader, riffle_error *err);

#ifdef __cplusplus
}
#endif

#endif
