/* Keeps a checkpoint folder to one job, without locks. The saver's thread of each rank that writes
 * calls it by itself, and holds its own copy of the owner file.
 *
 * A killed job cannot be told from a live one without waiting. So a job takes a folder over at its
 * first save, unless someone has written there since it restored, and every later save checks that
 * the folder is still its own. */
#ifndef CKPT_CLAIM_H
#define CKPT_CLAIM_H

#include "ckpt/select.h"

/* What a save brings to the folder. */
typedef struct claim_request {
    const char *dir;
    record *content;         /* gets the generation of its job's other ranks, if that is higher */
    const owner *job;        /* of which only `job` and `who` count */
    const folder_view *view; /* that the loader's last restore had of this folder; or NULL */
} claim_request;

/* Before a save. `held` is the owner file as this rank last saw it, and zeroed at first. */
riffle_status claim_folder(const claim_request *request, owner *held, riffle_error *err);

/* After a save has become durable. Fails if the folder was taken over meanwhile. */
riffle_status claim_confirm(const claim_request *request, owner *held, riffle_error *err);

#endif
