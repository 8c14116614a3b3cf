/* Which member of a group reads which tokens. Each source is cut into stripes, each a whole number
 * of samples long, and the members own them in turn. */
#ifndef RUNTIME_ENGINE_DOMAINS_H
#define RUNTIME_ENGINE_DOMAINS_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/plan.h"

typedef struct domain domain;

typedef struct domains {
    const catalog *catalog;
    uint32_t members;
    /* The most tokens in a stripe that is to be read whole; 0 if none is. */
    uint64_t whole_stripe_tokens;
    uint64_t window_stripes; /* how many of those all sources' windows span */
    domain *by_source;
} domains;

/* Tokens that one member reads for one row. */
typedef struct read_request {
    uint32_t source, owner;
    token_plane plane;
    bool with_group; /* see gather_add */
    span tokens;
    span stripe;     /* around them, if it is to be read whole; else empty */
    uint64_t window; /* see order_pick */
    char *compact;   /* where they go */
} read_request;

/* `with_group` says, by source, whether it is read through MPI-IO. */
riffle_status domains_init(domains *self, const catalog *catalog, const replica_group *group,
                           const round_shape *shape, const bool *with_group, riffle_error *err);
void domains_clear(domains *self);

/* The part of `whole` that lies in the stripe of its token number `from`, with its owner. */
read_request domains_part(const domains *self, const read_request *whole, uint64_t from);

#endif
