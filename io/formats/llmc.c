/* llm.c's format: a header of 256 int32, which begins with magic, version and count, and then the
 * tokens. They are flat, so it only probes, on any thread, and keeps nothing. */
#include "io/format.h"

#include <inttypes.h>

enum { HEADER_BYTES = 1024, GPT2_MAGIC = 20240520, LLAMA_MAGIC = 20240801, EVAL_MAGIC = 20240522 };

static bool recognises(const probed_file *file) {
    const uint64_t magic = load_little_endian(file->head, 4);
    return magic == GPT2_MAGIC || magic == LLAMA_MAGIC || magic == EVAL_MAGIC;
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    (void)details;
    const uint64_t magic = load_little_endian(file->head, 4),
                   version = load_little_endian(file->head + 4, 4);
    if (magic == EVAL_MAGIC)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "this is an llm.c file of evaluation questions, not of tokens; leave it out");
    if (version != (magic == GPT2_MAGIC ? 1 : 7))
        return cut_short_if(file->bytes < HEADER_BYTES, FAIL(err, RIFFLE_ERR_DATA,
                                                             "an llm.c file of version %" PRIu64
                                                             ", but Riffle knows 1 (uint16) and 7 "
                                                             "(uint32); write it again",
                                                             version));
    layout->tokens = load_little_endian(file->head + 8, 4);
    layout->kind.arrays[PART_TOKENS].encoding.width = magic == GPT2_MAGIC ? 2 : 4;
    layout->offsets[PART_TOKENS] = HEADER_BYTES;
    return format_check_size(file, layout, err);
}

const file_format llmc_format = {.name = "llm.c", .recognises = recognises, .probe = probe};
