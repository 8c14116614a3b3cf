/* What people type. Such settings are checked but never opened, since they may name any path. */
#include "runtime/settings/config.h"
#include "runtime/settings/config_check.h"
#include "runtime/settings/config_json.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void check_and_destroy(riffle_config *config) {
    if (succeeds(config_check(config, &problem))) {
        json_decref(config_describe(config));
        json_decref(config_export_sources(config));
    }
    riffle_config_destroy(config);
}

void fuzz_settings(const uint8_t *data, size_t bytes) {
    put_file("typed.yaml", data, bytes);
    riffle_config *config;
    if (succeeds(riffle_config_load("typed.yaml", &config, &problem)))
        check_and_destroy(config);
}

/* The input is lines of KEY=VALUE. */
void fuzz_value(const uint8_t *data, size_t bytes) {
    riffle_config *config;
    char *text = strndup((const char *)data, bytes), *rest = text;
    if (!text || riffle_config_load("job.json", &config, &problem) != RIFFLE_OK)
        abort();
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, "=");
        succeeds(riffle_config_set(config, key, value, &problem));
    }
    check_and_destroy(config);
    free(text);
}

void fuzz_exclude(const uint8_t *data, size_t bytes) {
    put_file("list.jsonl", data, bytes);
    riffle_loader *loader = open_job("exclude.json");
    if (loader)
        take_batches(loader);
    riffle_close(loader);
}

void fuzz_control(const uint8_t *data, size_t bytes) {
    put_file("control.yaml", data, bytes);
    riffle_loader *loader = open_job("job.json");
    riffle_decision decision = RIFFLE_DECISION_INIT;
    /* No content of that file may fail a job. */
    if (!loader || riffle_sync(loader, &decision, &problem) != RIFFLE_OK)
        abort();
    if (decision.weights_changed)
        take_batches(loader);
    riffle_close(loader);
}
