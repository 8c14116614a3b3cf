#include "io/reader.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const token_reader *const readers[] = {&hdf5_reader, &headerless_reader};

/* Read as headerless tokens or as text, these would give garbage without a word. */
#define MAGIC(text) text, sizeof(text) - 1
static const struct foreign_format {
    const char *magic;
    size_t length;
    const char *verdict;
} foreign_formats[] = {
    {MAGIC("\x93NUMPY"), "a NumPy file, which Riffle cannot read yet; save it with tofile()"},
    {MAGIC("\x88\xd8\x34\x01"), "an llm.c file, which Riffle cannot read yet; cut off its header"},
    {MAGIC("\xa1\xd9\x34\x01"), "an llm.c file, which Riffle cannot read yet; cut off its header"},
    {MAGIC("MMIDIDX\0"), "a Megatron index; name the .bin file alone, with its `dtype`"},
    {MAGIC("\x1f\x8b\x08\x00"), "a gzip archive; unpack it first"},
    {MAGIC("\x1f\x8b\x08\x08"), "a gzip archive; unpack it first"},
    {MAGIC("\x28\xb5\x2f\xfd"), "a zstd archive; unpack it first"},
    {MAGIC("PK\x03\x04"),
     "a zip archive, such as a .npz or .pt file; save the tokens with tofile()"},
    {MAGIC("version https://git-lfs"), "a Git LFS pointer, not the data; run `git lfs pull`"},
};

static const struct foreign_format *foreign_format_of(int fd) {
    char head[32];
    const ssize_t length = pread(fd, head, sizeof head, 0);
    for (size_t i = 0; i < LENGTH_OF(foreign_formats); i++) {
        const struct foreign_format *format = &foreign_formats[i];
        if (length >= (ssize_t)format->length && memcmp(head, format->magic, format->length) == 0)
            return format;
    }
    return NULL;
}

const token_reader *reader_of(const file_layout *layout) {
    return readers[layout->format];
}

riffle_status reader_open_file(const char *path, int *fd, uint64_t *bytes, uint64_t *inode,
                               riffle_error *err) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (*fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", path);
    struct stat info;
    riffle_status status = RIFFLE_OK;
    if (fstat(*fd, &info) != 0 || fcntl(*fd, F_SETFL, 0) != 0)
        status = FAIL_ERRNO(err, "%s: cannot open", path);
    else if (!S_ISREG(info.st_mode))
        status = FAIL(err, RIFFLE_ERR_DATA, "%s: a %s, but a regular file is needed here", path,
                      S_ISDIR(info.st_mode) ? "folder" : "pipe or device");
    if (status != RIFFLE_OK) {
        close(*fd);
        *fd = -1;
        return status;
    }
    *bytes = (uint64_t)info.st_size;
    *inode = info.st_ino;
    return RIFFLE_OK;
}

static riffle_status identify(int fd, const char *path, const read_options *options,
                              file_layout *layout, riffle_error *err) {
    /* A file that cannot be read must not pass for one of an unknown format. */
    char first_byte;
    TRY(file_read_at(fd, path, &first_byte, layout->file_bytes > 0, 0, err));
    const struct foreign_format *foreign = foreign_format_of(fd);
    if (foreign)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: this is %s", path, foreign->verdict);
    for (; layout->format < LENGTH_OF(readers); layout->format++)
        if (reader_of(layout)->recognises(fd, layout->file_bytes, options))
            return RIFFLE_OK;
    if (layout->file_bytes == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: the file is empty; write it again", path);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s: not an HDF5 file; if it holds tokens with no header, give their type with "
                "`dtype` (such as uint16, or uint8 for plain bytes)",
                path);
}

riffle_status reader_probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err) {
    memset(layout, 0, sizeof *layout);
    *details = (file_details){
        .native_version = -1, .eos = -1, .vocab_size = -1, .checksum_block_tokens = -1};
    int fd;
    uint64_t inode;
    TRY(reader_open_file(path, &fd, &layout->file_bytes, &inode, err));
    riffle_status status = identify(fd, path, options, layout, err);
    close(fd);
    TRY(status);
    status = reader_of(layout)->probe(path, options, layout, details, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

bool reader_sees_text(const char *path) {
    int fd;
    uint64_t bytes, inode;
    riffle_error ignored;
    if (reader_open_file(path, &fd, &bytes, &inode, &ignored) != RIFFLE_OK)
        return false;
    char head[16 * KIB];
    const ssize_t length = pread(fd, head, sizeof head, 0);
    const bool is_text = length >= 0 && !memchr(head, '\0', (size_t)length) &&
                         !foreign_format_of(fd) && !hdf5_reader.recognises(fd, bytes, NULL);
    close(fd);
    return is_text;
}
