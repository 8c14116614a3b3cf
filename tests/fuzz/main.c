/* libFuzzer's entry points, and the helpers that the targets share. */
#include "base/arithmetic.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

riffle_error problem;

void put_file(const char *path, const void *data, size_t bytes) {
    remove(path); /* some file systems flush a file that is written over */
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0)
        abort();
}

bool succeeds(riffle_status status) {
    assert(status == RIFFLE_OK || (problem.status == status && *problem.message));
    assert(status != RIFFLE_ERR_TIMEOUT);
    problem = (riffle_error){0};
    return status == RIFFLE_OK;
}

riffle_loader *open_job(const char *settings) {
    riffle_config *config;
    riffle_loader *loader;
    if (riffle_config_load(settings, &config, &problem) != RIFFLE_OK)
        abort();
    riffle_config_set_notice_handler(config, NULL, NULL);
    succeeds(riffle_open(config, 0, 1, &loader, &problem));
    riffle_config_destroy(config);
    return loader;
}

void take_batches(riffle_loader *loader) {
    enum { TOKENS = 4 * 16, CALLS = 6 };
    int64_t ids[3][TOKENS];
    int32_t bounds[TOKENS + 1];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = ids[0], batch.labels = ids[1], batch.position_ids = ids[2];
    batch.cu_seqlens = bounds;
    for (int call = 0; call < CALLS && succeeds(riffle_next(loader, &batch, &problem)); call++)
        for (int i = 0; i < TOKENS; i++)
            assert(ids[0][i] >= 0);
}

static const struct target {
    const char *name;
    fuzz_target *run;
    bool takes_json;
} targets[] = {{"header", fuzz_header},        {"megatron", fuzz_megatron},
               {"datatrove", fuzz_datatrove},  {"tree", fuzz_tree},
               {"filters", fuzz_filters},      {"settings", fuzz_settings},
               {"value", fuzz_value},          {"control", fuzz_control},
               {"exclude", fuzz_exclude},      {"checkpoint", fuzz_checkpoint, true},
               {"journal", fuzz_journal, true}};

static const struct target *chosen(void) {
    const char *name = getenv("FUZZ_TARGET");
    for (size_t i = 0; name && i < LENGTH_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            return &targets[i];
    fputs("set FUZZ_TARGET to the name of a target\n", stderr);
    abort();
}

#define FOR_LIBFUZZER __attribute__((visibility("default")))

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

FOR_LIBFUZZER size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room,
                                             unsigned seed) {
    const size_t made = chosen()->takes_json && seed % 4 ? mutate_json(data, bytes, room, seed) : 0;
    return made ? made : LLVMFuzzerMutate(data, bytes, room);
}

FOR_LIBFUZZER int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    chosen()->run(data, bytes);
    return 0;
}
