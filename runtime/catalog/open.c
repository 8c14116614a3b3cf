#include "runtime/catalog/open.h"

#include "ckpt/json_parts.h"
#include "io/checks/source_check.h"
#include "io/checks/tokenizers.h"
#include "io/checks/unfinished_files.h"
#include "io/exclusion_file.h"
#include "io/probe.h"
#include "runtime/catalog/common_files.h"
#include "runtime/catalog/file_order.h"
#include "runtime/catalog/fingerprint.h"
#include "runtime/catalog/source_identity.h"
#include "runtime/catalog/source_lists.h"
#include "runtime/mpi/rank_task.h"
#include "runtime/mpi/same_everywhere.h"
#include "runtime/mpi/share_exclusions.h"
#include "runtime/mpi/share_layouts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static int by_name(const void *a, const void *b) {
    return strcmp(source_name(a), source_name(b));
}

/* All that the tasks of opening touch. After a timeout it is leaked, since the stalled thread may
 * still wake up. */
typedef struct opening {
    catalog catalog;
    source_lists lists;
    uint32_t rank, ranks;
    bool has_stalled;
} opening;

static riffle_status copy_paths(path_setting *to, const path_setting *given, riffle_error *err) {
    TRY(string_copy(&to->base, given->base, err));
    for (size_t i = 0; i < given->patterns.count; i++)
        TRY(string_list_add(&to->patterns, err, "%s", given->patterns.items[i]));
    return RIFFLE_OK;
}

/* The caller may destroy its config while a stalled listing still looks at these. */
static riffle_status copy_texts(source_settings *to, const source_settings *given,
                                riffle_error *err) {
    to->name = to->dataset = to->exclude = NULL;
    to->path = (path_setting){0};
    memset(to->parts, 0, sizeof to->parts);
    TRY(string_copy(&to->name, source_name(given), err));
    TRY(string_copy(&to->dataset, given->dataset, err));
    TRY(string_copy(&to->exclude, given->exclude, err));
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        TRY(string_copy(&to->parts[part].dataset, given->parts[part].dataset, err));
        TRY(copy_paths(&to->parts[part].path, &given->parts[part].path, err));
    }
    return copy_paths(&to->path, &given->path, err);
}

static stream_source to_stream_source(const source_settings *resolved, const job_settings *job) {
    /* Only a replay can have a length that does not fit, and its journal then has another padding.
     */
    const bool fits = job->seq_len % job->pad_documents_to == 0;
    return (stream_source){.name = resolved->name,
                           .seq_len = job->seq_len,
                           .group_documents = resolved->group_documents != COUNT_UNSET
                                                  ? resolved->group_documents
                                                  : default_group_documents(job->seq_len),
                           .pad_documents_to = fits ? job->pad_documents_to : 1,
                           .order = {.mode = (shuffle_mode)job->shuffle,
                                     .seed = job->seed,
                                     .block_samples = job->block_samples,
                                     .window_blocks = job->window_blocks},
                           .packing = (packing)resolved->packing,
                           .drops_tail = resolved->tail == TAIL_DROP,
                           .adds_bos = resolved->add_bos,
                           .adds_eos = resolved->add_eos,
                           .min_length = resolved->min_length,
                           .max_length = resolved->max_length,
                           .overlong = (overlong)resolved->overlong};
}

static riffle_status add_source(catalog *self, const source_settings *given,
                                const job_settings *job, riffle_error *err) {
    const uint32_t s = self->spec.source_count++;
    source_settings *resolved = &self->sources[s].settings;
    *resolved = source_resolve_defaults(given, job);
    self->sources[s].has_given_holdout = given->holdout != COUNT_UNSET;
    TRY(copy_texts(resolved, given, err));
    self->stream_sources[s] = to_stream_source(resolved, job);
    self->has_groups |= source_has_groups(&self->stream_sources[s]);
    return RIFFLE_OK;
}

static riffle_status add_listed(catalog *self, const source_list *sources, riffle_error *err) {
    source_settings *sorted = calloc(sources->count, sizeof *sorted);
    if (!sorted)
        return FAIL_MEMORY(err);
    memcpy(sorted, sources->items, sources->count * sizeof *sorted);
    qsort(sorted, sources->count, sizeof *sorted, by_name);
    riffle_status status = RIFFLE_OK;
    for (size_t s = 0; s < sources->count && status == RIFFLE_OK; s++)
        status = add_source(self, &sorted[s], &self->job, err);
    free(sorted);
    return status;
}

static riffle_status add_sources(catalog *self, const riffle_config *config,
                                 const retired_sources *retired, riffle_error *err) {
    const size_t count = config->sources.count + (retired ? retired->count : 0);
    self->spec.sources = self->stream_sources = calloc(count, sizeof *self->stream_sources);
    self->sources = calloc(count, sizeof *self->sources);
    self->fingerprints = calloc(count, sizeof *self->fingerprints);
    self->eos = calloc(count, sizeof *self->eos);
    if (!self->eos || !self->sources || !self->stream_sources || !self->fingerprints)
        return FAIL_MEMORY(err);
    TRY(add_listed(self, &config->sources, err));
    for (size_t i = 0; retired && i < retired->count; i++)
        TRY(add_source(self, retired->items[i]->sources.items, &retired->items[i]->job, err));
    return RIFFLE_OK;
}

/* A line of text on a source's files, which is equal on two ranks if they see the same paths. */
static json_t *describe_listing(const catalog *self, uint32_t s) {
    const corpus_source *source = &self->corpus.sources.items[s];
    const token_file *files = self->corpus.files.items;
    uint64_t hash = 0;
    for (size_t i = source->first_file; i < self->corpus.files.count && files[i].source == s; i++)
        hash = XXH3_64bits_withSeed(files[i].path, strlen(files[i].path), hash);
    return json_sprintf("%zu file%s (list hash %016" PRIx64 ")", source->file_count,
                        source->file_count == 1 ? "" : "s", hash);
}

/* The same for its tokens. */
static json_t *describe_content(const catalog *self, uint32_t s) {
    const file_order *order = &self->sources[s].file_order;
    const source_identity identity = identity_of_source(self, s);
    const uint64_t hash =
        XXH3_64bits_withSeed(&identity, sizeof identity, XXH3_64bits(order, sizeof *order));
    char list[48] = "";
    if (self->sources[s].exclusions.hash != 0)
        snprintf(list, sizeof list, ", `exclude` list %016" PRIx64,
                 self->sources[s].exclusions.hash);
    return json_sprintf("%" PRIu64 " tokens (content hash %016" PRIx64 "%s)",
                        self->corpus.sources.items[s].tokens, hash, list);
}

/* An object with each source's line, under the key "sources.NAME" and then `suffix`. */
static json_t *describe_sources(const catalog *self, const char *suffix,
                                json_t *(*describe)(const catalog *, uint32_t)) {
    json_t *all = json_object();
    bool whole = true;
    for (uint32_t s = 0; whole && s < self->spec.source_count; s++) {
        json_t *key = json_sprintf("sources.%s%s", self->stream_sources[s].name, suffix);
        whole = json_object_set_new(all, json_string_value(key), describe(self, s)) == 0;
        json_decref(key);
    }
    return if_whole(all, whole);
}

static riffle_status probe_share(void *context, riffle_error *err) {
    opening *self = context;
    return probe_files(&self->catalog.corpus, self->rank, self->ranks, NULL, err);
}

/* Documents may be padded in any segment that a journal holds, whatever today's settings say. */
static bool adds_wide_id(const source_settings *source, const job_settings *job) {
    const bool may_pad = source->exclude || packing_has_groups((packing)source->packing);
    return (may_pad && job->pad_id > UINT16_MAX) || (source->add_bos && source->bos > UINT16_MAX) ||
           (source->add_eos && source->eos > UINT16_MAX);
}

static riffle_status fingerprint_sources(void *context, riffle_error *err) {
    opening *work = context;
    catalog *self = &work->catalog;
    TRY(unfinished_end_sources(&self->corpus, err));
    TRY(corpus_measure(&self->corpus, err));
    if (work->rank == 0) /* it may look at the files again */
        TRY(source_check(&self->corpus, err));
    if (!self->job.mix_tokenizers)
        TRY(tokenizers_check(&self->corpus, self->listed, err));
    for (uint32_t s = 0; s < self->spec.source_count; s++) {
        TRY(fingerprint_measure(self, s, err));
        self->planes = (uint32_t)max_u64(self->planes, self->sources[s].planes);
        if (self->transform || adds_wide_id(&self->sources[s].settings, &self->job))
            self->corpus.width = 4;
    }
    return fingerprint_read(self, work->rank, work->ranks, err);
}

static riffle_status run_task(opening *self, watched_task task, communicator *comm,
                              riffle_error *err) {
    return rank_task_run(task, self, settings_timeout(&self->catalog.job), comm, &self->has_stalled,
                         err);
}

/* A replay can do without a list of today's settings, since the journal has a copy of each that
 * its run used. */
static riffle_status read_exclusions(void *context, riffle_error *err) {
    opening *work = context;
    catalog *self = &work->catalog;
    for (uint32_t s = work->rank; s < self->spec.source_count; s += work->ranks) {
        catalog_source *source = &self->sources[s];
        const riffle_status status =
            source->settings.exclude ? exclusion_file_read(source->settings.exclude, &self->corpus,
                                                           s, &source->exclusions, err)
                                     : RIFFLE_OK;
        if (status == RIFFLE_OK ||
            (self->job.replay && s < self->listed && status != RIFFLE_ERR_MEMORY))
            continue;
        error_prepend(err, "source `%s`: `exclude`: ", source->settings.name);
        return status;
    }
    return RIFFLE_OK;
}

/* One rank reads each list, and sends it to the others. */
static riffle_status open_exclusions(opening *work, communicator *comm, riffle_error *err) {
    catalog *self = &work->catalog;
    bool are_read = false;
    for (uint32_t s = 0; s < self->spec.source_count; s++) {
        if (!self->sources[s].settings.exclude)
            continue;
        if (!are_read)
            TRY(run_task(work, read_exclusions, comm, err));
        are_read = true;
        TRY(share_exclusions(&self->sources[s].exclusions, (int)(s % work->ranks), comm, err));
    }
    return RIFFLE_OK;
}

static riffle_status check_same_files(const catalog *self, communicator *comm, riffle_error *err) {
    return same_everywhere(comm, describe_sources(self, ".path", describe_listing),
                           "every rank must see the same files under the same paths", err);
}

static riffle_status build(opening *work, const riffle_config *config,
                           const retired_sources *retired, communicator *comm, riffle_error *err) {
    catalog *self = &work->catalog;
    TRY(comm_agree(comm, add_sources(self, config, retired, err), err));
    work->lists.catalog = self;
    TRY(source_lists_fill(&work->lists, comm, &work->has_stalled, err));
    TRY(common_files_keep(&self->corpus, comm, err));
    TRY(check_same_files(self, comm, err));
    TRY(run_task(work, probe_share, comm, err));
    TRY(share_layouts(&self->corpus, comm, err));
    TRY(run_task(work, fingerprint_sources, comm, err));
    TRY(comm_gather_shares(comm, self->fingerprints, sizeof *self->fingerprints,
                           sizeof *self->fingerprints, self->spec.source_count, err));
    TRY(open_exclusions(work, comm, err));
    for (uint32_t s = 0; s < self->spec.source_count; s++) {
        self->stream_sources[s].range = self->fingerprints[s].range;
        identity_labelling(self, s, self->sources[s].labelling);
        file_order_describe(self, s, self->fingerprints[s].tokens, &self->sources[s].file_order);
    }
    return RIFFLE_OK;
}

riffle_status catalog_open(catalog *self, const riffle_config *config,
                           const retired_sources *retired, communicator *comm, riffle_error *err) {
    *self = (catalog){0};
    opening *work = malloc(sizeof *work);
    if (!work)
        return comm_agree(comm, FAIL_MEMORY(err), err);
    *work = (opening){.catalog = {.job = config->job,
                                  .corpus.read_threads = (unsigned)config->job.read_threads,
                                  .listed = (uint32_t)config->sources.count,
                                  .transform = config->transform,
                                  .transform_context = config->transform_context},
                      .rank = (uint32_t)comm->rank,
                      .ranks = (uint32_t)comm->size};
    const riffle_status status = build(work, config, retired, comm, err);
    if (work->has_stalled)
        return status;
    *self = work->catalog;
    free(work);
    return status;
}

riffle_status catalog_check_together(const catalog *self, communicator *comm, riffle_error *err) {
    TRY(check_same_files(self, comm, err));
    return same_everywhere(comm, describe_sources(self, "", describe_content),
                           "every rank must see the same tokens in its files", err);
}
