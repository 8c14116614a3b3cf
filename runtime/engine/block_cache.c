#include "runtime/engine/block_cache.h"

#include "shuffle/keys.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS_MAX = 1 << 16 };

typedef struct slot {
    struct slot *next; /* in its bucket, or in the free list */
    uint32_t source, part;
    bool in_use;
    span stripe;
    uint64_t window;
    char *tokens;
} slot;

typedef struct waiting_request {
    const read_request *request;
    const slot *slot; /* once one is chosen */
} waiting_request;

/* The windows that a source's latest requests were in. */
typedef struct open_windows {
    uint64_t epoch_id;
    ARRAY_OF(block_window) by_part;
} open_windows;

struct block_cache {
    uint32_t source_count;
    unsigned width;
    size_t slot_bytes;
    /* The first slots are enough for ordinary epochs, and share `memory`. Each of the others gets
     * its own when it is first needed. */
    size_t slot_count, first_slots, slots_max;
    slot *slots, **buckets;
    slot *free_slots; /* last freed first, so that memory is touched only as far as needed */
    char *memory;
    open_windows *windows; /* by source */
    ARRAY_OF(waiting_request) waiting;
};

static void free_slot(block_cache *self, slot *unused) {
    *unused = (slot){.next = self->free_slots, .tokens = unused->tokens};
    self->free_slots = unused;
}

static riffle_status refuse_size(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `block_cache`");
}

riffle_status block_cache_create(const domains *domains, size_t requests, block_cache **out,
                                 riffle_error *err) {
    const catalog *catalog = domains->catalog;
    block_cache *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    TRY(ARRAY_RESERVE(&self->waiting, requests, err));
    self->source_count = catalog->spec.source_count;
    self->width = catalog->corpus.width;
    const uint64_t bytes = self->slot_bytes = domains->whole_stripe_tokens * self->width;
    self->slots_max = min_u64(bytes ? catalog->job.block_cache / bytes : 0, SLOTS_MAX);
    self->slot_count = self->first_slots = min_u64(self->slots_max, domains->window_stripes);
    if (self->slot_count == 0)
        return RIFFLE_OK;
    self->slots = calloc(self->slots_max, sizeof(slot));
    self->buckets = calloc(self->slots_max, sizeof(slot *));
    self->windows = calloc(catalog->spec.source_count, sizeof *self->windows);
    self->memory = malloc(self->slot_count * bytes);
    if (!self->slots || !self->buckets || !self->windows || !self->memory)
        return refuse_size(err);
    for (uint32_t s = 0; s < catalog->spec.source_count; s++)
        TRY(ARRAY_RESERVE(&self->windows[s].by_part, 1, err));
    for (size_t i = self->slot_count; i-- > 0;) {
        self->slots[i].tokens = self->memory + i * bytes;
        free_slot(self, &self->slots[i]);
    }
    return RIFFLE_OK;
}

void block_cache_destroy(block_cache *self) {
    if (!self)
        return;
    for (size_t i = self->first_slots; i < self->slot_count; i++)
        free(self->slots[i].tokens);
    for (uint32_t s = 0; self->windows && s < self->source_count; s++)
        free(self->windows[s].by_part.items);
    free(self->slots);
    free(self->buckets);
    free(self->windows);
    free(self->memory);
    free(self->waiting.items);
    free(self);
}

/* The link that points, or would point, to that stripe's slot. */
static slot **link_to(const block_cache *self, uint32_t source, span stripe) {
    slot **link = &self->buckets[key_derive(source, stripe.first) % self->slots_max];
    while (*link && ((*link)->source != source || (*link)->stripe.first != stripe.first ||
                     (*link)->stripe.count != stripe.count))
        link = &(*link)->next;
    return link;
}

static void copy_out(const block_cache *self, const slot *from, const read_request *to) {
    memcpy(to->compact, from->tokens + (to->tokens.first - from->stripe.first) * self->width,
           to->tokens.count * self->width);
}

/* Sets *has_passed if that may have closed a window. */
static riffle_status open_window(block_cache *self, const read_request *request, bool *has_passed,
                                 riffle_error *err) {
    open_windows *own = &self->windows[request->source];
    const block_window *window = &request->window;
    if (own->epoch_id != request->epoch_id) {
        own->epoch_id = request->epoch_id;
        own->by_part.count = 0;
        *has_passed = true;
    }
    while (own->by_part.count <= window->part)
        TRY(ARRAY_PUSH(&own->by_part, ((block_window){.oldest = UINT64_MAX}), err));
    *has_passed |= own->by_part.items[window->part].oldest != window->oldest;
    own->by_part.items[window->part] = *window;
    return RIFFLE_OK;
}

static bool is_open(const block_cache *self, uint32_t source, uint32_t part, uint64_t window) {
    const open_windows *own = &self->windows[source];
    return part < own->by_part.count && own->by_part.items[part].oldest <= window &&
           window <= own->by_part.items[part].newest;
}

static void drop_passed_windows(block_cache *self) {
    for (size_t i = 0; i < self->slot_count; i++) {
        slot *old = &self->slots[i];
        if (!old->in_use || is_open(self, old->source, old->part, old->window))
            continue;
        *link_to(self, old->source, old->stripe) = old->next;
        free_slot(self, old);
    }
}

static riffle_status read_directly(const read_request *request, gather *reads, riffle_error *err) {
    return gather_add(reads, request->source, request->plane, request->tokens.first,
                      request->tokens.count, request->compact, request->with_group, err);
}

/* After a change, a source may have more windows or longer blocks than its settings say. */
static riffle_status add_slot(block_cache *self, const read_request *request, riffle_error *err) {
    if (self->free_slots || self->slot_count == self->slots_max || !request->is_changed)
        return RIFFLE_OK;
    slot *added = &self->slots[self->slot_count];
    if (!(added->tokens = malloc(self->slot_bytes)))
        return refuse_size(err);
    self->slot_count++;
    free_slot(self, added);
    return RIFFLE_OK;
}

/* A window that ends within this round is not worth a slot. */
static riffle_status request_missing(block_cache *self, waiting_request *entry, gather *reads,
                                     riffle_error *err) {
    const read_request *request = entry->request;
    const block_window *window = &request->window;
    slot **link = link_to(self, request->source, request->stripe);
    entry->slot = *link;
    if (entry->slot)
        return RIFFLE_OK;
    if (!is_open(self, request->source, window->part, window->own))
        return read_directly(request, reads, err);
    TRY(add_slot(self, request, err));
    slot *fresh = self->free_slots;
    if (!fresh)
        return read_directly(request, reads, err);
    self->free_slots = fresh->next;
    *fresh = (slot){NULL,        request->source, window->part, true, request->stripe,
                    window->own, fresh->tokens};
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
        TRY(open_window(self, request, &window_passed, err));
        slot *hit = *link_to(self, request->source, request->stripe);
        if (hit) {
            hit->part = request->window.part;
            hit->window = request->window.own;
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
