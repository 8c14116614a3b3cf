#include "io/hdf5/attributes.h"

#include "base/arithmetic.h"
#include "io/formats/native.h"
#include "io/hdf5/lock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_BYTES = sizeof((file_details){0}.tokenizer) };

static herr_t read_text(hid_t attribute, hid_t stored, char text[TEXT_BYTES]) {
    const hid_t type = H5Tcopy(stored);
    char *variable = NULL;
    herr_t result;
    if (H5Tis_variable_str(stored) > 0) {
        result = H5Aread(attribute, type, &variable);
        snprintf(text, TEXT_BYTES, "%s", variable ? variable : "");
        H5free_memory(variable);
    } else {
        H5Tset_size(type, TEXT_BYTES);
        H5Tset_strpad(type, H5T_STR_NULLTERM);
        result = H5Aread(attribute, type, text);
    }
    H5Tclose(type);
    return result;
}

/* A single number or string, as text. Leaves `text` empty for any other kind, such as a list. */
static riffle_status read_value(hid_t owner, const char *name, char text[TEXT_BYTES],
                                riffle_error *err) {
    *text = '\0';
    const htri_t exists = H5Aexists(owner, name);
    if (exists == 0)
        return RIFFLE_OK;
    const hid_t attribute = exists > 0 ? H5Aopen(owner, name, H5P_DEFAULT) : H5I_INVALID_HID;
    if (attribute < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA,
                         "cannot read its attributes; it is damaged, or needs a newer HDF5");
    const hid_t space = H5Aget_space(attribute), type = H5Aget_type(attribute);
    const H5T_class_t class =
        H5Sget_simple_extent_npoints(space) == 1 ? H5Tget_class(type) : H5T_NO_CLASS;
    herr_t result = class == H5T_STRING ? read_text(attribute, type, text) : 0;
    if (class == H5T_INTEGER || class == H5T_FLOAT) {
        int64_t number = -1;
        result = H5Aread(attribute, H5T_NATIVE_INT64, &number);
        snprintf(text, TEXT_BYTES, "%" PRId64, number);
    }
    hdf5_release(type);
    hdf5_release(space);
    H5Aclose(attribute);
    if (result < 0)
        return FAIL(err, RIFFLE_ERR_DATA, "its attribute %s is damaged; copy the file again", name);
    return RIFFLE_OK;
}

/* Leaves *value alone unless the attribute is a number of 0 or more. An `eos` may be stored as its
 * spelling, which is of no use here. */
static riffle_status read_number(hid_t owner, const char *name, int64_t *value, riffle_error *err) {
    char text[TEXT_BYTES], *end;
    TRY(read_value(owner, name, text, err));
    const int64_t number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0)
        return RIFFLE_OK;
    if (*value >= 0 && *value != number)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "its attribute %s is %" PRId64 ", but another says %" PRId64 "; mend one", name,
                    number, *value);
    *value = number;
    return RIFFLE_OK;
}

static riffle_status read_tokenizer(hid_t owner, file_details *details, riffle_error *err) {
    static const char *const eos_names[] = {"eos", "eos_id", "eos_token_id"};
    for (size_t i = 0; i < LENGTH_OF(eos_names); i++)
        TRY(read_number(owner, eos_names[i], &details->eos, err));
    TRY(read_number(owner, "vocab_size", &details->vocab_size, err));
    return *details->tokenizer ? RIFFLE_OK
                               : read_value(owner, "tokenizer", details->tokenizer, err);
}

riffle_status hdf5_attributes_read(const hdf5_dataset *tokens, file_details *details,
                                   riffle_error *err) {
    const hid_t file = tokens->file;
    TRY(read_number(file, NATIVE_VERSION_ATTRIBUTE, &details->native_version, err));
    if (details->native_version > NATIVE_VERSION)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "it has format version %" PRId64 ", and this Riffle reads up to %d; upgrade",
                    details->native_version, NATIVE_VERSION);
    TRY(read_number(file, "checksum_block_tokens", &details->checksum_block_tokens, err));
    TRY(read_value(file, "tokenizer_hash", details->tokenizer_hash, err));
    TRY(read_tokenizer(file, details, err));
    return read_tokenizer(tokens->data, details, err);
}
