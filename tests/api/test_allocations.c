/* Counts every allocation of the process, on any thread. Not for builds with a sanitizer. */
#include "tests/support/workspace.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_ulong allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

#pragma GCC visibility push(default)
void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}
#pragma GCC visibility pop

Test(allocations, there_are_none_while_streaming, .init = workspace_enter,
     .fini = workspace_leave) {
    static const char *const shuffles[] = {"global", "blocks", "none"};
    const reference_job job = {
        .seq_len = 32, .sources = {{"code", 9000, .epochs = 3}, {"web", 50000, .has_eos = true}}};
    write_sources(&job, (storage){.files = 3});
    for (int mode = 0; mode < 3; mode++) {
        const unsigned long before_opening = allocations;
        /* On a busy machine reads seem slow, and starting a thread for them allocates. */
        riffle_loader *loader = open_replica(
            settings_for(&job, "batch=4 read_threads=1 shuffle=%s", shuffles[mode]), 0, 2);
        int64_t ids[3][4 * 32];
        int32_t bounds[4 * 32 + 1];
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = ids[0], batch.labels = ids[1], batch.position_ids = ids[2],
        batch.cu_seqlens = bounds;
        /* The first call makes the journal's first line. */
        riffle_status status = riffle_next(loader, &batch, &problem);
        const unsigned long before = allocations;
        for (int i = 0; i < 20000 && status == RIFFLE_OK; i++)
            status = riffle_next(loader, &batch, &problem);
        const unsigned long made = allocations - before;
        MUST(status);
        cr_assert_gt(before, before_opening, "the counter does not count");
        cr_assert_eq(made, 0, "%lu under %s", made, shuffles[mode]);
        MUST(riffle_close(loader));
    }
}
