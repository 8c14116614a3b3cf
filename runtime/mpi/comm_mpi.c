/* MPI's table of collective functions, and the calls that need MPI. Blocking MPI calls spin and
 * cannot time out, so these are nonblocking ones, polled between sleeps. */
#include "runtime/mpi/comm.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

/* Open MPI advances a collective call by one step for each MPI_Test, so each wake-up makes
 * several. */
enum { TESTS_PER_WAKE = 8, FAULT_TAG = 1, HEARTBEAT_TAG, QUESTION_TAG, ANSWER_TAG };

/* How long a roll call waits for answers, and how many of the absent ranks it names. */
#define ROLL_CALL_TIME SECOND
enum { ABSENT_NAMED = 4 };

/* Ranks time out together, and should not all ask each other. So each begins its roll call this
 * much later for each binary digit of its number, and only if no other has asked it by then. */
#define ROLL_CALL_STAGGER (50 * MILLISECOND)

static riffle_status check_mpi(communicator *self, int code, riffle_error *err) {
    if (code == MPI_SUCCESS)
        return RIFFLE_OK;
    char words[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, words, &length);
    self->broken = true;
    return FAIL(err, RIFFLE_ERR_MPI, "MPI failed (%s); another rank may have died", words);
}

/* Takes an empty message with that tag. Returns its sender, or -1 if none has come. */
static int receive_signal(communicator *self, int tag) {
    int came = 0;
    MPI_Message message;
    MPI_Status sender;
    /* Two threads may look at once, and a plain probe would show both the same message. */
    MPI_Improbe(MPI_ANY_SOURCE, tag, self->mpi, &came, &message, &sender);
    return came && MPI_Mrecv(NULL, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE) == MPI_SUCCESS
               ? sender.MPI_SOURCE
               : -1;
}

/* Does not wait. The polling that follows gets the message out. */
static void send_signal(communicator *self, int rank, int tag) {
    MPI_Request request;
    if (MPI_Isend(NULL, 0, MPI_BYTE, rank, tag, self->mpi, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

static void answer_roll_calls(communicator *self) {
    for (int asker; self->members && (asker = receive_signal(self, QUESTION_TAG)) >= 0;) {
        self->asked_at = clock_now();
        send_signal(self, asker, ANSWER_TAG);
    }
}

static riffle_status check_timeout(communicator *self, uint64_t waited, uint64_t *allowed,
                                   riffle_error *err) {
    TRY(comm_check_usable(self, err));
    if (waited > 10 * MILLISECOND)
        answer_roll_calls(self);
    if (self->timeout == COMM_NO_TIMEOUT)
        return RIFFLE_OK; /* the read-ahead thread's, which the trainer's thread watches */
    TRY(comm_check_fault(self, err));
    const uint64_t until_next = comm_receive_heartbeats(self);
    if (until_next > 0)
        *allowed = waited + until_next + self->timeout;
    if (waited < *allowed)
        return RIFFLE_OK;
    const riffle_status status = comm_name_absent(self, clock_seconds(self->timeout), err);
    if (self->members)
        comm_send_fault(self, err);
    self->broken = true;
    return status;
}

static riffle_status poll_request(communicator *self, MPI_Request *request, riffle_error *err) {
    uint64_t allowed = self->timeout;
    for (const uint64_t start = clock_now();;) {
        for (int i = 0; i < TESTS_PER_WAKE; i++) {
            int done = 0;
            TRY(check_mpi(self, MPI_Test(request, &done, MPI_STATUS_IGNORE), err));
            if (done)
                return RIFFLE_OK;
        }
        TRY(check_timeout(self, clock_back_off(start), &allowed, err));
    }
}

/* `code` is that of the call that began `request`. */
static riffle_status await_request(communicator *self, int code, MPI_Request *request,
                                   riffle_error *err) {
    TRY(check_mpi(self, code, err));
    self->is_waiting = true;
    const uint64_t start = clock_now();
    const riffle_status status = poll_request(self, request, err);
    self->waited += clock_now() - start;
    self->calls_finished++;
    self->is_waiting = false;
    return status;
}

static void broadcast(void *context, void *bytes, size_t count, int32_t root, double timeout,
                      riffle_error *outcome) {
    (void)timeout; /* `await_request` knows it */
    communicator *self = context;
    MPI_Request request;
    const int code = MPI_Ibcast(bytes, (int)count, MPI_BYTE, root, self->mpi, &request);
    outcome->status = await_request(self, code, &request, outcome);
}

static void all_gather(void *context, void *all, size_t count, double timeout,
                       riffle_error *outcome) {
    (void)timeout;
    communicator *self = context;
    MPI_Request request;
    const int code =
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)count, MPI_BYTE, self->mpi, &request);
    outcome->status = await_request(self, code, &request, outcome);
}

/* Local. `part` has been split from `whole`, which knows its members. */
static void inherit_members(communicator *part, const communicator *whole) {
    MPI_Group of_part, of_whole;
    MPI_Comm_group(part->mpi, &of_part);
    MPI_Comm_group(whole->mpi, &of_whole);
    part->members = (comm_member *)((char *)part->scratch + part->scratch_bytes);
    for (int rank = 0, in_whole = 0; rank < part->size; rank++) {
        MPI_Group_translate_ranks(of_part, 1, &rank, of_whole, &in_whole);
        part->members[rank] = whole->members[in_whole];
    }
    MPI_Group_free(&of_part);
    MPI_Group_free(&of_whole);
}

/* `code` is that of the call that made self->mpi. */
static riffle_status init_from_mpi(communicator *self, const communicator *parent, int code,
                                   uint64_t timeout, communicator **out, riffle_error *err) {
    if (check_mpi(self, code, err) != RIFFLE_OK) {
        free(self);
        return RIFFLE_ERR_MPI;
    }
    if (self->mpi == MPI_COMM_NULL) {
        free(self);
        *out = NULL;
        return RIFFLE_OK;
    }
    MPI_Comm_set_errhandler(self->mpi, MPI_ERRORS_RETURN);
    MPI_Comm_rank(self->mpi, &self->rank);
    MPI_Comm_size(self->mpi, &self->size);
    self->table =
        (riffle_collectives){.context = self, .broadcast = broadcast, .all_gather = all_gather};
    self->timeout = timeout;
    self->root = parent ? parent->root : self;
    if (parent && parent->members)
        inherit_members(self, parent);
    *out = self;
    return RIFFLE_OK;
}

riffle_status comm_of_mpi(MPI_Comm mpi, uint64_t timeout, communicator **out, riffle_error *err) {
    int rank, size;
    MPI_Comm_rank(mpi, &rank);
    MPI_Comm_size(mpi, &size);
    /* Copying a communicator blocks, so first see that everyone has come, and has the memory. The
     * buffer is static, since MPI may write to it after a timeout. */
    static _Thread_local int rank_without_memory;
    communicator *self = NULL;
    rank_without_memory = comm_create(rank, size, size, &self, err) == RIFFLE_OK ? -1 : rank;
    communicator waiting = {.mpi = MPI_COMM_NULL, .size = 1, .timeout = timeout};
    MPI_Request request;
    const int code =
        MPI_Iallreduce(MPI_IN_PLACE, &rank_without_memory, 1, MPI_INT, MPI_MAX, mpi, &request);
    const riffle_status status = await_request(&waiting, code, &request, err);
    if (status == RIFFLE_OK && self && rank_without_memory < 0)
        return init_from_mpi(self, NULL, MPI_Comm_dup(mpi, &self->mpi), timeout, out, err);
    free(self);
    TRY(status);
    (void)FAIL_MEMORY(err);
    error_blame(err, rank_without_memory, size);
    return RIFFLE_ERR_MEMORY;
}

riffle_status comm_learn_members(communicator *self, riffle_error *err) {
    if (!comm_has_mpi(self) || self->size == 1)
        return RIFFLE_OK;
    const comm_member own = {.job_rank = self->job_rank, .host = process_host()};
    void *all;
    TRY(comm_gather_items(self, &own, sizeof own, &all, err));
    /* It has its room behind the buffer, so that no rank can fail here alone. */
    self->members =
        memcpy((char *)self->scratch + self->scratch_bytes, all, (size_t)self->size * sizeof own);
    return RIFFLE_OK;
}

riffle_status comm_split(communicator *self, int colour, int key, communicator **out,
                         riffle_error *err) {
    communicator *part = NULL;
    const riffle_status status =
        comm_agree(self, comm_create(self->job_rank, self->job_size, self->size, &part, err), err);
    if (status == RIFFLE_OK && part)
        return init_from_mpi(part, self, MPI_Comm_split(self->mpi, colour, key, &part->mpi),
                             self->timeout, out, err);
    free(part);
    return status;
}

void comm_mpi_destroy(communicator *self) {
    if (self->broken)
        return;
    int finalized;
    MPI_Finalized(&finalized);
    /* A heartbeat may still be on its way. If MPI reused the communicator's id, it would arrive on
     * the new one. */
    if (!finalized && !self->has_had_heartbeats)
        MPI_Comm_free(&self->mpi);
    free(self);
}

/* Data passes through the communicator's own buffer, so that a call that never ends holds none of
 * the caller's memory. */
riffle_status comm_reduce(communicator *self, void *values, size_t count, MPI_Op operation,
                          riffle_error *err) {
    TRY(comm_check_usable(self, err));
    const size_t most = self->scratch_bytes / sizeof(uint64_t);
    for (size_t done = 0; done < count && self->size > 1; done += most) {
        const size_t part = min_u64(count - done, most);
        memcpy(self->scratch, (uint64_t *)values + done, part * sizeof(uint64_t));
        MPI_Request request;
        const int code = MPI_Iallreduce(MPI_IN_PLACE, self->scratch, (int)part, MPI_UINT64_T,
                                        operation, self->mpi, &request);
        TRY(await_request(self, code, &request, err));
        memcpy((uint64_t *)values + done, self->scratch, part * sizeof(uint64_t));
    }
    return RIFFLE_OK;
}

riffle_status comm_broadcast_in_place(communicator *self, void *data, size_t bytes,
                                      riffle_error *err) {
    TRY(comm_check_usable(self, err));
    assert(bytes <= INT32_MAX);
    MPI_Request request;
    return await_request(self, MPI_Ibcast(data, (int)bytes, MPI_BYTE, 0, self->mpi, &request),
                         &request, err);
}

riffle_status comm_exchange(communicator *self, const exchange_side *out, const exchange_side *in,
                            MPI_Datatype element, riffle_error *err) {
    TRY(comm_check_usable(self, err));
    if (self->size == 1)
        return RIFFLE_OK;
    MPI_Request request;
    const int code = MPI_Ialltoallv(out->buffer, out->counts, out->starts, element, in->buffer,
                                    in->counts, in->starts, element, self->mpi, &request);
    return await_request(self, code, &request, err);
}

/* To every other rank, for at most a second. `data` must stay valid, in case a send takes longer.
 */
static void send_to_all(communicator *self, int tag, const void *data, int bytes) {
    const uint64_t deadline = clock_now() + SECOND;
    for (int rank = 0; rank < self->size; rank++) {
        MPI_Request request;
        if (rank == self->rank ||
            MPI_Isend(data, bytes, MPI_BYTE, rank, tag, self->mpi, &request) != MPI_SUCCESS)
            continue;
        /* MPI has no thread of its own to get the message out. */
        int sent = 0;
        while (MPI_Test(&request, &sent, MPI_STATUS_IGNORE) == MPI_SUCCESS && !sent &&
               clock_now() < deadline)
            clock_sleep(100 * MICROSECOND);
        if (!sent)
            MPI_Request_free(&request);
    }
}

void comm_send_fault(communicator *self, const riffle_error *fault) {
    if (self->size == 1 || self->broken || atomic_flag_test_and_set(&self->has_sent_fault))
        return;
    self->sent_fault = *fault;
    error_blame(&self->sent_fault, self->job_rank, self->job_size);
    send_to_all(self, FAULT_TAG, &self->sent_fault, sizeof self->sent_fault);
    self->broken = true;
}

riffle_status comm_check_fault(communicator *self, riffle_error *err) {
    if (self->size == 1)
        return RIFFLE_OK;
    int came = 0;
    MPI_Status sender;
    MPI_Iprobe(MPI_ANY_SOURCE, FAULT_TAG, self->mpi, &came, &sender);
    if (!came)
        return RIFFLE_OK;
    self->broken = true;
    TRY(check_mpi(self,
                  MPI_Recv(err, sizeof *err, MPI_BYTE, sender.MPI_SOURCE, FAULT_TAG, self->mpi,
                           MPI_STATUS_IGNORE),
                  err));
    return err->status;
}

/* Answers others, and notes the answers that come, until `deadline`. */
static riffle_status listen_until(communicator *self, uint64_t deadline, riffle_error *err) {
    for (const uint64_t start = clock_now(); clock_now() < deadline; clock_back_off(start)) {
        TRY(comm_check_fault(self, err));
        answer_roll_calls(self);
        for (int rank; (rank = receive_signal(self, ANSWER_TAG)) >= 0;)
            self->members[rank].has_answered = true;
    }
    return RIFFLE_OK;
}

static riffle_status take_roll_call(communicator *self, riffle_error *err) {
    for (int rest = self->rank; rest > 0; rest /= 2)
        TRY(listen_until(self, clock_now() + ROLL_CALL_STAGGER, err));
    if (self->asked_at != 0)
        TRY(listen_until(self, self->asked_at + 2 * ROLL_CALL_TIME, err));
    for (int rank = 0; rank < self->size; rank++)
        if (!(self->members[rank].has_answered = rank == self->rank))
            send_signal(self, rank, QUESTION_TAG);
    return listen_until(self, clock_now() + ROLL_CALL_TIME, err);
}

riffle_status comm_name_absent(communicator *self, double seconds, riffle_error *err) {
    if (!self->members)
        return FAIL(err, RIFFLE_ERR_TIMEOUT,
                    "timeout: not all ranks came within %g s; see that each has started, and makes "
                    "this call. If one is only slow, raise `timeout`",
                    seconds);
    TRY(take_roll_call(self, err));
    error_set(err, RIFFLE_ERR_TIMEOUT, "timeout: ");
    int absent = 0;
    for (const comm_member *one = self->members; one < self->members + self->size; one++)
        if (!one->has_answered && absent++ < ABSENT_NAMED)
            error_append(err, "%srank %d on %s", absent > 1 ? ", " : "", one->job_rank,
                         one->host.text);
    if (absent > ABSENT_NAMED)
        error_append(err, " and %d more", absent - ABSENT_NAMED);
    if (absent == 0)
        error_append(err,
                     "all ranks came, but their call did not end within %g s; they make different "
                     "calls, or the network fails",
                     seconds);
    else
        error_append(err, " did not come within %g s; %s stalled or died, or %s other calls",
                     seconds, absent > 1 ? "they have" : "it has", absent > 1 ? "make" : "makes");
    error_append(err, ". If the job is only slow, raise `timeout`");
    return RIFFLE_ERR_TIMEOUT;
}

static uint64_t heartbeat_interval(const communicator *self) {
    return self->root->timeout / 4 + 1;
}

void comm_begin_work(communicator *self) {
    self->next_heartbeat = clock_now() + heartbeat_interval(self);
}

void comm_note_progress(communicator *self) {
    if (clock_now() < self->next_heartbeat || self->root->broken)
        return;
    self->root->has_had_heartbeats = true;
    send_to_all(self->root, HEARTBEAT_TAG, NULL, 0);
    comm_begin_work(self);
}

uint64_t comm_receive_heartbeats(communicator *self) {
    uint64_t until_next = 0;
    while (self->root) {
        int came = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, HEARTBEAT_TAG, self->root->mpi, &came, MPI_STATUS_IGNORE);
        if (!came || MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, HEARTBEAT_TAG, self->root->mpi,
                              MPI_STATUS_IGNORE) != MPI_SUCCESS)
            break;
        self->root->has_had_heartbeats = true;
        until_next = heartbeat_interval(self);
    }
    return until_next;
}
