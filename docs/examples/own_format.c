/* Registers a reader for a new format, reads one such file, and writes its tokens to a native file.
 *
 *     example_own_format IN OUT.h5
 *
 * A file of this format holds, all little-endian: the text "TOK3", a uint32 count of documents,
 * each document's uint64 offset followed by the token count, and the ids, of three bytes each. */
#include "riffle_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 8, ID_BYTES = 3, SEQ_LEN = 16 };

typedef struct tok3 {
    FILE *stream;
    uint64_t ids_start;
} tok3;

static riffle_status read_at(tok3 *file, uint64_t offset, void *into, size_t bytes,
                             riffle_error *err) {
    if (fseek(file->stream, (long)offset, SEEK_SET) == 0 &&
        fread(into, 1, bytes, file->stream) == bytes)
        return RIFFLE_OK;
    snprintf(err->message, sizeof err->message, "it has fewer bytes than its header says");
    return RIFFLE_ERR_DATA;
}

static int recognises(void *context, const char *path, const void *head, size_t head_bytes) {
    (void)context, (void)path;
    return head_bytes >= HEADER_BYTES && memcmp(head, "TOK3", 4) == 0;
}

static riffle_status read_offsets(void *file, uint64_t first, uint64_t count, uint64_t *offsets,
                                  riffle_error *err) {
    return read_at(file, HEADER_BYTES + first * sizeof *offsets, offsets, count * sizeof *offsets,
                   err);
}

/* Reads the 3-byte ids into `ids`, and widens them to 4 bytes in place. It starts at the last id,
 * so that none is overwritten before it has been read. */
static riffle_status read_tokens(void *file, uint64_t first, uint64_t count, void *ids,
                                 riffle_error *err) {
    const uint64_t offset = ((tok3 *)file)->ids_start + first * ID_BYTES;
    const riffle_status status = read_at(file, offset, ids, count * ID_BYTES, err);
    for (uint64_t i = count; status == RIFFLE_OK && i-- > 0;) {
        uint32_t id = 0;
        memcpy(&id, (char *)ids + i * ID_BYTES, ID_BYTES);
        ((uint32_t *)ids)[i] = id;
    }
    return status;
}

static void close_file(void *file) {
    fclose(((tok3 *)file)->stream);
    free(file);
}

static riffle_status open_file(void *context, const char *path, riffle_file_info *info, void **out,
                               riffle_error *err) {
    (void)context;
    tok3 *file = calloc(1, sizeof *file);
    if (!file || !(file->stream = fopen(path, "rb"))) {
        free(file);
        snprintf(err->message, sizeof err->message, "cannot open it");
        return RIFFLE_ERR_IO;
    }
    uint32_t documents = 0;
    riffle_status status = read_at(file, 4, &documents, sizeof documents, err);
    if (status == RIFFLE_OK)
        status = read_offsets(file, documents, 1, &info->tokens, err);
    info->documents = documents;
    info->type = RIFFLE_TOKEN_UINT32;
    file->ids_start = HEADER_BYTES + (info->documents + 1) * sizeof(uint64_t);
    if (status == RIFFLE_OK)
        *out = file;
    else
        close_file(file);
    return status;
}

static riffle_status open_loader(const char *path, riffle_loader **loader, riffle_error *err) {
    static const char *const settings[][2] = {
        {"seq_len", "16"}, {"batch", "1"}, {"shuffle", "none"}, {"epochs", "1"}};
    riffle_config *config = NULL;
    riffle_status status = riffle_config_create(&config, err);
    for (size_t i = 0; i < sizeof settings / sizeof *settings && status == RIFFLE_OK; i++)
        status = riffle_config_set(config, settings[i][0], settings[i][1], err);
    if (status == RIFFLE_OK)
        status = riffle_config_add_source(config, "mine", path, err);
    if (status == RIFFLE_OK)
        status = riffle_open(config, 0, 1, loader, err);
    riffle_config_destroy(config);
    return status;
}

/* With no shuffle, the source's tokens in order are the very first input and then all labels. So
 * `row` holds a sample's first input before its labels, and later samples skip that input. */
static riffle_status copy(riffle_loader *loader, riffle_writer *writer, riffle_error *err) {
    int64_t row[1 + SEQ_LEN], inputs[SEQ_LEN];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.rows = 1;
    batch.row_len = SEQ_LEN;
    batch.ids_bytes = sizeof inputs;
    batch.input_ids = inputs;
    batch.labels = row + 1;
    riffle_status status = RIFFLE_OK;
    for (int skip = 0; status == RIFFLE_OK; skip = 1) {
        if ((status = riffle_next(loader, &batch, err)) != RIFFLE_OK)
            break;
        row[0] = inputs[0];
        riffle_documents tokens = RIFFLE_DOCUMENTS_INIT;
        tokens.ids = row + skip;
        while (skip + tokens.token_count <= SEQ_LEN && row[skip + tokens.token_count] >= 0)
            tokens.token_count++;
        status = riffle_writer_append(writer, &tokens, err);
    }
    return status == RIFFLE_END ? RIFFLE_OK : status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: example_own_format IN OUT.h5\n", stderr);
        return 2;
    }
    riffle_reader reader = RIFFLE_READER_INIT;
    reader.name = "tok3";
    reader.recognises = recognises;
    reader.open = open_file;
    reader.read_tokens = read_tokens;
    reader.read_offsets = read_offsets;
    reader.close = close_file;
    riffle_writer_options options = RIFFLE_WRITER_OPTIONS_INIT;
    options.without_bounds = 1;

    riffle_error err;
    riffle_loader *loader = NULL;
    riffle_writer *writer = NULL;
    riffle_status status = riffle_register_reader(&reader, &err);
    if (status == RIFFLE_OK)
        status = open_loader(argv[1], &loader, &err);
    if (status == RIFFLE_OK)
        status = riffle_writer_open(argv[2], &options, &writer, &err);
    if (status == RIFFLE_OK)
        status = copy(loader, writer, &err);
    if (status == RIFFLE_OK)
        status = riffle_writer_finish(writer, NULL, &err);
    else
        riffle_writer_abort(writer);
    riffle_close(loader);
    if (status != RIFFLE_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != RIFFLE_OK;
}
