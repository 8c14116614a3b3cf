#include "runtime/settings/source_files.h"

#include "io/checks/unfinished_names.h"
#include "io/corpus.h"

#include <string.h>

read_options source_read_options(const source_settings *source) {
    read_options options = {.dataset = source->dataset,
                            .dtype = source->dtype,
                            .ignores_mask = source->loss_mask == false,
                            .allows_partial_mask = source->partial_mask == true,
                            .knows_mask_sense = source->invert_mask != CHOICE_UNSET,
                            .inverts_mask = source->invert_mask == true,
                            .ignore_label = source->ignore_label};
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        const part_setting *given = &source->parts[part];
        const bool is_off = path_setting_is_none(&given->path) ||
                            (given->dataset && strcasecmp(given->dataset, "none") == 0);
        options.parts[part] = is_off ? (part_choice){.is_off = true}
                                     : (part_choice){.dataset = given->dataset,
                                                     .is_in_files = given->path.patterns.count > 0};
    }
    return options;
}

riffle_status source_list_paths(const path_setting *path, listing *files, riffle_error *err) {
    files->may_be_expanded = path->patterns.count > 1;
    for (size_t i = 0; i < path->patterns.count && files->files.count <= CORPUS_FILES_MAX; i++)
        TRY(listing_add(files, path->base, path->patterns.items[i], err));
    return RIFFLE_OK;
}

static riffle_status list_part(const source_settings *source, file_part part, listing *files,
                               riffle_error *err) {
    riffle_status status = source_list_paths(&source->parts[part].path, files, err);
    if (status == RIFFLE_OK)
        status = listing_sort(files, err);
    if (status == RIFFLE_OK && files->grows)
        status = unfinished_drop_temporary(files, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "`%s_path`: ", part_keys[part]);
    return status;
}

riffle_status source_pair_files(const source_settings *source, const read_options *options,
                                listing *files, folder_cache *folders, riffle_error *err) {
    listing named[PART_INDEX] = {0};
    riffle_status status = files->grows ? unfinished_drop_temporary(files, err) : RIFFLE_OK;
    for (file_part part = PART_MASK; part < PART_INDEX && status == RIFFLE_OK; part++)
        if (options->parts[part].is_in_files) {
            named[part] = (listing){.folders = folders, .grows = files->grows};
            status = list_part(source, part, &named[part], err);
        }
    if (status == RIFFLE_OK)
        status = pairing_run(files, named, options, folders, err);
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        listing_clear(&named[part]);
    return status;
}
