/* Stands in for fanout.c where there is no nccl.h. Creating fails, so the rest is never reached. */
#include "cuda/fanout.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static riffle_status absent(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_NCCL,
                "this Riffle was built without NCCL; build it again with NCCL_HOME set to the "
                "folder of include/nccl.h");
}

riffle_status fanout_create(uint64_t timeout, bool to_adopt, fanout **out, riffle_error *err) {
    return absent(err);
}

riffle_status fanout_destroy(fanout *self, riffle_error *err) {
    return RIFFLE_OK;
}

riffle_status fanout_make_id(fanout *self, fanout_id *id, riffle_error *err) {
    return absent(err);
}

riffle_status fanout_join(fanout *self, const fanout_id *id, int rank, int size,
                          riffle_error *err) {
    return absent(err);
}

riffle_status fanout_adopt(fanout *self, void *comm, int size, riffle_error *err) {
    return absent(err);
}

int fanout_rank(const fanout *self) {
    return 0;
}

riffle_status fanout_set_root(fanout *self, int root, int group_id, riffle_error *err) {
    return absent(err);
}

riffle_status fanout_broadcast(fanout *self, void *memory, size_t bytes, void *stream,
                               riffle_error *err) {
    return absent(err);
}
