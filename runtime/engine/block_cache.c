#include "runtime/engine/block_cache.h"

#include "shuffle/keys.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS_MAX = 1 << 16 };

typedef struct slot {
    struct slot *next; /* in its bucket, or in the free list */
    uint32_t source;
    bool in_use;
    uint64_t first, window;
    char *tokens;
} slot;

typedef struct waiting_request {
    const read_request *request;
    const slot *slot; /* once one is chosen */
} waiting_request;

struct block_cache {
    unsigned width;
    size_t slot_count;
    slot *slots, **buckets;
    slot *free_slots; /* last freed first, so that memory is touched only as far as needed */
    char *memory;
    uint64_t *windows; /* the current one, by source */
    ARRAY_OF(waiting_request) waiting;
};

riffle_status block_cache_create(const domains *domains, size_t requests, block_cache **out,
                                 riffle_error *err) {
    const catalog *catalog = domains->catalog;
    block_cache *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    TRY(ARRAY_RESERVE(&self->waiting, requests, err));
    self->width = catalog->corpus.width;
    const uint64_t bytes = domains->whole_stripe_tokens * self->width;
    const uint64_t fitting = bytes ? catalog->job.block_cache / bytes : 0;
    self->slot_count = min_u64(min_u64(fitting, domains->window_stripes), SLOTS_MAX);
    if (self->slot_count == 0)
        return RIFFLE_OK;
    self->slots = calloc(self->slot_count, sizeof(slot));
    self->buckets = calloc(self->slot_count, sizeof(slot *));
    self->windows = calloc(catalog->spec.source_count, sizeof(uint64_t));
    self->memory = malloc(self->slot_count * bytes);
    if (!self->slots || !self->buckets || !self->windows || !self->memory)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `block_cache`");
    for (size_t i = self->slot_count; i-- > 0;) {
        self->slots[i] = (slot){.next = self->free_slots, .tokens = self->memory + i * bytes};
        self->free_slots = &self->slots[i];
    }
    return RIFFLE_OK;
}

void block_cache_destroy(block_cache *self) {
    if (!self)
        return;
    free(self->slots);
    free(self->buckets);
    free(self->windows);
    free(self->memory);
    free(self->waiting.items);
    free(self);
}

/* The link that points, or would point, to that stripe's slot. */
static slot **link_to(const block_cache *self, uint32_t source, uint64_t first) {
    slot **link = &self->buckets[key_derive(source, first) % self->slot_count];
    while (*link && ((*link)->source != source || (*link)->first != first))
        link = &(*link)->next;
    return link;
}

static void copy_out(const block_cache *self, const slot *from, const read_request *to) {
    memcpy(to->compact, from->tokens + (to->tokens.first - from->first) * self->width,
           to->tokens.count * self->width);
}

static void drop_passed_windows(block_cache *self) {
    for (size_t i = 0; i < self->slot_count; i++) {
        slot *old = &self->slots[i];
        if (!old->in_use || old->window == self->windows[old->source])
            continue;
        *link_to(self, old->source, old->first) = old->next;
        old->in_use = false;
        old->next = self->free_slots;
        self->free_slots = old;
    }
}

static riffle_status read_directly(const read_request *request, gather *reads, riffle_error *err) {
    return gather_add(reads, request->source, request->plane, request->tokens.first,
                      request->tokens.count, request->compact, request->with_group, err);
}

/* A window that ends within this round is not worth a slot. */
static riffle_status request_missing(block_cache *self, waiting_request *entry, gather *reads,
                                     riffle_error *err) {
    const read_request *request = entry->request;
    slot **link = link_to(self, request->source, request->stripe.first), *fresh = self->free_slots;
    entry->slot = *link;
    if (entry->slot)
        return RIFFLE_OK;
    if (!fresh || request->window != self->windows[request->source])
        return read_directly(request, reads, err);
    self->free_slots = fresh->next;
    *fresh =
        (slot){NULL, request->source, true, request->stripe.first, request->window, fresh->tokens};
    entry->slot = *link = fresh;
    return gather_add(reads, request->source, PLANE_TOKENS, request->stripe.first,
                      request->stripe.count, fresh->tokens, request->with_group, err);
}

riffle_status block_cache_request(block_cache *self, const read_request *requests, size_t count,
                                  gather *reads, riffle_error *err) {
    self->waiting.count = 0;
    bool window_passed = false;
    /* Hits first, so that the old window's slots are free for the new one's. */
    for (const read_request *request = requests; request < requests + count; request++) {
        if (request->stripe.count == 0 || self->slot_count == 0) {
            TRY(read_directly(request, reads, err));
            continue;
        }
        window_passed |= self->windows[request->source] != request->window;
        self->windows[request->source] = request->window;
        slot *hit = *link_to(self, request->source, request->stripe.first);
        if (hit) {
            hit->window = request->window;
            copy_out(self, hit, request);
        } else {
            TRY(ARRAY_PUSH(&self->waiting, (waiting_request){.request = request}, err));
        }
    }
    if (window_passed)
        drop_passed_windows(self);
    for (size_t i = 0; i < self->waiting.count; i++)
        TRY(request_missing(self, &self->waiting.items[i], reads, err));
    return RIFFLE_OK;
}

void block_cache_deliver(block_cache *self) {
    for (size_t i = 0; i < self->waiting.count; i++)
        if (self->waiting.items[i].slot)
            copy_out(self, self->waiting.items[i].slot, self->waiting.items[i].request);
}
