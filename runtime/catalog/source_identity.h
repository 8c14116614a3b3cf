/* What makes a source the same source: its content, and every setting that decides its samples and
 * their order. A saved state holds the job's part once, and each source's own as its `content`. */
#ifndef RUNTIME_CATALOG_SOURCE_IDENTITY_H
#define RUNTIME_CATALOG_SOURCE_IDENTITY_H

#include "runtime/catalog/catalog.h"

/* All four give NULL when out of memory. */
json_t *identity_job_part(const stream_source *source);
json_t *identity_own_part(const catalog *catalog, uint32_t source);

/* Both parts as one text, which is equal for equal sources. The caller frees it. */
char *identity_of_source(const catalog *catalog, uint32_t source);
char *identity_of_parts(const json_t *job_part, const json_t *own_part);

/* The settings that decide a source's labels and sequences, but not its order. A resume may change
 * them, and a replay must follow that. */
void identity_labelling(const catalog *catalog, uint32_t source, char text[LABELLING_SIZE]);

/* For a source's settings from a journal, with the labelling that was saved beside them. A line
 * without `keep_unlabelled` was written when fewer masks and no position ids were read, and gets
 * the settings that give the same samples now. False when out of memory. */
bool identity_upgrade_settings(json_t *source, const char *labelling);

/* Fails, naming a difference between two such texts. */
riffle_status identity_refuse(const char *today, const char *saved, riffle_error *err);

#endif
