#include "cuda/fanout.h"

#include <stdio.h>

int main(void) {
    fanout *loaded;
    riffle_error err;
    if (fanout_create(1, &loaded, &err) != RIFFLE_OK) {
        puts(err.message);
        return 1;
    }
    fanout_destroy(loaded);
    return 0;
}
