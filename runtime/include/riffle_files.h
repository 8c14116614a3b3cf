/* Riffle's calls for token files alone: writing a native file, and reading a format of your own.
 *
 * The conventions of riffle.h hold. No call here uses MPI or waits for another rank. */
#ifndef RIFFLE_FILES_H
#define RIFFLE_FILES_H

#include "riffle.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The type of token ids in memory, in this machine's byte order. */
typedef enum riffle_token_type {
    RIFFLE_TOKEN_UINT8 = 0,
    RIFFLE_TOKEN_UINT16 = 1,
    RIFFLE_TOKEN_UINT32 = 2,
    RIFFLE_TOKEN_UINT64 = 3,
    RIFFLE_TOKEN_INT8 = 4,
    RIFFLE_TOKEN_INT16 = 5,
    RIFFLE_TOKEN_INT32 = 6,
    RIFFLE_TOKEN_INT64 = 7
} riffle_token_type;

/* Writing ------------------------------------------------------------------------------------- */

/* Writes one native file, whose size need not be known. For one thread at a time. */
typedef struct riffle_writer riffle_writer;

typedef struct riffle_writer_options {
    size_t size;
    int64_t eos;            /* recorded, never added; -1 for none */
    int64_t vocab_size;     /* recorded, and ids of this or more are refused; -1 for none */
    const char *tokenizer;  /* recorded; or NULL */
    int32_t replace;        /* whether a file that exists may be replaced */
    int32_t without_bounds; /* whether to record no documents */
    /* Recorded; or NULL. Text that is equal exactly if two tokenizers give ids the same meaning. */
    const char *tokenizer_hash;
} riffle_writer_options;

/* Whole documents, end to end. */
typedef struct riffle_documents {
    size_t size;
    const void *ids; /* aligned for its type */
    riffle_token_type type;
    uint64_t token_count;
    const uint8_t *loss_mask; /* nonzero where that token counts as a label; NULL if all do */
    const uint64_t *lengths;  /* of each document, adding up to token_count; NULL for one */
    uint64_t document_count;  /* in `lengths` */
    const uint8_t *starts;    /* nonzero where a sequence begins inside a document; or NULL */
} riffle_documents;

typedef struct riffle_written {
    size_t size;
    uint64_t tokens, documents;
    riffle_token_type type; /* uint16 if all ids fit, else uint32 */
} riffle_written;

/* clang-format off */
#define RIFFLE_WRITER_OPTIONS_INIT {sizeof(riffle_writer_options), -1, -1, 0, 0, 0, 0}
#define RIFFLE_DOCUMENTS_INIT {sizeof(riffle_documents), 0, RIFFLE_TOKEN_INT64, 0, 0, 0, 0, 0}
#define RIFFLE_WRITTEN_INIT {sizeof(riffle_written), 0, 0, RIFFLE_TOKEN_UINT16}
/* clang-format on */

/* `options` may be NULL. Until the end, the data waits in nameless files in the same folder. */
RIFFLE_API riffle_status riffle_writer_open(const char *path, const riffle_writer_options *options,
                                            riffle_writer **writer, riffle_error *err);

/* A call that is refused for its arguments or ids adds nothing, and the writer goes on. After a
 * failed write, every later call fails the same way. */
RIFFLE_API riffle_status riffle_writer_append(riffle_writer *writer,
                                              const riffle_documents *documents, riffle_error *err);

/* Makes the file, which gets its name once it is whole and on the disk. Frees the writer, also
 * after a failure. Having no tokens is one. `written` may be NULL. */
RIFFLE_API riffle_status riffle_writer_finish(riffle_writer *writer, riffle_written *written,
                                              riffle_error *err);

/* Frees the writer, and leaves nothing. Accepts NULL. */
RIFFLE_API void riffle_writer_abort(riffle_writer *writer);

/* Reading ------------------------------------------------------------------------------------- */

typedef struct riffle_file_info {
    size_t size;
    uint64_t tokens;
    uint64_t documents;     /* 0 if the file stores no bounds */
    riffle_token_type type; /* of what read_tokens gives */
} riffle_file_info;

/* A format of your own. Riffle opens a file any number of times, from any thread, and uses each
 * `file` from one thread at a time. A function that fails returns a status such as
 * RIFFLE_ERR_DATA and puts the cause in err->message; Riffle adds the path. If it leaves EIO,
 * ESTALE or EINTR in errno, as a failed system call does, Riffle opens the file anew and tries
 * again. */
typedef struct riffle_reader {
    size_t size;
    const char *name;
    void *context;
    /* Nonzero for a file of this format. `head` is its first 1,024 bytes, or all of a shorter one.
     */
    int (*recognises)(void *context, const char *path, const void *head, size_t head_bytes);
    /* Fills in `info`. Keep at most one descriptor. After a failure, `close` is not called. */
    riffle_status (*open)(void *context, const char *path, riffle_file_info *info, void **file,
                          riffle_error *err);
    riffle_status (*read_tokens)(void *file, uint64_t first, uint64_t count, void *ids,
                                 riffle_error *err);
    /* NULL for a format without bounds. Entry d is the first token of document d, and entry
     * `documents` is the number of tokens. */
    riffle_status (*read_offsets)(void *file, uint64_t first, uint64_t count, uint64_t *offsets,
                                  riffle_error *err);
    void (*close)(void *file);
} riffle_reader;

/* clang-format off */
#define RIFFLE_READER_INIT {sizeof(riffle_reader), 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* Adds a format for the rest of the process; call it on every rank, before opening a loader. The
 * table and its name are copied. Up to 16 readers, of different names, are asked in the order of
 * registration, and before Riffle's own. */
RIFFLE_API riffle_status riffle_register_reader(const riffle_reader *reader, riffle_error *err);

#ifdef __cplusplus
}
#endif

#endif
