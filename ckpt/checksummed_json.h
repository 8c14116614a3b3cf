/* A JSON object with a checksum, so that damage to a checkpoint, the owner file or a journal's line
 * is noticed. Any thread may call this, and it keeps nothing. */
#ifndef CKPT_CHECKSUMMED_JSON_H
#define CKPT_CHECKSUMMED_JSON_H

#include "base/error.h"

#include <jansson.h>

/* Adds the checksum to `document`, and dumps it with jansson's `flags`. The caller frees *text,
 * which ends in a line break and a NUL. The document must hold no real number, since the checksum
 * would then depend on how a version of jansson prints it. */
riffle_status checksummed_json_encode(json_t *document, size_t flags, char **text,
                                      riffle_error *err);

/* Any damage is RIFFLE_ERR_CHECKPOINT. The document comes back without its checksum. */
riffle_status checksummed_json_decode(const char *text, size_t bytes, json_t **document,
                                      riffle_error *err);

#endif
