#include "io/checks/corpus_notices.h"

#include "base/arithmetic.h"
#include "io/names.h"

#include <inttypes.h>
#include <stdatomic.h>

/* If more files than this have zeros, those are more likely padding than damage. */
enum { ZERO_NOTICES_MAX = 8 };

/* What a file's zeros_at becomes once it has had its notice. */
#define ZEROS_REPORTED UINT64_MAX

static bool is_held_out(const char *path) {
    return name_has_word(path, "val") || name_has_word(path, "valid") ||
           name_has_word(path, "validation") || name_has_word(path, "test");
}

static void warn_of_splits(const token_file *files, size_t count, const notifier *notices) {
    const token_file *training = NULL, *held_out = NULL;
    for (const token_file *file = files; file < files + count && !training; file++)
        if (file->group && name_has_word(file->path, "train"))
            training = file;
    for (const token_file *file = files; file < files + count && training && !held_out; file++)
        if (file->group == training->group && is_held_out(file->path) &&
            !name_has_word(file->path, "train"))
            held_out = file;
    if (held_out)
        notify(notices,
               "%s and %s are read as one, though they are named like two splits; to keep them "
               "apart, use a glob such as *train*",
               training->path, held_out->path);
}

static void warn_of_source(const token_file *files, size_t count, const notifier *notices) {
    const token_file *named = NULL;
    bool has_warned = false;
    for (const token_file *file = files; file < files + count; file++) {
        const file_kind *kind = file->kind;
        if (kind->has_holes)
            notify(notices,
                   "%s: some of its chunks were never written, and reading one is an error; "
                   "check the job that wrote it",
                   file->path);
        if (kind->dataset_hash && !named)
            named = file;
        if (kind->dataset_hash && kind->dataset_hash != named->kind->dataset_hash && !has_warned) {
            notify(notices,
                   "%s and %s keep their tokens under different names; check both with `riffle "
                   "inspect`",
                   named->path, file->path);
            has_warned = true;
        }
    }
}

void corpus_warn(const corpus *self, const notifier *notices) {
    for (const corpus_source *source = self->sources.items;
         source < self->sources.items + self->sources.count; source++) {
        warn_of_source(self->files.items + source->first_file, source->file_count, notices);
        warn_of_splits(self->files.items + source->first_file, source->file_count, notices);
    }
}

/* These two set the only fields that change after opening. */

void corpus_note_touched(const corpus *self, size_t file) {
    if (self->touched_file == 0)
        ((corpus *)self)->touched_file = file + 1;
}

void corpus_note_zeros(const corpus *self, size_t file, uint64_t token) {
    if (atomic_compare_exchange_strong(&self->files.items[file].zeros_at, &(uint64_t){0},
                                       token + 1))
        ((corpus *)self)->files_with_zeros++;
}

static void warn_of_zeros(corpus *self, read_notices_given *given, const notifier *notices) {
    for (token_file *file = self->files.items;
         file < self->files.items + self->files.count && given->files_with_zeros < ZERO_NOTICES_MAX;
         file++) {
        const uint64_t at = file->zeros_at;
        if (at == 0 || at == ZEROS_REPORTED)
            continue;
        file->zeros_at = ZEROS_REPORTED;
        notify(notices,
               "%s: it has a long run of zero bytes at token %" PRIu64 ", as an interrupted copy "
               "leaves, and no checksums to tell; unless that is padding, copy it again%s",
               file->path, at - 1,
               ++given->files_with_zeros == ZERO_NOTICES_MAX ? ". Other such files get no notice"
                                                             : "");
    }
}

void corpus_warn_of_reads(corpus *self, read_notices_given *given, const notifier *notices) {
    if (given->files_with_zeros < min_u64(self->files_with_zeros, ZERO_NOTICES_MAX))
        warn_of_zeros(self, given, notices);
    const size_t touched = self->touched_file;
    if (touched == 0 || given->touch) /* once, since a `touch` usually covers all files */
        return;
    given->touch = true;
    notify(notices,
           "%s: its time of change is new, as after a `touch`; its size and sampled blocks are "
           "the same, so it is read on. Other such files get no notice",
           self->files.items[touched - 1].path);
}
