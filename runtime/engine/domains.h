/* Decides which member of an exchange group reads which tokens, like the file domains of two-phase
 * I/O. Each source is cut into stripes of whole samples, and the members own the stripes in turn.
 * So each byte has one reader, and the nodes' page caches add up. The stripes follow from today's
 * settings alone, also where a change has left a source's blocks elsewhere. Where caches hold the
 * tokens, the members own their blocks instead.
 *
 * It runs on the read-ahead thread, and owns one small table by source. */
#ifndef RUNTIME_ENGINE_DOMAINS_H
#define RUNTIME_ENGINE_DOMAINS_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/plan.h"
#include "shuffle/sampler.h"

/* Under `shuffle: blocks`, each exchange group reads every block for itself. With more groups than
 * this, that would cost more than reading single samples. */
enum { WHOLE_BLOCK_GROUPS_MAX = 8 };

typedef struct domain domain;

typedef struct domains {
    const catalog *catalog;
    uint32_t members;
    bool follows_cache;
    /* The most tokens in a stripe that is to be read whole; 0 if none is. */
    uint64_t whole_stripe_tokens;
    uint64_t window_stripes; /* how many of those all sources' windows span */
    domain *by_source;
} domains;

/* Tokens that one member reads for one row. */
typedef struct read_request {
    uint32_t source, owner;
    token_plane plane;
    bool with_group; /* whether they may be read through MPI-IO */
    bool is_changed; /* this, `epoch_id` and `window` are as in sample_ranges */
    span tokens;
    span stripe; /* around them, if it is to be read whole; else empty */
    uint64_t epoch_id;
    block_window window;
    char *compact; /* where they go */
} read_request;

/* `with_group` says, by source, whether it is read through MPI-IO. */
riffle_status domains_init(domains *self, const catalog *catalog, const replica_group *group,
                           const round_shape *shape, const bool *with_group, bool follows_cache,
                           riffle_error *err);
void domains_clear(domains *self);

/* The part of `whole` that begins at token `from` and stays within one stripe and one block, with
 * its owner set. */
read_request domains_part(const domains *self, const read_request *whole, const block_grid *grid,
                          uint64_t from);

#endif
