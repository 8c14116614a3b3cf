/* Checks the set-up of ThreadSanitizer, without Riffle: a correct use of MPI must not be reported.
 */
#include "base/clock.h"
#include "tests/mpi/ranks.h"

#include <pthread.h>
#include <stdatomic.h>

enum { DATA_TAG, POSTED_TAG, SENT_TAG, WORD = 42 };
enum { STARTED, POSTED, DELIVERED };

/* Relaxed, so that ThreadSanitizer infers no order from it. */
static atomic_int stage = STARTED;

static void wait_for_stage(int wanted) {
    while (atomic_load_explicit(&stage, memory_order_relaxed) != wanted)
        clock_sleep(MILLISECOND);
}

static void *receive(void *result) {
    uint64_t word = 0;
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_UINT64_T, 1, DATA_TAG, MPI_COMM_WORLD, &request);
    atomic_store_explicit(&stage, POSTED, memory_order_relaxed);
    wait_for_stage(DELIVERED);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    *(uint64_t *)result = word;
    return NULL;
}

/* ThreadSanitizer remembers the stacks of a thread's last few million accesses at most. */
static void overflow_history(void) {
    static volatile int cells[1 << 16];
    for (int i = 0; i < 1 << 23; i++)
        cells[i & 0xffff] = cells[i & 0xffff] + 1;
}

RANKS_TEST(sanitizer, a_message_delivered_by_another_thread_is_no_race, "ranks=2 threads") {
    if (rank == 1) {
        const uint64_t word = WORD;
        MPI_Recv(NULL, 0, MPI_BYTE, 0, POSTED_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&word, 1, MPI_UINT64_T, 0, DATA_TAG, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 0, SENT_TAG, MPI_COMM_WORLD);
        return;
    }
    uint64_t received = 0;
    pthread_t receiver;
    cr_assert_eq(pthread_create(&receiver, NULL, receive, &received), 0);
    wait_for_stage(POSTED);
    MPI_Send(NULL, 0, MPI_BYTE, 1, POSTED_TAG, MPI_COMM_WORLD);
    /* Messages arrive in order, so this call also copies the word into the receiver's buffer. */
    MPI_Recv(NULL, 0, MPI_BYTE, 1, SENT_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    overflow_history();
    atomic_store_explicit(&stage, DELIVERED, memory_order_relaxed);
    pthread_join(receiver, NULL);
    cr_assert_eq(received, WORD);
}
