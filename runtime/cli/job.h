/* The processes that run one command. It starts MPI, and ends the job with one error message and
 * one exit status, whichever ranks have failed. The main thread calls it first and last. It owns
 * two communicators over all ranks. */
#ifndef RUNTIME_CLI_JOB_H
#define RUNTIME_CLI_JOB_H

#include "runtime/mpi/comm.h"

enum { EXIT_BAD_USAGE = 2, EXIT_REQUEUE = 75 /* EX_TEMPFAIL */ };

typedef struct job {
    bool has_mpi;
    int rank, size;
    communicator *comm;      /* for the command; it has no timeout unless the command sets one */
    communicator *exit_comm; /* for job_end, as a failed rank may leave `comm` in mid-call */
    bool wants_requeue;      /* it stopped on a signal, with all saved */
    bool must_abort;         /* MPI_Finalize and exit handlers could hang or crash */
} job;

/* Starts MPI, if a launcher started this process. A build without MPI refuses to be one of several
 * processes, since each would do the whole work, on the same files. */
riffle_status job_start(job *self, riffle_error *err);

/* A job of this process alone, whatever started it. */
riffle_status job_start_alone(job *self, riffle_error *err);

/* Prints the one error that says most about the job's failure, and returns the exit status. It
 * aborts the job instead if other ranks do not get here in time, or cannot end safely. */
int job_end(job *self, riffle_status status, riffle_error *err);

#endif
