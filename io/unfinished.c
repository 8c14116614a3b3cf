#include "io/unfinished.h"

#include "base/array.h"

#include <stdlib.h>

static const char *const reasons[] = {
    [UNFINISHED_TEMPORARY] = "still has a temporary name",
    [UNFINISHED_GAP] = "is missing from the numbering",
    [UNFINISHED_EMPTY_FOLDER] = "has no token files yet",
    [UNFINISHED_TOKENS] = "has not arrived, though a file that belongs to it has",
    [UNFINISHED_ORPHAN] = "belongs to a token file that has not arrived",
    [UNFINISHED_COMPANION] = "lacks the index, mask or the like that the files before it have",
    [UNFINISHED_UNSEEN] = "is not seen alike by all ranks",
    [UNFINISHED_SHORT] = "is cut short, or a file that belongs to it is",
    [UNFINISHED_CHANGING] = "is still changing",
    [UNFINISHED_PREALLOCATED] = "has zeros where data should be, as a preallocated file has",
    [UNFINISHED_ZEROS] = "has a stretch of zeros, as a preallocated file has",
    [UNFINISHED_OPEN] = "has not been closed by its writer"};

riffle_status unfinished_set(unfinished_file *self, const char *path, unfinished_reason reason,
                             riffle_error *err) {
    char *copy;
    TRY(string_copy(&copy, path, err));
    free(self->path);
    *self = (unfinished_file){copy, reason};
    return RIFFLE_OK;
}

bool unfinished_describe(const unfinished_file *self, const char *lead, riffle_error *text) {
    if (!self->path)
        return false;
    const bool may_be_meant = self->reason == UNFINISHED_GAP || self->reason == UNFINISHED_ZEROS ||
                              self->reason == UNFINISHED_OPEN;
    error_append(text, "%s%s %s, so it is left out%s until a resume finds it whole%s", lead,
                 self->path, reasons[self->reason],
                 self->reason == UNFINISHED_ORPHAN ? "" : ", with all files after it,",
                 may_be_meant ? "; if it is meant to be so, name the files in a list" : "");
    return true;
}

riffle_status unfinished_refuse(const unfinished_file *self, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s %s, and no whole file comes before it; wait until it is finished", self->path,
                reasons[self->reason]);
}
