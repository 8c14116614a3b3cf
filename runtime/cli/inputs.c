#include "runtime/cli/inputs.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/checks/corpus_notices.h"
#include "io/checks/source_check.h"
#include "io/checks/tokenizers.h"
#include "io/probe.h"
#include "runtime/mpi/share_layouts.h"
#include "runtime/settings/source_files.h"

#include <inttypes.h>

/* The source that the flags describe. It shares the texts of `given`, and `folder`. */
static source_settings settings_of(const arguments *given, char *folder) {
    source_settings source = {.dataset = (char *)given->dataset,
                              .dtype = given->dtype,
                              .loss_mask = given->no_loss_mask ? false : CHOICE_UNSET,
                              .ignore_label = given->ignore_label,
                              .invert_mask = given->invert_mask || given->no_invert_mask
                                                 ? given->invert_mask
                                                 : CHOICE_UNSET,
                              .partial_mask = given->partial_mask};
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        source.parts[part].dataset = (char *)given->part_datasets[part];
        source.parts[part].path.base = folder;
        source.parts[part].path.patterns = given->part_paths[part];
    }
    return source;
}

read_options inputs_options(const arguments *given) {
    const source_settings source = settings_of(given, NULL);
    read_options options = source_read_options(&source);
    options.vocab_size = given_or(given->vocab_size, 0);
    options.needs_bounds = true;
    return options;
}

riffle_status inputs_list(listing *files, const char *operand, riffle_error *err) {
    char here[PATH_MAX];
    TRY(path_absolute(".", here, err));
    return listing_add(files, here, operand, err);
}

riffle_status inputs_add(corpus *corpus, const arguments *given, const read_options *options,
                         listing *files, riffle_error *err) {
    char here[PATH_MAX];
    TRY(path_absolute(".", here, err));
    const source_settings source = settings_of(given, here);
    folder_cache folders = {0};
    const riffle_status status = source_pair_files(&source, options, files, &folders, err);
    folder_cache_clear(&folders);
    return status == RIFFLE_OK ? corpus_add_source(corpus, files, options, err) : status;
}

riffle_status inputs_agree_on_count(communicator *comm, uint64_t files, riffle_error *err) {
    uint64_t most[] = {files, COUNT_MAX - files};
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, most, LENGTH_OF(most), err));
    if (most[0] + most[1] != COUNT_MAX)
        return FAIL(err, RIFFLE_ERR_IO,
                    "the ranks see different inputs, from %" PRIu64 " to %" PRIu64
                    " files; use a shared file "
                    "system, or copy all files to each node",
                    COUNT_MAX - most[1], most[0]);
    return RIFFLE_OK;
}

static void keep_common_tokenizer(const corpus *corpus, file_details *details) {
    const tokenizer_record *first = &corpus->files.items->kind->tokenizer;
    for (size_t i = 1; i < corpus->sources.items->file_count; i++) {
        const tokenizer_record *other = &corpus->files.items[i].kind->tokenizer;
        if (other->eos_plus_1 != first->eos_plus_1)
            details->eos = -1;
        if (other->vocab_size != first->vocab_size)
            details->vocab_size = -1;
        if (other->name_hash != first->name_hash)
            details->tokenizer[0] = '\0';
        if (other->table_hash != first->table_hash)
            details->tokenizer_hash[0] = '\0';
    }
}

static riffle_status measure(corpus *corpus, const arguments *given, riffle_error *err) {
    TRY(corpus_measure(corpus, err));
    TRY(source_check(corpus, err));
    return given->mix_tokenizers ? RIFFLE_OK : tokenizers_check(corpus, 1, err);
}

riffle_status inputs_probe(corpus *corpus, communicator *comm, const arguments *given,
                           file_details *details, riffle_error *err) {
    TRY(inputs_agree_on_count(comm, corpus->files.count, err));
    TRY(comm_agree(comm, probe_files(corpus, (size_t)comm->rank, (size_t)comm->size, details, err),
                   err));
    TRY(share_layouts(corpus, comm, err));
    TRY(comm_broadcast(comm, details, sizeof *details, 0, err));
    keep_common_tokenizer(corpus, details);
    TRY(comm_agree(comm, measure(corpus, given, err), err));
    const notifier notices = {comm->job_rank == 0 ? notice_to_stderr : NULL, NULL};
    corpus_warn(corpus, &notices);
    if (!given->mix_tokenizers)
        tokenizers_warn(corpus, 1, &notices);
    return RIFFLE_OK;
}

void inputs_warn_of_reads(corpus *corpus) {
    corpus_warn_of_reads(corpus, &(read_notices_given){0}, &(notifier){notice_to_stderr, NULL});
}
