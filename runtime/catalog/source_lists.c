#include "runtime/catalog/source_lists.h"

#include "runtime/mpi/rank_task.h"
#include "runtime/settings/source_files.h"

#include <malloc.h>
#include <stdlib.h>

static read_options options_of(const catalog *catalog, const source_settings *source) {
    read_options options = source_read_options(source);
    options.vocab_size = catalog->job.vocab_size == COUNT_WORD ? 0 : catalog->job.vocab_size;
    options.needs_bounds = source->packing != PACKING_CONCAT;
    options.needs_sample = true;
    options.grows = source->grows;
    return options;
}

static riffle_status name_source(const source_settings *source, riffle_status status,
                                 riffle_error *err) {
    if (status != RIFFLE_OK)
        error_prepend(err, "source `%s`: ", source->name);
    return status;
}

static riffle_status list_source(source_lists *self, const source_settings *source,
                                 folder_cache *folders, riffle_error *err) {
    const read_options options = options_of(self->catalog, source);
    listing files = {.folders = folders, .grows = options.grows};
    riffle_status status = source_list_paths(&source->path, &files, err);
    if (status == RIFFLE_OK)
        status = listing_sort(&files, err);
    if (status == RIFFLE_OK)
        status = source_pair_files(source, &options, &files, folders, err);
    if (status == RIFFLE_OK)
        status = packed_listing_add(&self->packed, &files, err);
    listing_clear(&files);
    return name_source(source, status, err);
}

static riffle_status list_sources(void *context, riffle_error *err) {
    enum { LARGE_LIST_BYTES = 256 * KIB };
    source_lists *self = context;
    const catalog *catalog = self->catalog;
    folder_cache folders = {0};
    riffle_status status = RIFFLE_OK;
    for (uint32_t s = 0; self->lists && s < catalog->spec.source_count && status == RIFFLE_OK; s++)
        status = list_source(self, &catalog->sources[s].settings, &folders, err);
    folder_cache_clear(&folders);
    /* The listing was many small blocks, which malloc would keep beside the corpus's large ones. */
    if (self->packed.count > LARGE_LIST_BYTES)
        malloc_trim(0);
    return status;
}

static riffle_status choose_folders(void *context, riffle_error *err) {
    (void)err;
    source_lists *self = context;
    if (self->is_first)
        folder_view_choose(self->catalog, &self->folders);
    return RIFFLE_OK;
}

static riffle_status take_view(void *context, riffle_error *err) {
    (void)err;
    source_lists *self = context;
    self->view = folder_view_take(self->catalog, &self->folders);
    return RIFFLE_OK;
}

/* A rank lists unless a lower one has its view. */
static riffle_status compare_views(source_lists *self, communicator *comm, riffle_error *err) {
    uint64_t *views = calloc((size_t)comm->size, sizeof *views);
    riffle_status status = comm_agree(comm, views ? RIFFLE_OK : FAIL_MEMORY(err), err);
    if (status == RIFFLE_OK && views) {
        views[comm->rank] = self->view;
        status =
            comm_gather_shares(comm, views, sizeof *views, sizeof *views, (size_t)comm->size, err);
        for (int rank = 0; rank < comm->rank; rank++)
            self->lists &= views[rank] != self->view;
    }
    free(views);
    return status;
}

/* A rank that has listed keeps its own list. */
static riffle_status send_first_list(source_lists *self, communicator *comm, riffle_error *err) {
    packed_listing first = {0};
    uint64_t bytes = self->packed.count;
    TRY(comm_broadcast(comm, &bytes, sizeof bytes, 0, err));
    packed_listing *into = self->is_first || !self->lists ? &self->packed : &first;
    riffle_status status = comm_agree(comm, ARRAY_RESERVE(into, bytes, err), err);
    if (status == RIFFLE_OK)
        status = comm_broadcast(comm, into->items, into->count = bytes, 0, err);
    free(first.items);
    return status;
}

static riffle_status unpack(source_lists *self, riffle_error *err) {
    catalog *catalog = self->catalog;
    size_t at = 0;
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        const source_settings *source = &catalog->sources[s].settings;
        const read_options options = options_of(catalog, source);
        TRY(name_source(source,
                        packed_listing_unpack(&self->packed, &at, &options, &catalog->corpus, err),
                        err));
    }
    return RIFFLE_OK;
}

static riffle_status fill(source_lists *self, communicator *comm, bool *has_stalled,
                          riffle_error *err) {
    const uint64_t timeout = settings_timeout(&self->catalog->job);
    self->is_first = comm->rank == 0;
    self->lists = true;
    if (comm->size > 1) {
        TRY(rank_task_run(choose_folders, self, timeout, comm, has_stalled, err));
        TRY(comm_broadcast(comm, &self->folders, sizeof self->folders, 0, err));
        TRY(rank_task_run(take_view, self, timeout, comm, has_stalled, err));
        TRY(compare_views(self, comm, err));
    }
    TRY(rank_task_run(list_sources, self, timeout, comm, has_stalled, err));
    TRY(send_first_list(self, comm, err));
    return comm_agree(comm, unpack(self, err), err);
}

riffle_status source_lists_fill(source_lists *self, communicator *comm, bool *has_stalled,
                                riffle_error *err) {
    const riffle_status status = fill(self, comm, has_stalled, err);
    if (!*has_stalled) {
        free(self->packed.items);
        self->packed = (packed_listing){0};
    }
    return status;
}
