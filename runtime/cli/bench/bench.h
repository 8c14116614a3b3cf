/* What the parts of `riffle bench` share. Each part has a file here and a place in the list in
 * bench.c, and adds its figures to the report, mostly as ratios to a baseline of the same run. They
 * run on the main thread, and may look inside a loader.
 *
 * A bench owns the report, a folder of generated files, and the settings and the trainer that its
 * parts use. So a part that fails can simply return. */
#ifndef RUNTIME_CLI_BENCH_BENCH_H
#define RUNTIME_CLI_BENCH_BENCH_H

#include "base/clock.h"
#include "base/files.h"
#include "base/quantile.h"
#include "base/span.h"
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"
#include "runtime/cli/trainer.h"
#include "runtime/settings/config.h"

typedef struct bench {
    job *job;
    const arguments *given;
    communicator *self_comm; /* this rank alone */
    riffle_config *config;   /* of the throughput runs; without data, unless a part needs it */
    ARRAY_OF(riffle_config *) configs; /* all that bench_settings has made */
    trainer trainer;                   /* zeroed while none is open */
    char folder[PATH_MAX];             /* for files that rank 0 writes, and removes at the end */
    uint64_t duration, repeats;
    json_t *report; /* on rank 0 */
    json_t *rows;   /* of the running part's table, which goes into the report under its key */
} bench;

typedef struct bench_part {
    const char *name;
    const char *key; /* of its figures in the report */
    riffle_status (*measure)(bench *self, riffle_error *err);
    /* A part is printed either by `print`, or as a table with an optional heading. */
    void (*print)(const json_t *report);
    const char *heading;
    void (*print_row)(const json_t *row);
    bool is_usual;      /* runs without --parts */
    bool is_collective; /* else on rank 0 alone */
    bool uses_config;   /* CONFIG, or the generated file; the others make their own data */
} bench_part;

extern const bench_part startup_part, saves_part, throughput_part, mixing_part, padding_part,
    far_part, steps_part, planning_part, forecast_part, checks_part, formats_part, weights_part,
    shards_part, metadata_part, exclusions_part, changed_resume_part, stages_part,
    long_padding_part, cache_part, bare_part;

/* The generated ids are below this. */
enum { BENCH_VOCAB_SIZE = 1 << 15 };

/* Writes a scratch file of uint16 tokens: random ones, or zeros that take no space. */
riffle_status bench_generate(const char *folder, uint64_t tokens, bool sparse, char path[PATH_MAX],
                             riffle_error *err);

/* Such a file of zeros in the folder of --sparse-dir, which can hold one of any size. */
riffle_status bench_generate_sparse(bench *self, uint64_t tokens, char path[PATH_MAX],
                                    riffle_error *err);

typedef struct bench_documents {
    uint64_t count;
    bool is_sparse;
    /* Documents whose lengths are repeated. Without any, the lengths are made up. */
    const span *models;
    uint64_t model_count;
} bench_documents;

/* Like bench_generate, but with document bounds, and at `path`. */
riffle_status bench_generate_documents(const char *path, bench_documents documents,
                                       riffle_error *err);

/* Applies each --set, and makes every rank a replica, since the rank count varies. It also turns
 * the journal off, so that a real run's is left alone. */
riffle_status bench_adjust(const bench *self, riffle_config *config, riffle_error *err);

/* Settings for one generated file, after bench_adjust. The bench frees them. */
riffle_status bench_settings(bench *self, const char *path, riffle_config **config,
                             riffle_error *err);

/* Adds the source "s<number>". */
riffle_status bench_add_source(riffle_config *config, uint64_t number, const char *path,
                               uint64_t weight, riffle_error *err);

/* Replaces the files of the source that bench_settings made. */
riffle_status bench_set_files(riffle_config *config, const char *const *paths, size_t count,
                              riffle_error *err);

/* Opens the bench's trainer. Collective over `ranks`. If a part leaves it open, even after a
 * failure, it is closed when the part ends. */
riffle_status bench_open(bench *self, communicator *ranks, const riffle_config *config,
                         riffle_error *err);

/* Closes the trainer, if it is open. Returns `status`, unless that is OK and closing fails. */
riffle_status bench_close(bench *self, riffle_status status, riffle_error *err);

/* The time from opening on this rank alone to the first batch. It resumes from `checkpoints`,
 * unless that is NULL. */
riffle_status bench_time_start(bench *self, const riffle_config *config, const char *checkpoints,
                               double *seconds, riffle_error *err);

/* Tokens per second that the trainer gets in about `duration`. */
riffle_status bench_rate(bench *self, uint64_t duration, double *rate, riffle_error *err);

/* Streams for a quarter of the duration, and then until its cache, if any, has stopped growing. */
riffle_status bench_warm_up(bench *self, riffle_error *err);

/* Tokens per second of a bare loop over the mapped file, into the trainer's buffers; 0 for a file
 * that cannot be used as it lies. */
riffle_status bench_ceiling(const trainer *trainer, uint64_t duration, double *rate,
                            riffle_error *err);

/* For figures that are no row of the part's table. It takes `figures` over. */
riffle_status bench_add(bench *self, const char *key, json_t *figures, riffle_error *err);

#endif
