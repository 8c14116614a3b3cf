/* The parts of `riffle bench`. Each has a file here and a line in the table of bench.c, and adds
 * its figures to the report, mostly as ratios to a baseline of the same run. They run on the main
 * thread, and may look inside a loader. A bench owns the report and a folder of generated files. */
#ifndef RUNTIME_CLI_BENCH_BENCH_H
#define RUNTIME_CLI_BENCH_BENCH_H

#include "base/files.h"
#include "base/quantile.h"
#include "base/span.h"
#include "io/formats/native.h"
#include "runtime/cli/command.h"
#include "runtime/cli/trainer.h"
#include "runtime/settings/config.h"

typedef struct bench {
    job *job;
    const arguments *given;
    communicator *self_comm; /* this rank alone */
    riffle_config *config;   /* of the throughput runs; without data, unless a part needs it */
    char folder[PATH_MAX];   /* rank 0's, for files that are removed at the end */
    uint64_t duration, repeats;
    json_t *report;
} bench;

/* Collective. */
riffle_status bench_throughput(bench *self, riffle_error *err);
riffle_status bench_shards(bench *self, riffle_error *err);
riffle_status bench_weights(bench *self, riffle_error *err);

/* On rank 0 alone. */
riffle_status bench_startup(bench *self, riffle_error *err);
riffle_status bench_saves(bench *bench, riffle_error *err);
riffle_status bench_formats(bench *self, riffle_error *err);
riffle_status bench_checks(bench *self, riffle_error *err);
riffle_status bench_mixing(bench *self, riffle_error *err);
riffle_status bench_padding(bench *self, riffle_error *err);
riffle_status bench_far(bench *self, riffle_error *err);
riffle_status bench_steps(bench *self, riffle_error *err);
riffle_status bench_planning(bench *self, riffle_error *err);
riffle_status bench_forecast(bench *self, riffle_error *err); /* the second half of planning */

void bench_print_mixing(const json_t *report);
void bench_print_padding(const json_t *report);
void bench_print_far(const json_t *report);
void bench_print_steps(const json_t *report);
void bench_print_planning(const json_t *report);
void bench_print_forecast(const json_t *report);
void bench_print_formats(const json_t *report);
void bench_print_checks(const json_t *report);
void bench_print_shards(const json_t *report);
void bench_print_weights(const json_t *report);

/* The generated ids are below this. */
enum { BENCH_VOCAB_SIZE = 1 << 15 };

/* Writes a scratch file of uint16 tokens: random ones, or zeros that take no space. */
riffle_status bench_generate(const char *folder, uint64_t tokens, bool sparse, char path[PATH_MAX],
                             riffle_error *err);

riffle_status bench_write_random(int fd, const char *path, const native_spec *spec,
                                 const native_offsets *extents, riffle_error *err);

typedef struct bench_lengths {
    uint64_t documents;
    uint64_t (*of)(const void *context, uint64_t document);
    const void *context;
} bench_lengths;

/* Made-up lengths; it takes no context. */
uint64_t bench_document_length(const void *context, uint64_t document);

/* Like bench_generate, but at `path`, and with such documents. */
riffle_status bench_generate_documents(const char *path, const bench_lengths *lengths, bool sparse,
                                       riffle_error *err);

/* Reads a token file's first *count documents, and lowers *count if it has fewer. */
riffle_status bench_read_documents(const bench *self, const char *path, span *out, uint64_t *count,
                                   riffle_error *err);

/* Applies each --set, and makes every rank a replica, since the rank count varies. It also turns
 * the journal off, so that a real run's is left alone. */
riffle_status bench_adjust(const bench *self, riffle_config *config, riffle_error *err);

/* Settings for one generated file, after bench_adjust. */
riffle_status bench_settings(const bench *self, const char *path, riffle_config **config,
                             riffle_error *err);

/* Tokens per second of a bare loop over the mapped file, into the trainer's buffers; 0 for a file
 * that cannot be used as it lies. */
riffle_status bench_ceiling(const trainer *trainer, uint64_t duration, double *rate,
                            riffle_error *err);

riffle_status bench_add(bench *self, const char *key, json_t *figures, riffle_error *err);

#endif
