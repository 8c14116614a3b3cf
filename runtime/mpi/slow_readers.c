#include "runtime/mpi/slow_readers.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <stdlib.h>

/* A round is counted when the trainer begins it, so its time may reach back before `elapsed`. */
static double share_of(uint64_t part, const reader_figures *rank) {
    return (double)part / (double)max_u64(max_u64(rank->elapsed, part), 1);
}

static int slowest_first(const void *a, const void *b) {
    const reader_figures *x = a, *y = b;
    if (x->reads != y->reads)
        return y->reads - x->reads;
    const uint128 of_x = (uint128)x->reading * y->elapsed, of_y = (uint128)y->reading * x->elapsed;
    const int by_share = (of_y > of_x) - (of_y < of_x);
    return by_share ? by_share : x->rank - y->rank;
}

slow_readers slow_readers_of(reader_figures *all, int count) {
    slow_readers self = {.ranks = count, .longest_wait = *all};
    for (reader_figures *one = all; one < all + count; one++) {
        one->elapsed = max_u64(one->elapsed, 1);
        self.readers += one->reads;
        if (share_of(one->waited, one) > share_of(self.longest_wait.waited, &self.longest_wait))
            self.longest_wait = *one;
    }
    qsort(all, (size_t)count, sizeof *all, slowest_first);
    for (int i = 0; i < SLOW_READERS_NAMED && i < self.readers; i++)
        self.slowest[i] = all[i];
    self.median = all[self.readers / 2];
    return self;
}

riffle_status slow_readers_gather(communicator *ranks, const reader_figures *own, slow_readers *out,
                                  riffle_error *err) {
    void *all;
    TRY(comm_gather_items(ranks, own, sizeof *own, &all, err));
    *out = slow_readers_of(all, ranks->size);
    return RIFFLE_OK;
}

static json_t *list_slowest(const slow_readers *self, json_t *(*of_rank)(const reader_figures *)) {
    json_t *all = json_array();
    for (int i = 0; i < SLOW_READERS_NAMED && i < self->readers; i++)
        json_array_append_new(all, of_rank(&self->slowest[i]));
    return all;
}

static json_t *as_json(const slow_readers *self, json_t *(*of_rank)(const reader_figures *)) {
    return json_pack("{si si so so so}", "ranks_compared", self->ranks, "count", self->readers,
                     "slowest", list_slowest(self, of_rank), "median", of_rank(&self->median),
                     "longest_wait", of_rank(&self->longest_wait));
}

json_t *slow_readers_encode(const slow_readers *self) {
    return as_json(self, reader_figures_encode);
}

slow_readers slow_readers_decode(json_t *stored) {
    slow_readers self = {
        .ranks = (int)json_integer_value(json_object_get(stored, "ranks_compared")),
        .readers = (int)json_integer_value(json_object_get(stored, "count")),
        .median = reader_figures_decode(json_object_get(stored, "median")),
        .longest_wait = reader_figures_decode(json_object_get(stored, "longest_wait"))};
    for (size_t i = 0; i < SLOW_READERS_NAMED; i++)
        self.slowest[i] =
            reader_figures_decode(json_array_get(json_object_get(stored, "slowest"), i));
    return self;
}

static json_t *describe_rank(const reader_figures *rank) {
    return json_pack("{si ss sf sf sf}", "rank", rank->rank, "host", rank->host.text, "read_share",
                     share_of(rank->reading, rank), "read_bytes_per_second",
                     (double)rank->bytes / clock_seconds(max_u64(rank->reading, 1)), "wait_share",
                     share_of(rank->waited, rank));
}

json_t *slow_readers_describe(const slow_readers *self) {
    return as_json(self, describe_rank);
}
