/* riffle_register_reader: presents all the readers that a program registers as one more format of
 * io/. A layout knows its reader by a hash of the name, since ranks may register them in different
 * orders.
 *
 * Any thread may register a reader. The table here owns a copy of each, for the life of the
 * process. */
#include "io/format_table.h"
#include "riffle_files.h"
#include "runtime/abi/public_struct.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { READERS_MAX = 16, NAME_BYTES = 64 };

typedef struct user_reader {
    riffle_reader table;
    char name[NAME_BYTES];
    uint64_t hash;
} user_reader;

typedef struct user_file {
    const user_reader *reader;
    void *file;
    riffle_file_info info;
} user_file;

static user_reader readers[READERS_MAX];
static atomic_size_t reader_count;
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static const user_reader *find_by_hash(uint64_t hash) {
    for (size_t i = 0; i < reader_count; i++)
        if (readers[i].hash == hash)
            return &readers[i];
    return NULL;
}

static const user_reader *find_by_content(const probed_file *file) {
    for (size_t i = 0; i < reader_count; i++) {
        const riffle_reader *table = &readers[i].table;
        if (table->recognises(table->context, file->path, file->head, file->head_bytes))
            return &readers[i];
    }
    return NULL;
}

static bool recognises(const probed_file *file) {
    return find_by_content(file) != NULL;
}

/* Turns a reader's failure into Riffle's error. Call it right after the reader, with errno cleared
 * before, so that a transient fault is retried. A reader's RIFFLE_END must not pass for the end of
 * the stream. */
static riffle_status translate_error(const user_reader *reader, riffle_status status,
                                     riffle_error *theirs, riffle_error *err) {
    if (status == RIFFLE_OK)
        return RIFFLE_OK;
    theirs->message[sizeof theirs->message - 1] = '\0';
    const bool is_kept = status == RIFFLE_ERR_IO || status == RIFFLE_ERR_MEMORY;
    const int code = errno;
    status = is_kept ? status : RIFFLE_ERR_DATA;
    error_set(err, status, "the reader `%s` failed: %s", reader->name,
              theirs->message[0] ? theirs->message : "it gave no cause");
    error_attach_errno(code);
    return status;
}

static riffle_status open_user_file(user_file *self, const user_reader *reader, const char *path,
                                    riffle_error *err) {
    if (!reader)
        return FAIL(err, RIFFLE_ERR_USAGE, "%s", READER_NOT_REGISTERED);
    const riffle_reader *table = &reader->table;
    *self = (user_file){.reader = reader, .info = {.size = sizeof self->info}};
    riffle_error theirs = {0};
    errno = 0;
    TRY(translate_error(reader,
                        table->open(table->context, path, &self->info, &self->file, &theirs),
                        &theirs, err));
    if ((unsigned)self->info.type <= RIFFLE_TOKEN_INT64 &&
        (self->info.documents == 0 || table->read_offsets))
        return RIFFLE_OK;
    table->close(self->file);
    return FAIL(err, RIFFLE_ERR_USAGE,
                "the reader `%s` gave an unknown `type`, or documents but has no read_offsets",
                reader->name);
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    (void)details;
    user_file opened;
    TRY(open_user_file(&opened, find_by_content(file), file->path, err));
    opened.reader->table.close(opened.file);
    layout->tokens = opened.info.tokens;
    layout->documents = opened.info.documents;
    layout->kind.bounds = layout->documents > 0 ? BOUNDS_OFFSETS : BOUNDS_NONE;
    layout->kind.arrays[PART_TOKENS] =
        (stored_array){.encoding = encoding_of_dtype(opened.info.type), .storage = STORAGE_OTHER};
    layout->offsets[PART_TOKENS] = opened.reader->hash;
    if (layout->documents > 0)
        layout->kind.arrays[PART_INDEX] =
            (stored_array){.encoding.width = 8, .storage = STORAGE_OTHER};
    return RIFFLE_OK;
}

static void close_handle(open_file *file) {
    user_file *opened = file->handle;
    opened->reader->table.close(opened->file);
    free(opened);
    file->handle = NULL;
}

static riffle_status open_handle(open_file *file, riffle_error *err) {
    const file_layout *layout = file->layout;
    user_file *opened = malloc(sizeof *opened);
    const riffle_status status =
        opened ? open_user_file(opened, find_by_hash(layout->offsets[PART_TOKENS]), file->path, err)
               : FAIL_MEMORY(err);
    if (status != RIFFLE_OK) {
        free(opened);
        return status;
    }
    file->handle = opened;
    if (opened->info.tokens == layout->tokens && opened->info.documents == layout->documents &&
        encoding_of_dtype(opened->info.type).width == layout->kind.encoding.width)
        return RIFFLE_OK;
    close_handle(file);
    return format_refuse_changed(err);
}

static riffle_status read_values(open_file *file, file_part part, const token_range *ranges,
                                 size_t count, riffle_error *err) {
    if (!file->handle)
        TRY(open_handle(file, err));
    const user_file *opened = file->handle;
    const riffle_reader *table = &opened->reader->table;
    riffle_error theirs = {0};
    riffle_status status = RIFFLE_OK;
    errno = 0;
    for (const token_range *at = ranges; at < ranges + count && status == RIFFLE_OK; at++)
        status = part == PART_TOKENS
                     ? table->read_tokens(opened->file, at->first, at->count, at->stored, &theirs)
                     : table->read_offsets(opened->file, at->first, at->count, at->stored, &theirs);
    return translate_error(opened->reader, status, &theirs, err);
}

static uint64_t memory(const file_layout *layout) {
    (void)layout;
    return sizeof(user_file);
}

static const file_format registered_format = {.name = "registered",
                                              .recognises = recognises,
                                              .probe = probe,
                                              .read = read_values,
                                              .close = close_handle,
                                              .memory = memory};

static riffle_status add_reader(const riffle_reader *table, riffle_error *err) {
    const size_t length = strlen(table->name);
    const uint64_t hash = XXH3_64bits(table->name, length);
    if (length == 0 || length >= NAME_BYTES)
        return FAIL(err, RIFFLE_ERR_USAGE, "a reader's name must have 1 to %d bytes",
                    NAME_BYTES - 1);
    if (find_by_hash(hash))
        return FAIL(err, RIFFLE_ERR_USAGE, "a reader called `%s` is registered already",
                    table->name);
    if (reader_count == READERS_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE, "at most %d readers can be registered", READERS_MAX);
    user_reader *added = &readers[reader_count];
    *added = (user_reader){.table = *table, .hash = hash};
    memcpy(added->name, table->name, length);
    reader_count++;
    format_set_registered(&registered_format);
    return RIFFLE_OK;
}

riffle_status riffle_register_reader(const riffle_reader *reader, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(reader, err));
    riffle_reader whole;
    TRY(public_struct_read(STRUCT_READER, reader, &whole, err));
    reader = &whole;
    TRY(REQUIRE(reader->name, err));
    TRY(REQUIRE(reader->recognises, err));
    TRY(REQUIRE(reader->open, err));
    TRY(REQUIRE(reader->read_tokens, err));
    TRY(REQUIRE(reader->close, err));
    pthread_mutex_lock(&registering);
    const riffle_status status = add_reader(reader, err);
    pthread_mutex_unlock(&registering);
    return status;
}
