#include "runtime/engine/exchange.h"

#include <stdlib.h>
#include <string.h>

/* A member sends at most this many times what it receives, which bounds its buffer when one owner
 * has most of a round, as with a tiny source. The others then read the excess themselves. */
enum { SEND_FACTOR_MAX = 4 };

/* One request's tokens in the send or the receive buffer. `start` counts from the first token for
 * that peer. */
typedef struct transfer {
    uint32_t peer, start, count;
    size_t owned_read; /* when sending: its index in owned_reads */
    char *compact;     /* when receiving: where the tokens belong */
} transfer;

typedef struct direction {
    exchange_side data;
    ARRAY_OF(transfer) transfers;
} direction;

struct exchange {
    replica_group group;
    unsigned width;
    uint64_t send_limit; /* in tokens */
    uint64_t *loads;     /* the tokens that each member sends */
    ARRAY_OF(read_request) owned_reads;
    direction out, in;
};

static riffle_status allocate(direction *side, const exchange *self, uint64_t tokens,
                              size_t transfers, riffle_error *err) {
    side->data.buffer = malloc(max_u64(tokens * self->width, 1));
    side->data.counts = calloc(self->group.members, sizeof(int));
    side->data.starts = calloc(self->group.members, sizeof(int));
    if (!side->data.buffer || !side->data.counts || !side->data.starts)
        return FAIL_MEMORY(err);
    return ARRAY_RESERVE(&side->transfers, transfers, err);
}

uint64_t exchange_rounds(uint64_t members) {
    return min_u64(members - 1, SEND_FACTOR_MAX) + (members > 1);
}

riffle_status exchange_create(const replica_group *group, const round_shape *shape, uint32_t planes,
                              exchange **out, riffle_error *err) {
    exchange *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->group = *group;
    self->width = shape->format.width;
    const size_t rows = round_rows_max(shape);
    const uint64_t round_tokens = rows * planes * (shape->format.seq_len + 1);
    const uint64_t factor = min_u64(self->group.members - 1, SEND_FACTOR_MAX);
    self->send_limit = min_u64(factor * round_tokens, INT32_MAX);
    if (!(self->loads = calloc(self->group.members, sizeof *self->loads)))
        return FAIL_MEMORY(err);
    TRY(ARRAY_RESERVE(&self->owned_reads, (factor + 1) * rows, err));
    TRY(allocate(&self->out, self, self->send_limit, factor * rows, err));
    return allocate(&self->in, self, factor ? round_tokens : 0, factor ? rows : 0, err);
}

static void release(direction *side) {
    free(side->data.buffer);
    free(side->data.counts);
    free(side->data.starts);
    free(side->transfers.items);
}

void exchange_destroy(exchange *self) {
    if (!self)
        return;
    release(&self->out);
    release(&self->in);
    free(self->loads);
    free(self->owned_reads.items);
    free(self);
}

void exchange_reset(exchange *self) {
    const size_t members = self->group.members;
    memset(self->loads, 0, members * sizeof *self->loads);
    memset(self->out.data.counts, 0, members * sizeof(int));
    memset(self->in.data.counts, 0, members * sizeof(int));
    self->owned_reads.count = self->out.transfers.count = self->in.transfers.count = 0;
}

static riffle_status add_transfer(direction *side, transfer entry, riffle_error *err) {
    entry.start = (uint32_t)side->data.counts[entry.peer];
    side->data.counts[entry.peer] += (int)entry.count;
    return ARRAY_PUSH(&side->transfers, entry, err);
}

riffle_status exchange_route(exchange *self, read_request request, uint32_t member,
                             riffle_error *err) {
    const uint32_t me = self->group.me, count = (uint32_t)request.tokens.count;
    if (request.owner != member && self->loads[request.owner] + count > self->send_limit) {
        request.owner = member;
        request.with_group = false; /* it may overlap what the true owner reads */
        request.stripe.count = 0;
    }
    if (request.owner != member) {
        self->loads[request.owner] += count;
        const transfer entry = {.peer = member == me ? request.owner : member,
                                .count = count,
                                .owned_read = self->owned_reads.count,
                                .compact = request.compact};
        if (member == me || request.owner == me)
            TRY(add_transfer(member == me ? &self->in : &self->out, entry, err));
    }
    return request.owner == me ? ARRAY_PUSH(&self->owned_reads, request, err) : RIFFLE_OK;
}

static void lay_out(direction *side, uint32_t members) {
    for (uint32_t peer = 1; peer < members; peer++)
        side->data.starts[peer] = side->data.starts[peer - 1] + side->data.counts[peer - 1];
}

static char *address_of(const exchange *self, const direction *side, const transfer *entry) {
    return (char *)side->data.buffer +
           ((size_t)side->data.starts[entry->peer] + entry->start) * self->width;
}

const read_request *exchange_owned_reads(exchange *self, size_t *count) {
    lay_out(&self->out, self->group.members);
    lay_out(&self->in, self->group.members);
    for (size_t i = 0; i < self->out.transfers.count; i++) {
        const transfer *entry = &self->out.transfers.items[i];
        self->owned_reads.items[entry->owned_read].compact = address_of(self, &self->out, entry);
    }
    *count = self->owned_reads.count;
    return self->owned_reads.items;
}

riffle_status exchange_deliver(exchange *self, communicator *group, riffle_error *err) {
    if (group)
        TRY(comm_exchange(group, &self->out.data, &self->in.data,
                          self->width == 2 ? MPI_UINT16_T : MPI_UINT32_T, err));
    for (size_t i = 0; i < self->in.transfers.count; i++) {
        const transfer *entry = &self->in.transfers.items[i];
        memcpy(entry->compact, address_of(self, &self->in, entry),
               (size_t)entry->count * self->width);
    }
    return RIFFLE_OK;
}
