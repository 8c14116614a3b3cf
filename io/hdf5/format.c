/* HDF5 as an entry in the table of formats: it recognises and probes a file, and passes reads on to
 * array.h or ragged.h. Any thread may call it. Its handle is that of handle.h. */
#include "base/files.h"
#include "io/formats/native.h"
#include "io/hdf5/array.h"
#include "io/hdf5/attributes.h"
#include "io/hdf5/find_dataset.h"
#include "io/hdf5/handle.h"
#include "io/hdf5/lock.h"
#include "io/hdf5/probe.h"
#include "io/hdf5/ragged.h"
#include "io/hdf5/side_datasets.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

/* A user block moves the signature to 512, 1024, 2048, ... */
static bool find_signature(const probed_file *file, bool may_read) {
    char found[sizeof HDF5_SIGNATURE - 1];
    for (uint64_t at = 0; at + sizeof found <= file->bytes; at = at ? 2 * at : 512) {
        if (!may_read && !stamp_blocks_find(&file->blocks, at, sizeof found))
            continue;
        riffle_error err;
        for (int tries = 1; probed_file_read(file, found, sizeof found, at, &err); tries++)
            if (!file_should_retry(tries))
                return true; /* so that the probe reports the fault */
        if (memcmp(found, HDF5_SIGNATURE, sizeof found) == 0)
            return true;
    }
    return false;
}

static bool recognises(const probed_file *file) {
    return find_signature(file, false);
}

bool hdf5_has_large_user_block(const probed_file *file) {
    return find_signature(file, true);
}

/* Each row of Cerebras's samples has three planes: inputs, mask and labels. Some have two more, for
 * attention spans and position ids. */
static riffle_status describe_planes(hdf5_dataset *dataset, const read_options *options,
                                     file_layout *layout, file_details *details,
                                     riffle_error *err) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        const part_choice *choice = &options->parts[part];
        if (choice->dataset && !choice->is_in_files &&
            strcmp(basename(choice->dataset), basename(dataset->name)) != 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s has its parts as planes, so `%s_dataset` can only name it, or be none",
                        dataset->name, part_keys[part]);
        const bool is_wanted = part == PART_LABELS ? !choice->is_off : options_want(options, part);
        const unsigned plane = hdf5_plane_of(layout, part);
        if (!is_wanted || choice->is_in_files || plane == 0 || plane >= dataset->planes)
            continue;
        layout->kind.arrays[part] = layout->kind.arrays[PART_TOKENS];
        layout->offsets[part] = layout->offsets[PART_TOKENS];
        snprintf(details->parts[part], sizeof *details->parts, "plane %u of each row", plane + 1);
    }
    layout->kind.has_labels = kind_has(&layout->kind, PART_LABELS);
    layout->kind.has_loss_mask = kind_has(&layout->kind, PART_MASK);
    return RIFFLE_OK;
}

static riffle_status describe(hdf5_dataset *dataset, const read_options *options,
                              file_layout *layout, file_details *details, riffle_error *err) {
    layout->tokens = dataset->tokens;
    layout->kind.dimensions = (uint8_t)dataset->dimensions;
    layout->kind.planes = (uint8_t)dataset->planes;
    layout->kind.dataset_hash = XXH3_64bits(dataset->name, strlen(dataset->name));
    memcpy(details->dataset, dataset->name, sizeof details->dataset);
    TRY(hdf5_attributes_read(dataset, details, err));
    TRY(hdf5_storage_probe(dataset, layout, &layout->kind.arrays[PART_TOKENS],
                           &layout->offsets[PART_TOKENS], details, err));
    if (dataset->is_ragged) {
        layout->kind.has_ragged_rows = true;
        layout->kind.bounds = BOUNDS_OFFSETS;
        layout->documents = dataset->columns;
        layout->kind.arrays[PART_INDEX] =
            (stored_array){.encoding.width = 8, .storage = STORAGE_OTHER};
    } else if (dataset->dimensions > 1) {
        layout->kind.bounds = BOUNDS_ROWS;
        layout->documents = dataset->rows;
        layout->kind.row_tokens = dataset->columns;
    }
    if (options->holds != PART_TOKENS)
        return RIFFLE_OK;
    layout->kind.checksummed_parts = details->checksum_block_tokens == NATIVE_BLOCK_TOKENS &&
                                     strcmp(dataset->name, "/" NATIVE_TOKENS) == 0;
    return (dataset->planes == 1 ? hdf5_side_datasets_probe
                                 : describe_planes)(dataset, options, layout, details, err);
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    hdf5_dataset dataset;
    hdf5_lock();
    riffle_status status =
        hdf5_find_dataset(&dataset, file->path, file->fd, file->options, H5P_DEFAULT, 8 * MIB, err);
    if (status == RIFFLE_OK)
        status = describe(&dataset, file->options, layout, details, err);
    if (hdf5_check_reads(err) != RIFFLE_OK)
        status = RIFFLE_ERR_IO;
    hdf5_dataset_close(&dataset);
    hdf5_unlock();
    TRY(status);
    return layout->kind.has_ragged_rows ? hdf5_ragged_count(file, layout, err) : RIFFLE_OK;
}

static riffle_status read_values(open_file *file, file_part part, const token_range *ranges,
                                 size_t count, riffle_error *err) {
    return (file->layout->kind.has_ragged_rows ? hdf5_ragged_read
                                               : hdf5_array_read)(file, part, ranges, count, err);
}

const file_format hdf5_format = {.name = "hdf5",
                                 .recognises = recognises,
                                 .probe = probe,
                                 .read = read_values,
                                 .close = hdf5_handle_close,
                                 .memory = hdf5_handle_memory};
