#include "io/read/gather.h"

#include "base/arithmetic.h"
#include "base/sort.h"
#include "io/cache/cache.h"
#include "io/hdf5/mpi_io.h"
#include "io/read/decode.h"

#include <stdlib.h>
#include <string.h>

#define STAGING_BYTES (8 * MIB)

/* The more ranges an HDF5 selection has, the more each costs. But each collective call makes the
 * group wait for its slowest rank, so there should not be many calls either. */
enum { RANGES_PER_CALL = 256 };

/* A range of values in one file, and where its compact form goes. Extents with the same `file_key`
 * are of one file and one use, and are read together. The keys of MPI-IO files are their numbers,
 * so they sort first. */
typedef struct extent {
    uint64_t file_key, first;
    void *compact;
    uint32_t file;
    uint32_t count : 28, use : 4; /* a value_use */
} extent;

/* Consecutive extents of one key, merged into disjoint ranges that lie end to end in the staging
 * buffer. */
typedef struct merged_read {
    const extent *extents;
    size_t extent_count, range_count;
    uint64_t tokens;
    uint64_t largest; /* see range_request */
    token_range *ranges;
    size_t *range_ends; /* for each range, the first extent that is not in it */
} merged_read;

/* Where the unused part of `ranges` begins and ends, and where that of the staging buffer
 * begins. */
typedef struct free_space {
    size_t range, range_end;
    uint64_t byte;
} free_space;

#define SPACE_OF_A_CALL ((free_space){.range_end = RANGES_PER_CALL})

struct gather {
    const corpus *corpus;
    corpus_reader *reader;
    ARRAY_OF(extent) extents, spare;
    ARRAY_OF(kept_bytes) copies; /* from a cache in memory; these need no sorting or decoding */
    unsigned char *staging;
    read_totals before; /* the reader's, at the last reset */

    /* The reads that go into one call of read_ranges. */
    merged_read batch[REQUEST_RANGES_MAX];
    range_request requests[REQUEST_RANGES_MAX];
    token_range ranges[REQUEST_RANGES_MAX];
    size_t range_ends[REQUEST_RANGES_MAX];
};

static riffle_status reserve(gather *self, size_t extents, riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->extents, extents, err));
    TRY(ARRAY_RESERVE(&self->copies, extents, err));
    return ARRAY_RESERVE(&self->spare, extents, err);
}

riffle_status gather_create(const corpus *corpus, bool scattered, size_t extents, gather **out,
                            riffle_error *err) {
    gather *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    self->staging = malloc(STAGING_BYTES);
    riffle_status status = self->staging ? reserve(self, extents, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        status = corpus_reader_create(corpus, scattered, &self->reader, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        gather_destroy(self);
    return status;
}

void gather_destroy(gather *self) {
    if (!self)
        return;
    corpus_reader_destroy(self->reader);
    free(self->extents.items);
    free(self->spare.items);
    free(self->copies.items);
    free(self->staging);
    free(self);
}

corpus_reader *gather_reader(const gather *self) {
    return self->reader;
}

void gather_reset(gather *self) {
    self->extents.count = self->copies.count = 0;
    self->before = corpus_reader_totals(self->reader);
}

read_totals gather_round_totals(const gather *self) {
    const read_totals now = corpus_reader_totals(self->reader);
    return (read_totals){now.bytes - self->before.bytes, now.ranges - self->before.ranges,
                         now.retries - self->before.retries};
}

/* `first` is a token's number in the file. A range that would overflow the staging buffer is
 * split. */
static riffle_status add_extents(gather *self, size_t file, value_use use, uint64_t first,
                                 uint64_t count, char *compact, int shared_number,
                                 riffle_error *err) {
    const uint64_t file_key =
        shared_number >= 0 ? (uint64_t)shared_number : MPI_IO_FILES_MAX + USE_COUNT * file + use;
    const uint64_t most = STAGING_BYTES / decode_width(&self->corpus->files.items[file], use);
    for (uint64_t done = 0; done < count; done += most) {
        TRY(reserve(self, self->extents.count + 1, err));
        self->extents.items[self->extents.count++] =
            (extent){.file_key = file_key,
                     .first = first + done,
                     .compact = compact + done * self->corpus->width,
                     .file = (uint32_t)file,
                     .count = min_u64(most, count - done) & 0xfffffff,
                     .use = use & 0xf};
    }
    return RIFFLE_OK;
}

static const cache_store *store_of(const gather *self) {
    return cache_store_of(corpus_reader_cache(self->reader));
}

/* `tokens` counts from the start of the file's source. */
static bool find_kept(const gather *self, size_t number, span tokens, uint64_t *address) {
    const cache *cache = corpus_reader_cache(self->reader);
    const token_file *file = &self->corpus->files.items[number];
    return cache &&
           cache_find_tokens(cache, number, (span){tokens.first - file->first, tokens.count},
                             decode_id_limit(self->corpus, file), address);
}

riffle_status gather_add(gather *self, uint32_t source, token_plane plane, uint64_t first,
                         uint64_t count, void *compact, bool with_group, riffle_error *err) {
    with_group &= plane == PLANE_TOKENS;
    for (const uint64_t end = first + count; first < end;) {
        const size_t index = corpus_file_at(self->corpus, source, first);
        const token_file *file = &self->corpus->files.items[index];
        const int number = with_group ? corpus_reader_mpi_io_number(self->reader, index) : -1;
        const uint64_t taken = min_u64(end, file->first + file->tokens) - first;
        value_use uses[PLANE_USES_MAX];
        kept_bytes kept = {.bytes = taken * self->corpus->width, .into = compact};
        const bool is_kept =
            plane == PLANE_TOKENS && find_kept(self, index, (span){first, taken}, &kept.address);
        if (is_kept)
            TRY(ARRAY_PUSH(&self->copies, kept, err));
        const int use_count = is_kept ? 0 : decode_uses(file->kind, plane, uses);
        for (int i = 0; i < use_count; i++)
            TRY(add_extents(self, index, uses[i], first - file->first, taken, compact, number,
                            err));
        first += taken;
        compact = (char *)compact + taken * self->corpus->width;
    }
    return RIFFLE_OK;
}

const char *gather_find_kept(const gather *self, uint32_t source, span tokens) {
    const size_t number = corpus_file_at(self->corpus, source, tokens.first);
    uint64_t address;
    return find_kept(self, number, tokens, &address) ? cache_store_memory(store_of(self), address)
                                                     : NULL;
}

static bool comes_before(const extent *a, const extent *b) {
    return ((uint128)a->file_key << 64 | a->first) < ((uint128)b->file_key << 64 | b->first);
}

DEFINE_SORT(merge_sort, extent, comes_before)

static const token_file *file_of(const gather *self, const merged_read *read) {
    return &self->corpus->files.items[read->extents->file];
}

static bool has_key_at(const gather *self, size_t at, uint64_t file_key) {
    return at < self->extents.count && self->extents.items[at].file_key == file_key;
}

/* Merges as many extents from number `at` as fit. If all the space is free, that is at least
 * one. */
static void merge_extents(gather *self, size_t at, free_space left, merged_read *read) {
    *read = (merged_read){.extents = &self->extents.items[at],
                          .largest = UINT64_MAX,
                          .ranges = self->ranges + left.range,
                          .range_ends = self->range_ends + left.range};
    const unsigned width = decode_width(file_of(self, read), read->extents->use);
    uint64_t range_end = 0;
    for (; has_key_at(self, at, read->extents->file_key); at++) {
        const extent *next = &self->extents.items[at];
        const bool touches = read->range_count > 0 && next->first <= range_end;
        const uint64_t from = touches ? range_end : next->first;
        const uint64_t to = max_u64(from, next->first + next->count);
        if (left.byte + (read->tokens + to - from) * width > STAGING_BYTES ||
            (!touches && left.range + read->range_count == left.range_end))
            return;
        if (!touches)
            read->ranges[read->range_count++] = (token_range){
                .first = from, .stored = self->staging + left.byte + read->tokens * width};
        read->ranges[read->range_count - 1].count += to - from;
        read->range_ends[read->range_count - 1] = ++read->extent_count;
        read->tokens += to - from;
        range_end = to;
    }
}

static riffle_status decode(gather *self, const merged_read *read, riffle_error *err) {
    const token_file *file = file_of(self, read);
    const value_use use = read->extents->use;
    const unsigned width = decode_width(file, use);
    const bool is_checked =
        read->largest != UINT64_MAX && read->largest < decode_id_limit(self->corpus, file);
    for (size_t i = 0, r = 0; i < read->extent_count; i++) {
        r += i == read->range_ends[r];
        const extent *each = &read->extents[i];
        const token_range values = {each->first, each->count,
                                    (char *)read->ranges[r].stored +
                                        (each->first - read->ranges[r].first) * width};
        if (is_checked && values.stored != each->compact)
            memcpy(each->compact, values.stored, values.count * width);
        if (!is_checked)
            TRY(decode_values(self->corpus, self->reader, file, use, &values, each->compact, err));
    }
    return RIFFLE_OK;
}

static bool reads_compact_tokens(const gather *self, const merged_read *read) {
    return read->extents->use == USE_TOKENS &&
           encoding_is_compact(file_of(self, read)->kind->encoding, self->corpus->width);
}

/* Whether the tokens need no conversion, but could be past the vocabulary. Their largest id then
 * decides that without another pass over them. */
static bool wants_largest(const gather *self, const merged_read *read) {
    return reads_compact_tokens(self, read) && decode_id_limit(self->corpus, file_of(self, read)) <
                                                   UINT64_C(1) << 8 * self->corpus->width;
}

/* A range that is a single extent, and needs no conversion, is read straight to its destination. */
static void bypass_staging(const gather *self, merged_read *read) {
    if (!reads_compact_tokens(self, read))
        return;
    for (size_t r = 0, start = 0; r < read->range_count; start = read->range_ends[r++])
        if (read->range_ends[r] == start + 1)
            read->ranges[r].stored = read->extents[start].compact;
}

/* Reads as many extents as one call takes, and moves *at past them. */
static riffle_status read_batch(gather *self, size_t *at, riffle_error *err) {
    free_space left = {.range_end = REQUEST_RANGES_MAX};
    size_t count = 0, requested = 0;
    while (*at < self->extents.count && left.range < left.range_end) {
        merged_read *read = &self->batch[count];
        merge_extents(self, *at, left, read);
        if (read->extent_count == 0)
            break;
        const value_use use = read->extents->use;
        bypass_staging(self, read);
        if (use != USE_ONES)
            self->requests[requested++] =
                (range_request){.file = read->extents->file,
                                .part = decode_part(use),
                                .ranges = read->ranges,
                                .count = read->range_count,
                                .checks_zeros = true,
                                .largest = wants_largest(self, read) ? &read->largest : NULL};
        left.range += read->range_count;
        left.byte += ceil_div(read->tokens * decode_width(file_of(self, read), use), 8) * 8;
        *at += read->extent_count;
        count++;
    }
    TRY(read_ranges(self->reader, self->requests, requested, err));
    /* The reads have pushed these out of the CPU's cache. */
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(
            &corpus_options(self->corpus, file_of(self, &self->batch[i]))->vocab_size);
    for (size_t i = 0; i < count; i++)
        TRY(decode(self, &self->batch[i], err));
    return RIFFLE_OK;
}

riffle_status gather_read_independent(gather *self, riffle_error *err) {
    if (self->copies.count > 0)
        cache_store_copy(store_of(self), self->copies.items, self->copies.count);
    merge_sort(self->extents.items, self->spare.items, self->extents.count);
    size_t at = 0;
    while (at < self->extents.count && self->extents.items[at].file_key < MPI_IO_FILES_MAX)
        at++;
    while (at < self->extents.count)
        TRY(read_batch(self, &at, err));
    return RIFFLE_OK;
}

riffle_status gather_read_one(gather *self, uint32_t source, token_plane plane, uint64_t first,
                              uint64_t count, void *compact, riffle_error *err) {
    gather_reset(self);
    TRY(gather_add(self, source, plane, first, count, compact, false, err));
    return gather_read_independent(self, err);
}

void gather_count_calls(gather *self, uint64_t *calls) {
    merged_read read;
    size_t at = 0;
    for (size_t number = 0; number < MPI_IO_FILES_MAX; number++)
        for (calls[number] = 0; has_key_at(self, at, number); calls[number]++) {
            merge_extents(self, at, SPACE_OF_A_CALL, &read);
            at += read.extent_count;
        }
}

riffle_status gather_read_collective(gather *self, const mpi_io_files *shared,
                                     const uint64_t *calls, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    size_t at = 0;
    for (size_t number = 0; number < mpi_io_count(shared); number++)
        for (uint64_t call = 0; call < calls[number]; call++) {
            merged_read read = {0};
            if (status == RIFFLE_OK && has_key_at(self, at, number))
                merge_extents(self, at, SPACE_OF_A_CALL, &read);
            at += read.extent_count;
            const range_request request = {.file = mpi_io_file(shared, number),
                                           .ranges = read.ranges,
                                           .count = read.range_count,
                                           .is_collective = true,
                                           .checks_zeros = true};
            const riffle_status outcome = read_ranges(self->reader, &request, 1, err);
            if (mpi_io_has_failed(shared))
                return outcome;
            if (read.extent_count > 0)
                status = outcome == RIFFLE_OK ? decode(self, &read, err) : outcome;
        }
    return status;
}
