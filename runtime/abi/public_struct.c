#include "runtime/abi/public_struct.h"

#include "riffle_files.h"

#include <string.h>

/* `first_size` is that of the release which brought the struct, and never changes. */
static const struct {
    const char *macro;
    size_t first_size, size;
} structs[] = {
    [STRUCT_BATCH] = {"RIFFLE_BATCH_INIT", 104, sizeof(riffle_batch)},
    [STRUCT_COLLECTIVES] = {"RIFFLE_COLLECTIVES_INIT", 40, sizeof(riffle_collectives)},
    [STRUCT_COORDINATES] = {"RIFFLE_COORDINATES_INIT", 40, sizeof(riffle_coordinates)},
    [STRUCT_DECISION] = {"RIFFLE_DECISION_INIT", 16, sizeof(riffle_decision)},
    [STRUCT_DOCUMENTS] = {"RIFFLE_DOCUMENTS_INIT", 56, sizeof(riffle_documents)},
    [STRUCT_INFO] = {"RIFFLE_INFO_INIT", 120, sizeof(riffle_info)},
    [STRUCT_QUERY] = {"RIFFLE_QUERY_INIT", 40, sizeof(riffle_query)},
    [STRUCT_READER] = {"RIFFLE_READER_INIT", 64, sizeof(riffle_reader)},
    [STRUCT_SOURCE_INFO] = {"RIFFLE_SOURCE_INFO_INIT", 96, sizeof(riffle_source_info)},
    [STRUCT_STATISTICS] = {"RIFFLE_STATISTICS_INIT", 88, sizeof(riffle_statistics)},
    [STRUCT_WRITER_OPTIONS] = {"RIFFLE_WRITER_OPTIONS_INIT", 40, sizeof(riffle_writer_options)},
    [STRUCT_WRITTEN] = {"RIFFLE_WRITTEN_INIT", 32, sizeof(riffle_written)}};

riffle_status public_struct_read(public_struct kind, const void *given, void *whole,
                                 riffle_error *err) {
    const size_t size = *(const size_t *)given, known = structs[kind].size;
    memset(whole, 0, known);
    if (size < structs[kind].first_size || size > known || size % sizeof size != 0)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "a struct has `size` %zu, not %zu; start it from %s, with the header of this "
                    "library's version or an older one",
                    size, known, structs[kind].macro);
    memcpy(whole, given, size);
    return RIFFLE_OK;
}

void public_struct_write(void *given, const void *whole) {
    const size_t size = *(const size_t *)given;
    memcpy((char *)given + sizeof size, (const char *)whole + sizeof size, size - sizeof size);
}
