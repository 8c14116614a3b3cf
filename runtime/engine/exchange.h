/* The second phase of collective reading: each member sends what it read to the members that want
 * it. Every member routes the same wants in the same order, so no sizes need to be sent. */
#ifndef RUNTIME_ENGINE_EXCHANGE_H
#define RUNTIME_ENGINE_EXCHANGE_H

#include "runtime/engine/domains.h"

typedef struct exchange exchange;

/* `planes` is the most that a row is read in. */
riffle_status exchange_create(const replica_group *group, const round_shape *shape, uint32_t planes,
                              exchange **out, riffle_error *err);
void exchange_destroy(exchange *self);

/* How many rounds' worth of tokens its buffers hold. */
uint64_t exchange_rounds(uint64_t members);

void exchange_reset(exchange *self);

/* Notes that `member` wants these tokens; if that is this rank, at wanted.compact. */
riffle_status exchange_route(exchange *self, read_request request, uint32_t member,
                             riffle_error *err);

/* After all are routed: what this rank must read, each with its place set. */
const read_request *exchange_owned_reads(exchange *self, size_t *count);

/* Collective, once the duties are read. `group` is NULL for a rank alone. */
riffle_status exchange_deliver(exchange *self, communicator *group, riffle_error *err);

#endif
