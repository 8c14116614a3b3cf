/* The runner that stands in for Criterion's; see criterion/criterion.h. It runs the one test
 * that its last argument names. */
#include "tests/support/in_process/criterion/criterion.h"

#include <string.h>

static fixture entries[4096];
static size_t entry_count;

void fixture_register(fixture entry) {
    entries[entry_count++] = entry;
}

int main(int argc, char **argv) {
    const char *wanted = argv[argc - 1];
    fixture test = {0};
    for (const fixture *entry = entries; entry < entries + entry_count; entry++) {
        const size_t length = strlen(entry->name) + (entry->body != NULL);
        if (strncmp(entry->name, wanted, length) != 0)
            continue;
        test.body = entry->body ? entry->body : test.body;
        test.init = entry->init ? entry->init : test.init;
        test.fini = entry->fini ? entry->fini : test.fini;
    }
    if (!test.body) {
        fprintf(stderr, "there is no test %s\n", wanted);
        return 1;
    }
    if (test.init)
        test.init();
    test.body();
    if (test.fini)
        test.fini();
    return 0;
}
