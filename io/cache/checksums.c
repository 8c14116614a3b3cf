#include "io/cache/checksums.h"

#include "base/files.h"
#include "io/cache/blocks.h"

#include <stdlib.h>

enum { PAGE_CHECKSUMS = 1024 };

void checksums_clear(checksums *self) {
    free(self->pages.entries);
    free(self->values.items);
}

static riffle_status load_page(checksums *self, const token_file *file, block_name page,
                               riffle_error *err) {
    const block_entry *known = block_table_find(&self->pages, page);
    if (known)
        return known->address == BLOCK_NOT_KEPT ? RIFFLE_END : RIFFLE_OK;
    const uint64_t length = token_file_length(file, page.part);
    const uint64_t first = page.number * PAGE_CHECKSUMS, at = self->values.count;
    const uint64_t count = min_u64(PAGE_CHECKSUMS, native_block_count(length) - first);
    TRY(ARRAY_RESERVE(&self->values, at + count, err));
    const riffle_status status = native_read_checksums(
        file->path, page.part, length, &(token_range){first, count, self->values.items + at}, err);
    if (status > RIFFLE_END)
        return status;
    self->values.count += status == RIFFLE_OK ? count : 0;
    TRY(block_table_add(&self->pages, page, status == RIFFLE_OK ? at : BLOCK_NOT_KEPT, err));
    return status;
}

/* The checksums that cover a block. */
static span checksums_of(const token_file *file, block_name block) {
    const span values = cache_block_span(file, block.part, block.number);
    return (span){values.first / NATIVE_BLOCK_TOKENS, native_block_count(values.count)};
}

riffle_status checksums_load(checksums *self, const corpus *corpus, block_name block,
                             riffle_error *err) {
    const token_file *file = &corpus->files.items[block.file];
    if (!kind_has_checksums(file->kind, block.part))
        return RIFFLE_END;
    const span sums = checksums_of(file, block);
    for (uint64_t sum = sums.first; sum < span_end(sums); sum++)
        TRY(load_page(self, file, (block_name){block.file, block.part, sum / PAGE_CHECKSUMS}, err));
    return RIFFLE_OK;
}

riffle_status checksums_check(const checksums *self, const corpus *corpus, block_name block,
                              void *values, riffle_error *err) {
    const token_file *file = &corpus->files.items[block.file];
    const span sums = checksums_of(file, block);
    const unsigned width = file->kind->arrays[block.part].encoding.width;
    for (uint64_t sum = sums.first; sum < span_end(sums); sum++) {
        const block_entry *page = block_table_find(
            &self->pages, (block_name){block.file, block.part, sum / PAGE_CHECKSUMS});
        const token_range covered = {sum * NATIVE_BLOCK_TOKENS,
                                     native_block_length(token_file_length(file, block.part), sum),
                                     (char *)values +
                                         (sum - sums.first) * NATIVE_BLOCK_TOKENS * width};
        TRY(native_check_block(file->path, block.part, &covered, width,
                               self->values.items[page->address + sum % PAGE_CHECKSUMS], err));
    }
    return RIFFLE_OK;
}
