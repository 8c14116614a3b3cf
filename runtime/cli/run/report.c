#include "runtime/cli/run/report.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/report.h"
#include "runtime/mpi/slow_readers.h"

#include <inttypes.h>

static json_t *describe_source(const riffle_source_info *source) {
    return json_pack("{ss ss ss sI sI so sI sI sf sf sI}", "name", source->name, "packing",
                     source->packing, "read_by", source->read_by, "files",
                     (json_int_t)source->files, "tokens", (json_int_t)source->tokens, "samples",
                     report_count(source->samples ? (int64_t)source->samples : -1), "samples_given",
                     (json_int_t)source->samples_given, "tokens_given",
                     (json_int_t)source->tokens_given, "epochs_given", source->epochs_given,
                     "share", source->share, "stored_bytes", (json_int_t)source->stored_bytes);
}

/* A replay lists a source once for each form that it had in the run, and one has the counts. */
static json_t *describe_sources(const trainer *trainer) {
    json_t *by_name = json_object(), *all = json_array(), *one;
    for (int32_t s = 0; s < trainer->info.source_count; s++) {
        riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
        if (riffle_get_source(trainer->loader, s, &source, NULL) == RIFFLE_OK &&
            (source.samples_given > 0 || !json_object_get(by_name, source.name)))
            json_object_set_new(by_name, source.name, describe_source(&source));
    }
    const char *name;
    json_object_foreach(by_name, name, one) json_array_append(all, one);
    json_decref(by_name);
    return all;
}

typedef struct sums {
    uint64_t rows, tokens, timed_tokens, digest, labels, delivered, padding, bytes, retries;
    uint64_t excluded, cached;
} sums;

/* A minimum is found as the maximum of the bitwise complement, so that one reduction does for
 * all. */
typedef struct maxima {
    uint64_t elapsed, waited, median_wait, long_wait, reading, opening, restoring, saving, memory;
    uint64_t bytes, fewest_bytes, ranges, fewest_ranges;
} maxima;

static json_t *describe_timing(const sums *sum, const maxima *most) {
    const double seconds = clock_seconds(max_u64(most->elapsed, 1));
    const uint64_t fewest_bytes = ~most->fewest_bytes, fewest_ranges = ~most->fewest_ranges;
    return json_pack(
        "{sf sf sf sf sf sf sf sf sf sI sf sI s{s{sI sI} s{sI sI}} sI}", "seconds", seconds,
        "tokens_per_second", (double)sum->timed_tokens / seconds, "wait_seconds",
        clock_seconds(most->waited), "wait_share", clock_seconds(most->waited) / seconds,
        "wait_median_seconds", clock_seconds(most->median_wait), "wait_p99_seconds",
        clock_seconds(most->long_wait), "open_seconds", clock_seconds(most->opening),
        "restore_seconds", clock_seconds(most->restoring), "save_seconds",
        clock_seconds(most->saving), "bytes_read", (json_int_t)sum->bytes, "read_bytes_per_second",
        (double)sum->bytes / clock_seconds(max_u64(most->reading, 1)), "read_retries",
        (json_int_t)sum->retries, "per_rank", "bytes_read", "min", (json_int_t)fewest_bytes, "max",
        (json_int_t)most->bytes, "ranges_read", "min", (json_int_t)fewest_ranges, "max",
        (json_int_t)most->ranges, "peak_memory_bytes", (json_int_t)most->memory);
}

static riffle_status reduce(const trainer *trainer, communicator *comm, const run_outcome *outcome,
                            const riffle_statistics *own, sums *sum, maxima *most,
                            riffle_error *err) {
    const uint64_t counts = trainer_counts(trainer), whole = counts && trainer->info.cp_rank == 0;
    *sum = (sums){whole * outcome->rows,
                  whole * outcome->tokens,
                  whole * outcome->timed_tokens,
                  outcome->digest,
                  outcome->labels,
                  counts * own->tokens,
                  counts * own->padding_tokens,
                  own->bytes_read,
                  own->read_retries,
                  counts * own->excluded_tokens,
                  own->cached_bytes};
    *most = (maxima){outcome->elapsed,
                     outcome->waited,
                     histogram_quantile(&outcome->waits, 0.5),
                     histogram_quantile(&outcome->waits, 0.99),
                     own->read_ns,
                     outcome->opening,
                     outcome->restoring,
                     outcome->saving,
                     report_peak_memory(),
                     own->bytes_read,
                     ~own->bytes_read,
                     own->ranges_read,
                     ~own->ranges_read};
    TRY(comm_reduce(comm, sum, sizeof *sum / sizeof(uint64_t), MPI_SUM, err));
    return comm_reduce(comm, most, sizeof *most / sizeof(uint64_t), MPI_MAX, err);
}

/* The reading of the warm-up is in the statistics, so its time counts here too. */
static riffle_status compare_readers(communicator *comm, const run_outcome *outcome,
                                     const riffle_statistics *own, slow_readers *out,
                                     riffle_error *err) {
    const reader_figures figures = {.elapsed = outcome->streaming,
                                    .reading = own->own_read_ns,
                                    .waited = own->wait_ns,
                                    .bytes = own->bytes_read,
                                    .rank = comm->rank,
                                    .reads = own->bytes_read > 0,
                                    .host = process_host()};
    return slow_readers_gather(comm, &figures, out, err);
}

riffle_statistics run_statistics(const trainer *trainer, const run_outcome *outcome) {
    const riffle_statistics *closed = &outcome->closed;
    riffle_statistics all = RIFFLE_STATISTICS_INIT;
    riffle_stats(trainer->loader, &all, NULL);
    all.batches += closed->batches;
    all.wait_ns += closed->wait_ns;
    all.bytes_read += closed->bytes_read;
    all.ranges_read += closed->ranges_read;
    all.read_retries += closed->read_retries;
    all.read_ns += closed->read_ns;
    all.own_read_ns += closed->own_read_ns;
    all.tokens += closed->tokens;
    all.padding_tokens += closed->padding_tokens;
    all.unlabelled_documents += closed->unlabelled_documents;
    all.excluded_tokens += closed->excluded_tokens;
    return all;
}

riffle_status run_report_make(const trainer *trainer, communicator *comm,
                              const run_outcome *outcome, json_t **report, riffle_error *err) {
    const riffle_statistics own = run_statistics(trainer, outcome);
    riffle_info info = RIFFLE_INFO_INIT;
    TRY(riffle_get_info(trainer->loader, &info, err));
    sums sum;
    maxima most;
    TRY(reduce(trainer, comm, outcome, &own, &sum, &most, err));
    slow_readers readers;
    TRY(compare_readers(comm, outcome, &own, &readers, err));
    const uint64_t tokens = sum.tokens;
    const uint64_t padding = sum.padding - (sum.delivered - tokens); /* without filler rows */
    *report = json_pack(
        "{ss ss si si so sI sI sI sI sb sb sI sI sI sI sI sf sI sI sI}", "engine",
        trainer->info.engine, "device", trainer->info.gpu >= 0 ? "cuda" : "cpu", "ranks",
        comm->size, "replicas", trainer->info.replicas, "resumed_step",
        report_count((int64_t)outcome->resumed_step), "step", (json_int_t)outcome->step,
        "start_position", (json_int_t)outcome->start_position, "position",
        (json_int_t)riffle_position(trainer->loader), "run_tokens", (json_int_t)info.tokens,
        "ended", outcome->ended, "signalled", outcome->was_signalled, "batches",
        (json_int_t)own.batches, "samples", (json_int_t)sum.rows, "tokens", (json_int_t)tokens,
        "labels", (json_int_t)sum.labels, "padding_tokens", (json_int_t)padding, "padding_share",
        (double)padding / (double)max_u64(tokens, 1), "unlabelled_documents",
        (json_int_t)own.unlabelled_documents, "excluded_tokens", (json_int_t)sum.excluded,
        "cached_bytes", (json_int_t)sum.cached);
    json_t *digest = outcome->has_digest ? json_sprintf("%016" PRIx64, sum.digest) : json_null();
    const bool whole =
        json_object_update_new(*report, describe_timing(&sum, &most)) == 0 &&
        json_object_update_new(*report, json_pack("{so sO so}", "readers",
                                                  slow_readers_describe(&readers), "digest", digest,
                                                  "sources", describe_sources(trainer))) == 0;
    json_decref(digest);
    return whole ? RIFFLE_OK : FAIL_MEMORY(err);
}
