/* Limits that would take too long to reach with real files. */
#include "io/corpus.h"
#include "tests/support/workspace.h"

Test(limits, a_file_too_many_is_refused_before_any_name_is_looked_at) {
    corpus files = {0};
    listing names = {.files.count = 4000001};
    cr_assert_neq(corpus_add_source(&files, &names, &(read_options){0}, &problem), RIFFLE_OK);
    cr_assert_not_null(strstr(problem.message, "more than 4000000 files"), "%s", problem.message);
    corpus_clear(&files);
}
