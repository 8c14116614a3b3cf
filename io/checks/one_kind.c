#include "io/checks/one_kind.h"

#include "io/format_table.h"
#include "io/names.h"

#include <stdlib.h>

/* If either is in a format that Riffle does not read, saying so helps the user more. */
static riffle_status refuse_kinds(const char *a, const char *b, riffle_error *err) {
    TRY(format_refuse_foreign(a, err));
    TRY(format_refuse_foreign(b, err));
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s and %s look like different kinds of file; move one away, or name the token "
                "files with a narrower glob or a list",
                a, b);
}

/* The part that a file's name or its folder's name suggests, unless the reference file's name
 * suggests one too. */
static file_part part_by_name(const listed_file *file, const listed_file *reference) {
    /* In HDF5, the datasets' names tell more than the file's. */
    const file_part own = name_is_hdf5(file->path) ? PART_TOKENS : name_of_file(file->path).part;
    if (own != PART_TOKENS && name_of_file(reference->path).part == PART_TOKENS)
        return own;
    if (names_share_folder(file->path, reference->path) ||
        name_of_folder_of(reference->path).part != PART_TOKENS)
        return PART_TOKENS;
    return name_of_folder_of(file->path).part;
}

/* `reference` is a token file of the same folder or glob, or for a file that was named, another
 * named one. A list of names is often a glob that the shell has expanded, so caches are dropped
 * from it too. */
static riffle_status check_kind(listing *files, listed_file *file, const listed_file *reference,
                                riffle_error *err) {
    const name_meaning meaning = name_of_file(file->path);
    const bool ends_alike = names_end_alike(file->path, reference->path);
    if (meaning.part == PART_INDEX && meaning.is_certain && !ends_alike &&
        (file->group != 0 || names_share_folder(file->path, reference->path)))
        return listing_drop(files, file, "an index or a cache", err);
    if (file->group == 0)
        return RIFFLE_OK;
    if (!ends_alike)
        return refuse_kinds(reference->path, file->path, err);
    const file_part part = part_by_name(file, reference);
    if (part == PART_TOKENS)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s is named like %s, but of no token file here; move it away, or if it holds "
                "tokens, name it on its own in a list",
                file->path, part == PART_INDEX ? "an index" : part_keys[part]);
}

/* 0 if neither its name nor its folder's says that it holds something other than tokens. */
static int unlikeness_of(const listed_file *file) {
    return 2 * (name_of_file(file->path).part != PART_TOKENS) +
           (name_of_folder_of(file->path).part != PART_TOKENS);
}

/* The file of a folder or glob that is most surely of tokens. */
typedef struct group_reference {
    const listed_file *file;
    int unlikeness;
} group_reference;

riffle_status one_kind_check(listing *files, riffle_error *err) {
    group_reference *references = calloc(files->groups + 1, sizeof *references);
    if (!references)
        return FAIL_MEMORY(err);
    listed_file *all = files->files.items, *end = all + files->files.count;
    for (listed_file *file = all; file < end; file++) {
        group_reference *best = &references[file->group];
        if (!best->file || (best->unlikeness > 0 && unlikeness_of(file) < best->unlikeness))
            *best = (group_reference){file, unlikeness_of(file)};
    }
    riffle_status status = RIFFLE_OK;
    for (listed_file *file = all; file < end && status == RIFFLE_OK; file++)
        if (references[file->group].file && file != references[file->group].file)
            status = check_kind(files, file, references[file->group].file, err);
    free(references);
    listing_compact(files);
    return status;
}
