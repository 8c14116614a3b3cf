/* What opening learns about the data: each source's files, size, share and fingerprint. It is the
 * same on every rank, and never changes after. */
#ifndef RUNTIME_CATALOG_H
#define RUNTIME_CATALOG_H

#include "io/corpus.h"
#include "runtime/settings/config.h"
#include "runtime/team.h"
#include "shuffle/stream.h"

typedef struct catalog_source {
    char *name;
    decimal range[2];
} catalog_source;

/* Sources are in the order of their names, in each array and in the corpus. */
typedef struct catalog {
    job_settings job;
    corpus corpus;
    stream_spec spec;
    catalog_source *sources;
    stream_source *stream_sources;
    uint64_t *eos; /* or COUNT_WORD */
    uint64_t *fingerprints;
} catalog;

/* Collective. Every rank lists the files, to check that all see the same ones; they share the work
 * of looking inside. Clear `self` even after a failure. */
riffle_status catalog_open(catalog *self, const riffle_config *config, team *world,
                           riffle_error *err);
void catalog_clear(catalog *self);

/* Collective. Probes each file of a corpus on one rank, tells the others, and measures it. */
riffle_status catalog_probe_together(corpus *files, team *world, riffle_error *err);

#endif
