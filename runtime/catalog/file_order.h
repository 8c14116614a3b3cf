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

/* Of the files that lie within `tokens`. Needs every file's layout. */
void file_order_describe(const catalog *catalog, uint32_t source, span tokens, file_order *out);

/* Refuses a source whose files within `tokens` have the token counts in `saved`, but other tokens.
 */
riffle_status file_order_check(const catalog *catalog, uint32_t source, span tokens,
                               const file_order *saved, riffle_error *err);

#endif
