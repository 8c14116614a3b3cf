#include "io/formats/foreign.h"

#include "base/arithmetic.h"

#include <string.h>

#define BY_TOKENIZE "; convert it with `python -m riffle.tokenize`"
#define BY_WRITER "; read it with its own library, and convert it with `riffle.Writer`"
#define BY_NUMPY "; load it, and convert the tokens with np.save() or `riffle.Writer`"
#define UNPACK "; unpack it first"

#define MAGIC(text) text, sizeof(text) - 1

static const struct magic {
    size_t offset;
    const char *bytes;
    size_t length;
    const char *description;
} magics[] = {
    {0, MAGIC("MMIDIDX\0"), "a Megatron index, and its .bin file is missing; put that beside it"},
    {0, MAGIC("TNTIDX\0\0"), "an index of fairseq's older kind" BY_WRITER},
    {0, MAGIC("\x1f\x8b\x08\x00"), "a gzip archive" UNPACK},
    {0, MAGIC("\x1f\x8b\x08\x04"), "a gzip archive" UNPACK},
    {0, MAGIC("\x1f\x8b\x08\x08"), "a gzip archive" UNPACK},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "a zstd archive" UNPACK},
    {0, MAGIC("\xfd\x37zXZ\0"), "an xz archive" UNPACK},
    {0, MAGIC("\x04\x22\x4d\x18"), "an LZ4 archive" UNPACK},
    {0, MAGIC("7z\xbc\xaf\x27\x1c"), "a 7-Zip archive" UNPACK},
    {4, MAGIC("1AY&SY"), "a bzip2 archive" UNPACK},
    {257, MAGIC("ustar\0"), "a tar archive, such as a WebDataset shard" UNPACK},
    {257, MAGIC("ustar  \0"), "a tar archive, such as a WebDataset shard" UNPACK},
    {0, MAGIC("PAR1\x15"), "a Parquet file" BY_TOKENIZE},
    {0, MAGIC("ARROW1\0\0"), "an Arrow file" BY_TOKENIZE},
    {0, MAGIC("PK\x03\x04"), "a zip archive, such as a .npz or .pt file" BY_NUMPY},
    {0, MAGIC("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "a pickle that torch.save() wrote" BY_NUMPY},
    {0, MAGIC("SQLite format 3\0"), "an SQLite database" BY_WRITER},
    {16, MAGIC("\xde\xc0\xef\xbe"), "an LMDB database" BY_WRITER},
    {0, MAGIC("\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"), "an ArrayRecord file" BY_WRITER},
    {0, MAGIC("Obj\x01"), "an Avro file" BY_WRITER}};

static uint64_t word_at(const probed_file *file, size_t offset, size_t bytes) {
    return load_little_endian(file->head + offset, bytes);
}

/* It begins with a marker, and the length of a schema that is padded to 8 bytes. */
static bool is_arrow_stream(const probed_file *file) {
    const uint64_t length = word_at(file, 4, 4);
    return word_at(file, 0, 4) == UINT32_MAX && length > 0 && length % 8 == 0 &&
           length < file->bytes;
}

/* It begins with the length of a JSON object, and then that object. */
static bool is_safetensors(const probed_file *file) {
    return word_at(file, 0, 8) < file->bytes && file->head[8] == '{' && file->head[9] &&
           strchr("\" \n", file->head[9]) && file->head[10] >= ' ';
}

/* It begins with a record's length, a checksum, and a protocol buffer whose one field fills the
 * record. */
static bool is_tfrecord(const probed_file *file) {
    const uint64_t length = word_at(file, 0, 8);
    uint64_t inner = 0;
    unsigned used = 0;
    do
        inner |= (uint64_t)(file->head[13 + used] & 0x7f) << 7 * used;
    while (file->head[13 + used++] & 0x80 && used < 5);
    return length < file->bytes && word_at(file, 8, 4) >> 20 != 0 && file->head[12] == '\n' &&
           1 + used + inner == length;
}

/* A pickle begins with the protocol's number and an opcode that starts an object or a frame, and it
 * ends in a full stop. */
static riffle_status look_for_pickle(const probed_file *file, const char **description,
                                     riffle_error *err) {
    const unsigned char *head = file->head;
    char last = 0;
    if (head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 && head[2] && strchr("\x95]}(c", head[2]))
        TRY(probed_file_read(file, &last, 1, file->bytes - 1, err));
    if (last == '.')
        *description = "a pickle" BY_NUMPY;
    return RIFFLE_OK;
}

/* Whether the 32-bit values from number 1 to `last` rise, as far as the head has them. */
static bool head_rises(const probed_file *file, uint64_t last) {
    for (size_t i = 2; i <= last && 4 * (i + 1) <= file->head_bytes; i++)
        if (word_at(file, 4 * i, 4) < word_at(file, 4 * (i - 1), 4))
            return false;
    return true;
}

/* MDS and litdata both begin with a count of samples, and then where each begins and the last one
 * ends, in 32 bits. That end is the file's. MDS has a JSON object after these. */
static riffle_status look_for_samples(const probed_file *file, const char **description,
                                      riffle_error *err) {
    const uint64_t count = word_at(file, 0, 4), table_bytes = 4 * (count + 2);
    const uint64_t first = word_at(file, 4, 4);
    if (count == 0 || first < table_bytes || first >= file->bytes || !head_rises(file, count + 1))
        return RIFFLE_OK;
    unsigned char end[5];
    TRY(probed_file_read(file, end, sizeof end, table_bytes - 4, err));
    if (load_little_endian(end, 4) != file->bytes)
        return RIFFLE_OK;
    if (first == table_bytes)
        *description = "a litdata chunk" BY_WRITER;
    else if (end[4] == '{')
        *description = "an MDS shard of MosaicML's streaming" BY_WRITER;
    return RIFFLE_OK;
}

static const char *describe_by_head(const probed_file *file) {
    for (const struct magic *magic = magics; magic < magics + LENGTH_OF(magics); magic++)
        if (file->head_bytes >= magic->offset + magic->length &&
            memcmp(file->head + magic->offset, magic->bytes, magic->length) == 0)
            return magic->description;
    return is_arrow_stream(file)  ? "an Arrow stream, as Hugging Face's datasets saves" BY_TOKENIZE
           : is_safetensors(file) ? "a safetensors file" BY_NUMPY
           : is_tfrecord(file)    ? "a TFRecord file" BY_WRITER
                                  : NULL;
}

riffle_status foreign_refuse(const probed_file *file, riffle_error *err) {
    const char *description = describe_by_head(file);
    if (!description)
        TRY(look_for_pickle(file, &description, err));
    if (!description)
        TRY(look_for_samples(file, &description, err));
    return description ? FAIL(err, RIFFLE_ERR_DATA, "this is %s", description) : RIFFLE_OK;
}
