#include "io/pairing.h"

#include "base/arithmetic.h"
#include "io/checks/one_kind.h"
#include "io/checks/unfinished_names.h"
#include "io/format_table.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct pairing {
    listing *files;
    const read_options *options;
    void *claims;                     /* a tsearch tree, by path */
    listed_file *file;                /* whose siblings are being visited */
    bool has_claimed[PART_INDEX + 1]; /* by file_part: some token file has such a sibling */
    char orphan[PATH_MAX];            /* see drop_orphans */
} pairing;

/* A file that belongs to a token file, and so is none itself. */
typedef struct claim {
    const char *path;
    const char *reason; /* for leaving it out; NULL if it is used */
    bool is_named;      /* in the settings */
} claim;

static int by_claimed_path(const void *a, const void *b) {
    return strcmp(((const claim *)a)->path, ((const claim *)b)->path);
}

static const claim *claim_of(const pairing *self, const char *path) {
    claim **found = tfind(&(claim){.path = path}, &self->claims, by_claimed_path);
    return found ? *found : NULL;
}

/* The claim's path is not copied, so it must outlast the tree. */
static riffle_status add_claim(pairing *self, claim wanted, riffle_error *err) {
    if (claim_of(self, wanted.path))
        return RIFFLE_OK;
    claim *fresh = malloc(sizeof *fresh);
    if (fresh)
        *fresh = wanted;
    if (fresh && tsearch(fresh, &self->claims, by_claimed_path))
        return RIFFLE_OK;
    free(fresh);
    return FAIL_MEMORY(err);
}

static riffle_status refuse_ambiguous(const listed_file *file, const sibling *other,
                                      riffle_error *err) {
    const char *key = part_keys[other->meaning.part];
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s looks like the %s of %s; if it is, name it in `%s_path`, and else set that to "
                "none",
                other->path, key, basename(file->path), key);
}

/* An HDF5 file can hold its own mask. So one whose name mentions a mask may well have tokens
 * too. */
static bool has_own_tokens(const char *path, const read_options *options) {
    const read_options plain = {
        .dataset = options->dataset, .dtype = DTYPE_UNSET, .ignores_mask = true};
    file_layout layout;
    file_details details;
    return name_is_hdf5(path) &&
           format_probe(path, &plain, &layout, &details, &(riffle_error){0}) == RIFFLE_OK &&
           (layout.kind.planes > 1 || name_has_word(details.dataset, "tokens") ||
            name_has_word(details.dataset, "ids"));
}

static riffle_status pair_with(void *context, const sibling *other, bool is_exact,
                               riffle_error *err) {
    pairing *self = context;
    listed_file *file = self->file;
    const file_part part = other->meaning.part;
    /* A plot such as loss.png is no companion. */
    if (!names_end_alike(other->path, file->path) && !names_end_alike(other->path, ".npy") &&
        !names_end_alike(other->path, ".bin") && !name_is_hdf5(other->path))
        return RIFFLE_OK;
    const claim *earlier = claim_of(self, other->path);
    if ((earlier && earlier->is_named) || has_own_tokens(other->path, self->options))
        return RIFFLE_OK;
    self->has_claimed[part] = true;
    if (part == PART_INDEX)
        return add_claim(self, (claim){other->path, "an index, or lengths", false}, err);
    if (!options_want(self->options, part) || self->options->parts[part].is_in_files)
        return add_claim(
            self, (claim){other->path, "a mask or the like, which the settings pass over", false},
            err);
    if (!is_exact || !other->meaning.is_certain || file->companions[part] ||
        name_is_hdf5(file->path) || name_is_hdf5(other->path))
        return refuse_ambiguous(file, other, err);
    TRY(string_copy(&file->companions[part], other->path, err));
    return add_claim(self, (claim){.path = other->path}, err);
}

static riffle_status drop_claimed(pairing *self, riffle_error *err) {
    listing *files = self->files;
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < files->files.count && status == RIFFLE_OK; i++) {
        const claim *found = claim_of(self, files->files.items[i].path);
        if (found)
            status = listing_drop(files, &files->files.items[i], found->reason, err);
    }
    listing_compact(files);
    return status;
}

/* In a growing source, a companion may arrive before its token file. */
static riffle_status drop_orphans(pairing *self, riffle_error *err) {
    listing *files = self->files;
    for (size_t i = files->files.count; i-- > 0;) {
        listed_file *file = &files->files.items[i];
        if (file->group == 0 || name_is_hdf5(file->path) ||
            !self->has_claimed[name_of_file(file->path).part])
            continue;
        snprintf(self->orphan, sizeof self->orphan, "%s", file->path);
        TRY(listing_drop(files, file, NULL, err));
    }
    listing_compact(files);
    return RIFFLE_OK;
}

/* A file, and what it is paired by. */
typedef struct ranked_file {
    uint64_t key, number;
    listed_file *file;
} ranked_file;

static int by_rank(const void *a, const void *b) {
    const ranked_file *x = a, *y = b;
    const int order =
        x->key != y->key ? compare_u64(x->key, y->key) : compare_u64(x->number, y->number);
    return order ? order : names_compare(x->file->path, y->file->path);
}

static bool is_all_named(const listing *files) {
    for (size_t i = 0; i < files->files.count; i++)
        if (files->files.items[i].group != 0)
            return false;
    return true;
}

static void rank_files(const listing *files, bool by_key, bool as_given, ranked_file *out) {
    for (size_t i = 0; i < files->files.count; i++) {
        listed_file *file = &files->files.items[i];
        out[i] = (ranked_file){by_key ? name_of_file(file->path).key : 0,
                               as_given ? file->number : 0, file};
    }
    qsort(out, files->files.count, sizeof *out, by_rank);
}

/* Pairs the token files with the files that the user named for a part. If all their names match, it
 * goes by name, since sorting would mislead: web_edu_mask sorts before web_mask, but web_edu after
 * web. Otherwise lists pair in the order given, and folders and globs in natural order. */
static riffle_status attach_named(listing *files, const listing *named, file_part part,
                                  riffle_error *err) {
    const size_t count = files->files.count;
    if (named->files.count != count)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%s_path` gives %zu file%s for %zu of tokens; give one for each",
                    part_keys[part], named->files.count, named->files.count == 1 ? "" : "s", count);
    ranked_file *ours = calloc(2 * count, sizeof *ours);
    if (!ours)
        return FAIL_MEMORY(err);
    ranked_file *theirs = ours + count;
    const bool as_given = is_all_named(files) && is_all_named(named);
    bool names_pair = false;
    for (int by_key = 1; by_key >= 0 && !names_pair; by_key--) {
        rank_files(files, by_key, as_given, ours);
        rank_files(named, by_key, as_given, theirs);
        names_pair = true;
        for (size_t i = 0; i < count; i++)
            names_pair &= ours[i].key == theirs[i].key;
    }
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < count && status == RIFFLE_OK; i++)
        status = string_copy(&ours[i].file->companions[part], theirs[i].file->path, err);
    free(ours);
    return status;
}

static riffle_status run(pairing *self, listing named[PART_INDEX], folder_cache *folders,
                         riffle_error *err) {
    listing *files = self->files;
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        for (size_t i = 0; i < named[part].files.count; i++)
            TRY(add_claim(self, (claim){named[part].files.items[i].path, NULL, true}, err));
    TRY(drop_claimed(self, err));
    if (files->files.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "all its files are named as masks or labels too; name the tokens apart");
    for (size_t i = 0; i < files->files.count && !files->is_of_text; i++) {
        self->file = &files->files.items[i];
        TRY(siblings_visit(folders, self->file->path, pair_with, self, err));
    }
    TRY(drop_claimed(self, err));
    if (files->grows)
        TRY(drop_orphans(self, err));
    TRY(one_kind_check(files, err));
    if (files->grows)
        TRY(unfinished_end_listings(files, named, err));
    /* An orphan's name does not tell where its token file will sort, so it ends nothing. */
    if (*self->orphan && !files->unfinished.path)
        TRY(listing_note_unfinished(files, self->orphan, UNFINISHED_ORPHAN, err));
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (named[part].files.count > 0 && options_want(self->options, part))
            TRY(attach_named(files, &named[part], part, err));
    return RIFFLE_OK;
}

riffle_status pairing_run(listing *files, listing named[PART_INDEX], const read_options *options,
                          folder_cache *folders, riffle_error *err) {
    pairing self = {.files = files, .options = options};
    const riffle_status status = run(&self, named, folders, err);
    tdestroy(self.claims, free);
    return status;
}
