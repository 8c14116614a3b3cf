#include "io/checks/open_files.h"

#include "base/arithmetic.h"
#include "io/format_table.h"
#include "io/read/descriptors.h"
#include "io/read/file_pool.h"

#include <inttypes.h>

typedef struct demand {
    uint64_t descriptors;
    uint64_t handles, handle_memory; /* of the files that a library reads */
} demand;

/* Document bounds have a reader of their own, which opens the file that has them once more. */
static void add_file(const corpus *corpus, const token_file *file, demand *sum) {
    const file_layout layout = layout_of(file);
    const file_format *format = format_of(file->kind);
    const uint64_t memory = format->memory ? format->memory(&layout) : 0;
    const bool has_index =
        corpus_options(corpus, file)->needs_bounds && kind_has(file->kind, PART_INDEX);
    const uint64_t opens = 1 + (uint64_t)has_index + (layout.mask_stamp.stat_hash != 0);
    sum->descriptors += memory > 0 ? 2 * opens : opens;
    sum->handles += memory > 0;
    sum->handle_memory += memory;
}

/* A member's part of a source may begin and end in the middle of a file. */
static void add_share(demand *sum, demand source, uint64_t files, uint64_t members) {
    const uint64_t own = min_u64(files, ceil_div(files, members) + 1);
    sum->descriptors += share_start(source.descriptors, own, files);
    sum->handles += share_start(source.handles, own, files);
    sum->handle_memory += share_start(source.handle_memory, own, files);
}

static demand demand_of(const corpus *corpus, size_t sources, uint64_t members) {
    demand sum = {0};
    const token_file *file = corpus->files.items, *end = file + corpus->files.count;
    for (size_t s = 0; s < sources; s++) {
        demand source = {0};
        for (; file < end && file->source == s; file++)
            if (file->tokens > 0)
                add_file(corpus, file, &source);
        add_share(&sum, source, corpus->sources.items[s].file_count, members);
    }
    return sum;
}

bool open_files_fall_short(const corpus *corpus, size_t sources, uint64_t members,
                           riffle_error *text) {
    const demand needed = demand_of(corpus, sources, members);
    const uint64_t limit = descriptors_limit(), budget = descriptors_budget(limit);
    const bool lacks_memory = needed.handles > 1 && needed.handle_memory > HANDLE_MEMORY_MAX;
    if (!lacks_memory && needed.descriptors <= budget)
        return false;
    if (lacks_memory)
        error_append(text,
                     "a rank reads %" PRIu64 " files through a library, as for HDF5 with rows of "
                     "variable length or a newer chunk index, but has memory to keep only about "
                     "%" PRIu64 " of those open",
                     needed.handles,
                     max_u64(needed.handles * HANDLE_MEMORY_MAX / needed.handle_memory, 1));
    else
        error_append(text,
                     "a rank needs about %" PRIu64 " open files, but keeps at most %" PRIu64
                     " with `ulimit -n` at %" PRIu64,
                     needed.descriptors, budget, limit);
    error_append(text, ", so it opens them again and again, which loads the metadata server; ");
    if (!lacks_memory && needed.descriptors <= DESCRIPTORS_MAX)
        error_append(text, "raise the soft and the hard limit to %" PRIu64 ", or ",
                     DESCRIPTOR_LIMIT_PER_FILE * needed.descriptors);
    error_append(text, "join files with `riffle pack`");
    return true;
}
