#include "runtime/mpi/share_exclusions.h"

riffle_status share_exclusions(exclusions *list, int reader, communicator *comm,
                               riffle_error *err) {
    size_t count = list->ranges.count;
    TRY(comm_broadcast(comm, &count, sizeof count, reader, err));
    TRY(comm_agree(comm, exclusions_reserve(list, count, err), err));
    TRY(comm_broadcast(comm, list->ranges.items, count * sizeof(span), reader, err));
    list->ranges.count = count;
    return comm_agree(comm, exclusions_index(list, err), err);
}
