/* The steps that most parts take: making settings, opening a trainer, and timing its stream. */
#include "runtime/cli/bench/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

riffle_status bench_adjust(const bench *self, riffle_config *config, riffle_error *err) {
    TRY(arguments_apply_sets(self->given, config, err));
    TRY(riffle_config_set(config, "journal", "null", err));
    TRY(riffle_config_set(config, "replay", "false", err));
    return riffle_config_set(config, "layout", "{}", err);
}

riffle_status bench_settings(bench *self, const char *path, riffle_config **config,
                             riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->configs, self->configs.count + 1, err));
    TRY(riffle_config_create(config, err));
    self->configs.items[self->configs.count++] = *config;
    riffle_config_set_notice_handler(*config, NULL, NULL); /* sparse files would get notices */
    TRY(riffle_config_set(*config, "seq_len", "4096", err));
    TRY(riffle_config_set(*config, "batch", "8", err));
    TRY(riffle_config_add_source(*config, "default", path, err));
    return bench_adjust(self, *config, err);
}

riffle_status bench_add_source(riffle_config *config, uint64_t number, const char *path,
                               uint64_t weight, riffle_error *err) {
    char name[24], key[48], value[24];
    snprintf(name, sizeof name, "s%" PRIu64, number);
    snprintf(key, sizeof key, "sources.%s.weight", name);
    snprintf(value, sizeof value, "%" PRIu64, weight);
    TRY(riffle_config_add_source(config, name, path, err));
    return riffle_config_set(config, key, value, err);
}

riffle_status bench_set_files(riffle_config *config, const char *const *paths, size_t count,
                              riffle_error *err) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(paths[i]));
    char *text = json_array_size(list) == count ? json_dumps(list, 0) : NULL;
    const riffle_status status =
        text ? riffle_config_set(config, "sources.default.path", text, err)
             : FAIL(err, RIFFLE_ERR_USAGE, "%s: cannot list it; name a folder in UTF-8", *paths);
    free(text);
    json_decref(list);
    return status;
}

riffle_status bench_open(bench *self, communicator *ranks, const riffle_config *config,
                         riffle_error *err) {
    return trainer_open(&self->trainer, self->job, ranks, config, false, err);
}

riffle_status bench_close(bench *self, riffle_status status, riffle_error *err) {
    return self->trainer.job ? trainer_close(&self->trainer, status, err) : status;
}

riffle_status bench_time_start(bench *self, const riffle_config *config, const char *checkpoints,
                               double *seconds, riffle_error *err) {
    const uint64_t start = clock_now();
    TRY(bench_open(self, self->self_comm, config, err));
    if (checkpoints)
        TRY(riffle_restore(self->trainer.loader, checkpoints, RIFFLE_NEWEST, err));
    TRY(trainer_next(&self->trainer, err));
    *seconds = clock_seconds(clock_now() - start);
    return bench_close(self, RIFFLE_OK, err);
}

riffle_status bench_rate(bench *self, uint64_t duration, double *rate, riffle_error *err) {
    trainer *trainer = &self->trainer;
    const uint64_t start = clock_now();
    uint64_t batches = 0;
    do
        TRY(trainer_next(trainer, err));
    while (++batches % 16 != 0 || clock_now() - start < duration);
    TRY(trainer_await(trainer, err));
    *rate = (double)(batches * trainer_batch_tokens(trainer)) / clock_seconds(clock_now() - start);
    return RIFFLE_OK;
}

riffle_status bench_warm_up(bench *self, riffle_error *err) {
    riffle_statistics now = RIFFLE_STATISTICS_INIT;
    uint64_t before;
    do {
        before = now.cached_bytes;
        TRY(bench_rate(self, self->duration / 4, &(double){0}, err));
        TRY(riffle_stats(self->trainer.loader, &now, err));
    } while (now.cached_bytes > before);
    return RIFFLE_OK;
}

riffle_status bench_add(bench *self, const char *key, json_t *figures, riffle_error *err) {
    return json_object_set_new(self->report, key, figures) == 0 ? RIFFLE_OK : FAIL_MEMORY(err);
}
