/* The fixture of the tests on several ranks. Each test has an mpiexec of its own, and all its
 * ranks run the same body on their main threads. The fixture starts and ends MPI, and owns the
 * temporary folder that the ranks share. */
#ifndef TESTS_MPI_RANKS_H
#define TESTS_MPI_RANKS_H

#include "riffle_mpi.h"
#include "tests/support/checker.h"

extern int rank, size;

/* MPI_THREAD_MULTIPLE, unless TEST_THREAD_LEVEL is `single`. All ranks share one workspace. */
void ranks_start(void);
void ranks_finish(void);

/* A test on several ranks. The strings after its name say how it is run, and CMake refuses a test
 * that has none. Each has words like these, and gives a CTest entry for every combination:
 *
 *     ranks=3,4          how many ranks
 *     io=ompio,romio     Open MPI's layers for MPI-IO (default: ompio)
 *     level=single       MPI's thread levels, `single` or `multiple` (default: multiple)
 *     device=cuda        any other pair reaches the test in $TEST_SETTINGS
 *     threads            any other word is a label; see tests/register.cmake
 *
 * Only a rank that passes waits for the others. One that fails exits, and mpiexec ends the job. */
#define RANKS_TEST(suite, name, ...)                                                               \
    static void suite##_##name##_body(void);                                                       \
    Test(suite, name) {                                                                            \
        ranks_start();                                                                             \
        suite##_##name##_body();                                                                   \
        ranks_finish();                                                                            \
    }                                                                                              \
    static void suite##_##name##_body(void)

void ranks_write_sources(const reference_job *job, storage how);

/* How many bytes this process has read so far, as the kernel counts them. */
double ranks_bytes_read(void);

/* Destroys `config`. */
riffle_loader *ranks_open(riffle_config *config, MPI_Comm comm);

#endif
