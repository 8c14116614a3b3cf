#include "io/hdf5/side_names.h"

#include "base/arithmetic.h"
#include "io/formats/native.h"
#include "io/hdf5/lock.h"

#include <stdio.h>
#include <string.h>

static const struct known_name {
    const char *name;
    file_part part;
    bool is_fallback; /* loses to another name of its part; any other two are an error */
} known[] = {{NATIVE_MASK, PART_MASK, false},        {"completion_mask", PART_MASK, false},
             {"assistant_masks", PART_MASK, false},  {"assistant_mask", PART_MASK, false},
             {"label_mask", PART_MASK, false},       {"labels_mask", PART_MASK, false},
             {"input_mask", PART_MASK, true},        {NATIVE_LABELS, PART_LABELS, false},
             {NATIVE_PADDING, PART_PADDING, false},  {"position_ids", PART_POSITIONS, false},
             {"pos_ids", PART_POSITIONS, true},      {"positions", PART_POSITIONS, true},
             {NATIVE_STARTS, PART_POSITIONS, false}, {NATIVE_OFFSETS, PART_INDEX, false}};

file_part hdf5_part_by_name(const char *name) {
    for (file_part part = 0; part < (file_part)NATIVE_PARTS; part++)
        if (strcmp(name, native_checksum_names[part]) == 0)
            return PART_INDEX;
    for (size_t index = 0; index < LENGTH_OF(known); index++)
        if (strcasecmp(known[index].name, name) == 0)
            return known[index].part;
    return PART_TOKENS;
}

/* The other members of the tokens' group, by their whole names. */
typedef struct siblings {
    const hdf5_dataset *tokens;
    string_list *names;
    riffle_error *err;
} siblings;

static int group_length(const hdf5_dataset *tokens) {
    return (int)(basename(tokens->name) - tokens->name);
}

static herr_t add_sibling(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    (void)group, (void)link;
    siblings *self = context;
    if (strcmp(name, basename(self->tokens->name)) == 0)
        return 0;
    return string_list_add(self->names, self->err, "%.*s%s", group_length(self->tokens),
                           self->tokens->name, name) != RIFFLE_OK;
}

riffle_status hdf5_list_siblings(const hdf5_dataset *tokens, string_list *names,
                                 riffle_error *err) {
    char group[HDF5_NAME_BYTES];
    snprintf(group, sizeof group, "%.*s", group_length(tokens), tokens->name);
    siblings found = {tokens, names, err};
    const herr_t result = H5Literate_by_name(tokens->file, group, H5_INDEX_NAME, H5_ITER_INC, NULL,
                                             add_sibling, &found, H5P_DEFAULT);
    if (result < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA, "the file is damaged: cannot list its datasets");
    return result == 0 ? RIFFLE_OK : RIFFLE_ERR_MEMORY;
}

/* A name without a leading slash is looked for beside the tokens, and then from the root. */
static void resolve_named(const hdf5_dataset *tokens, const char *name, char out[HDF5_NAME_BYTES]) {
    snprintf(out, HDF5_NAME_BYTES, "%.*s%s", name[0] == '/' ? 0 : group_length(tokens),
             tokens->name, name);
    if (name[0] != '/' && H5Lexists(tokens->file, out, H5P_DEFAULT) <= 0)
        snprintf(out, HDF5_NAME_BYTES, "/%s", name);
}

static const char *sibling_called(const string_list *names, size_t index) {
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(basename(names->items[i]), known[index].name) == 0)
            return names->items[i];
    return NULL;
}

bool hdf5_is_named(const read_options *options, const char *name) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (options->parts[part].dataset &&
            strcmp(basename(options->parts[part].dataset), basename(name)) == 0)
            return true;
    return false;
}

riffle_status hdf5_find_side_name(const hdf5_dataset *tokens, const string_list *names,
                                  const read_options *options, file_part part,
                                  char path[HDF5_NAME_BYTES], riffle_error *err) {
    *path = '\0';
    if (part < PART_INDEX && options->parts[part].dataset) {
        resolve_named(tokens, options->parts[part].dataset, path);
        return RIFFLE_OK;
    }
    for (size_t index = 0; index < LENGTH_OF(known); index++) {
        const char *name = known[index].part == part ? sibling_called(names, index) : NULL;
        if (!name || (*path && known[index].is_fallback) || hdf5_is_named(options, name))
            continue;
        if (*path)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "both %s and %s could be its %s; name one with `%s_dataset`", path, name,
                        part_keys[part], part_keys[part]);
        snprintf(path, HDF5_NAME_BYTES, "%s", name);
    }
    return RIFFLE_OK;
}
