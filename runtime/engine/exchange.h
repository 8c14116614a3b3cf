/* The second phase of collective reading: each member of an exchange group sends the tokens that it
 * has read to the members whose rows they are. Every member routes the same requests in the same
 * order, so each knows all the sizes without being told.
 *
 * It runs on the read-ahead thread, and owns the send and receive buffers. */
#ifndef RUNTIME_ENGINE_EXCHANGE_H
#define RUNTIME_ENGINE_EXCHANGE_H

#include "runtime/engine/domains.h"

typedef struct exchange exchange;

/* `planes` is the most token_planes (tokens, mask, labels) that any source has. Destroy *out even
 * after a failure. */
riffle_status exchange_create(const replica_group *group, const round_shape *shape, uint32_t planes,
                              exchange **out, riffle_error *err);
void exchange_destroy(exchange *self);

/* How many rounds' worth of tokens its buffers hold. */
uint64_t exchange_rounds(uint64_t members);

void exchange_reset(exchange *self);

/* Notes that `member` needs these tokens. If that is this rank, they will end up at
 * request.compact. */
riffle_status exchange_route(exchange *self, read_request request, uint32_t member,
                             riffle_error *err);

/* After all are routed: what this rank must read. Each `compact` points into its own row or into
 * the send buffer. */
const read_request *exchange_owned_reads(exchange *self, size_t *count);

/* Collective, once those reads are done. `group` is NULL for a rank alone. */
riffle_status exchange_deliver(exchange *self, communicator *group, riffle_error *err);

#endif
