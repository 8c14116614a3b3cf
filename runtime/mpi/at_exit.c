#include "runtime/mpi/at_exit.h"

#include "base/clock.h"
#include "base/worker.h"
#include "io/hdf5/lock.h"
#include "runtime/mpi/library.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_WAIT (3 * SECOND)

static pid_t owner;

static void await_threads(void) {
    if (getpid() != owner)
        return; /* a forked child has none of them */
    for (const uint64_t start = clock_now();
         !workers_are_idle() && clock_back_off(start) < EXIT_WAIT;)
        continue;
}

/* It may be registered twice, and a stuck thread should hold up the exit only once. */
static void before_exit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, await_threads);
}

/* Exit handlers and MPI's run in the reverse order of their registration. Taking HDF5's lock starts
 * HDF5, so that its handlers are registered first, and run after the ones here. */
static void watch_exit(void) {
    hdf5_lock();
    hdf5_unlock();
    owner = getpid();
    atexit(before_exit);
}

static void watch_exit_again(void) {
    atexit(before_exit);
}

static void watch_finalizing(void) {
    mpi_library_before_finalizing(await_threads);
}

void at_exit_let_threads_finish(bool uses_mpi) {
    static pthread_once_t exit_once = PTHREAD_ONCE_INIT, mpi_once = PTHREAD_ONCE_INIT;
    pthread_once(&exit_once, watch_exit);
    if (uses_mpi)
        pthread_once(&mpi_once, watch_finalizing);
}

void at_exit_precede_cuda(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit_again);
}
