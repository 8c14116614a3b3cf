#include "runtime/mpi/same_everywhere.h"

#include "ckpt/json_parts.h"

#include <stdlib.h>

static const char *first_difference(json_t *values, const json_t *others) {
    const char *key;
    json_t *value;
    json_object_foreach(values, key, value) {
        if (!json_equal(value, json_object_get(others, key)))
            return key;
    }
    return NULL;
}

static riffle_status compare(json_t *mine, const char *their_text, const char *advice,
                             riffle_error *err) {
    json_t *theirs = json_loads(their_text, 0, NULL);
    if (!theirs)
        return FAIL_MEMORY(err);
    const char *key = first_difference(mine, theirs);
    if (!key)
        key = first_difference(theirs, mine);
    riffle_status status = RIFFLE_OK;
    if (key)
        status = FAIL(err, RIFFLE_ERR_SETTINGS, "`%s` is %s here, but %s on rank 0; %s", key,
                      text_at(mine, key), text_at(theirs, key), advice);
    json_decref(theirs);
    return status;
}

riffle_status same_everywhere(communicator *comm, json_t *values, const char *advice,
                              riffle_error *err) {
    char *text = comm->rank == 0 && values ? json_dumps(values, JSON_COMPACT) : NULL;
    const bool ready = values && (text || comm->rank != 0);
    riffle_status status = comm_agree(comm, ready ? RIFFLE_OK : FAIL_MEMORY(err), err);
    if (status == RIFFLE_OK)
        status = comm_broadcast_text(comm, &text, err);
    if (status == RIFFLE_OK)
        status = comm_agree(comm, comm->rank ? compare(values, text, advice, err) : RIFFLE_OK, err);
    free(text);
    json_decref(values);
    return status;
}
