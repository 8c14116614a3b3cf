/* Finds each NCCL function that Riffle calls in the real library, which takes no GPU. */
#include "cuda/fanout.h"

#include <stdio.h>

int main(void) {
    fanout *loaded;
    riffle_error err;
    if (fanout_create(1, true, &loaded, &err) != RIFFLE_OK) {
        puts(err.message);
        return 1;
    }
    return fanout_destroy(loaded, &err) != RIFFLE_OK;
}
