/* Tells whether a source's files have changed places or content since a save.
 *
 * A source's fingerprint must not depend on how it is cut into files, so it samples at most 32 of
 * them. Where the files have the same token counts as at the save, a few tokens of every file can
 * be compared too. A checkpoint holds hashes of those, for up to 32 runs of files.
 *
 * These only read the catalog, so any thread may call them. */
#ifndef RUNTIME_CATALOG_FILE_ORDER_H
#define RUNTIME_CATALOG_FILE_ORDER_H

#include "runtime/catalog/catalog.h"

/* Needs every file's layout, and the source's fingerprint. */
void file_order_describe(const catalog *catalog, uint32_t source, file_order *out);

/* Refuses a source whose files have the token counts in `saved`, but other tokens. */
riffle_status file_order_check(const catalog *catalog, uint32_t source, const file_order *saved,
                               riffle_error *err);

#endif
