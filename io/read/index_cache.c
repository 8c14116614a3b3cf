#include "io/read/index_cache.h"

#include "base/arithmetic.h"
#include "base/sort.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE_ENTRIES = 128, PAGES = 8192, PAGES_PER_READ = 256 };

/* An array is number PART_COUNT * file + part. */
typedef struct lookup {
    uint64_t array, entry;
    uint64_t *value;
} lookup;

/* A lookup whose page is cached. Its value is prefetched now and copied later, so that the waits
 * for memory overlap. */
typedef struct hit {
    const uint64_t *cached;
    uint64_t *value;
} hit;

typedef struct page_tag {
    /* Array 0 is the first file's tokens, and never an index, so it marks an empty slot. */
    uint64_t array, page;
} page_tag;

struct index_cache {
    const corpus *corpus;
    corpus_reader *reader;

    size_t miss_count, hit_count;
    lookup misses[INDEX_LOOKUPS_MAX], spare[INDEX_LOOKUPS_MAX / 2];
    hit hits[INDEX_LOOKUPS_MAX];
    page_tag tags[PAGES];
    range_request requests[PAGES_PER_READ];
    token_range ranges[PAGES_PER_READ];
    uint64_t staging[PAGES_PER_READ * PAGE_ENTRIES];
    uint64_t pages[PAGES][PAGE_ENTRIES];
};

index_cache *index_cache_create(const corpus *corpus, corpus_reader *reader) {
    index_cache *self = malloc(sizeof *self); /* calloc might touch all its 8 MiB of pages */
    if (!self)
        return NULL;
    self->corpus = corpus;
    self->reader = reader;
    self->miss_count = self->hit_count = 0;
    memset(self->tags, 0, sizeof self->tags);
    return self;
}

/* A source's pages take consecutive slots, so that an index that fits never evicts itself. */
static size_t slot_of(const index_cache *self, uint64_t array, uint64_t page) {
    const size_t number = array / PART_COUNT;
    const token_file *file = &self->corpus->files.items[number];
    const uint64_t start = (uint64_t)file->source * 2731 + number +
                           (array % PART_COUNT == PART_SEQUENCES ? PAGES / 2 : 0);
    return (start + file->first_document / PAGE_ENTRIES + page) % PAGES;
}

void index_cache_request(index_cache *self, size_t file, file_part part, uint64_t entry,
                         uint64_t *value) {
    const uint64_t array = PART_COUNT * file + part, page = entry / PAGE_ENTRIES;
    const size_t slot = slot_of(self, array, page);
    if (self->tags[slot].array == array && self->tags[slot].page == page) {
        const uint64_t *cached = &self->pages[slot][entry % PAGE_ENTRIES];
        __builtin_prefetch(cached);
        assert(self->hit_count < INDEX_LOOKUPS_MAX);
        self->hits[self->hit_count++] = (hit){cached, value};
    } else {
        assert(self->miss_count < INDEX_LOOKUPS_MAX);
        self->misses[self->miss_count++] = (lookup){array, entry, value};
    }
}

static bool comes_before(const lookup *a, const lookup *b) {
    return a->array != b->array ? a->array < b->array : a->entry < b->entry;
}

DEFINE_SORT(merge_sort, lookup, comes_before)

/* Lists the pages of the misses from `first` on, as far as they fit the staging buffer. */
static const lookup *list_pages(index_cache *self, const lookup *first, size_t *count) {
    range_request *requests = self->requests;
    token_range *pages = self->ranges;
    size_t listed = 0;
    const lookup *miss = first;
    for (; miss < self->misses + self->miss_count; miss++) {
        const bool is_new_array = miss == first || miss->array != miss[-1].array;
        const uint64_t start = miss->entry - miss->entry % PAGE_ENTRIES;
        if (!is_new_array && pages[listed - 1].first == start)
            continue;
        if (listed == PAGES_PER_READ)
            break;
        if (is_new_array)
            requests[(*count)++] = (range_request){.file = miss->array / PART_COUNT,
                                                   .part = (file_part)(miss->array % PART_COUNT),
                                                   .ranges = pages + listed};
        range_request *request = &requests[*count - 1];
        const token_file *file = &self->corpus->files.items[request->file];
        pages[listed] = (token_range){
            start, min_u64(PAGE_ENTRIES, token_file_length(file, request->part) - start),
            self->staging + listed * PAGE_ENTRIES};
        listed++;
        request->count++;
    }
    return miss;
}

/* Makes one read for as many misses from `miss` as fit, answers them, and sets *end to the next. */
static riffle_status read_pages(index_cache *self, const lookup *miss, const lookup **end,
                                riffle_error *err) {
    const range_request *requests = self->requests;
    size_t count = 0;
    *end = list_pages(self, miss, &count);
    TRY(read_ranges(self->reader, requests, count, err));
    for (const range_request *request = requests; request < requests + count; request++) {
        const file_kind *kind = self->corpus->files.items[request->file].kind;
        for (const token_range *page = request->ranges; page < request->ranges + request->count;
             page++) {
            const page_tag tag = {miss->array, page->first / PAGE_ENTRIES};
            const size_t slot = slot_of(self, tag.array, tag.page);
            self->tags[slot] = tag;
            encoding_widen(kind->arrays[request->part].encoding, page->stored, page->count,
                           self->pages[slot]);
            for (;
                 miss < *end && miss->array == tag.array && miss->entry / PAGE_ENTRIES == tag.page;
                 miss++)
                *miss->value = self->pages[slot][miss->entry % PAGE_ENTRIES];
        }
    }
    return RIFFLE_OK;
}

riffle_status index_cache_finish(index_cache *self, riffle_error *err) {
    for (const hit *found = self->hits; found < self->hits + self->hit_count; found++)
        *found->value = *found->cached;
    self->hit_count = 0;
    merge_sort(self->misses, self->spare, self->miss_count);
    riffle_status status = RIFFLE_OK;
    for (const lookup *next = self->misses;
         next < self->misses + self->miss_count && status == RIFFLE_OK;)
        status = read_pages(self, next, &next, err);
    self->miss_count = 0;
    return status;
}
