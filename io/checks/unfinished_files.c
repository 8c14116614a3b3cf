#include "io/checks/unfinished_files.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/span.h"
#include "base/watchdog.h"
#include "io/format_table.h"
#include "io/formats/native.h"
#include "io/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A file is looked at again if it is younger than this. Some file systems keep whole seconds. */
#define RECENT (2 * SECOND)
#define PAUSE (SECOND / 2)

enum { PAGE_BYTES = 4 * KIB, STRUCTURE_BYTES = 512, ZEROS_MIN = 16, ROW_BYTES_MAX = MIB };

/* A file with fewer bytes shows no format, or does not show HDF5 how long it should be. */
enum { MAGIC_BYTES = 8, SUPERBLOCK_BYTES = 100 };

/* A token file with its companions and side files, as far as the probe has opened them. */
typedef struct family {
    size_t count;
    struct member {
        char path[PATH_MAX];
        file_stamp stamp;
        bool is_index;
    } members[PART_INDEX + 2];
} family;

static void add_member(family *self, const char *path, file_stamp stamp, bool is_index) {
    if (!stamp.stat_hash)
        return;
    struct member *added = &self->members[self->count++];
    snprintf(added->path, sizeof added->path, "%s", path);
    added->stamp = stamp;
    added->is_index = is_index;
}

static void find_family(const corpus *corpus, size_t file, family *out) {
    const token_file *owner = &corpus->files.items[file];
    out->count = 0;
    for (file_part part = 0; part < PART_INDEX; part++) {
        const token_file *each = &corpus->files.items[owner->companions[part]];
        if (part == PART_TOKENS || owner->companions[part])
            add_member(out, each->path, layout_of(each).stamp, false);
    }
    const file_layout layout = layout_of(owner);
    const file_format *format = format_of(owner->kind);
    char path[PATH_MAX];
    if (layout.index_stamp.stat_hash && format->side_path(owner->path, PART_INDEX, path))
        add_member(out, path, layout.index_stamp, true);
    if (layout.mask_stamp.stat_hash && format->side_path(owner->path, PART_MASK, path))
        add_member(out, path, layout.mask_stamp, false);
}

static bool is_recent(const family *files) {
    for (size_t i = 0; i < files->count; i++)
        if (files->members[i].stamp.modified + RECENT > file_stamp_time())
            return true;
    return false;
}

/* An earlier time is no change: a copying tool sets the original's when it is done. */
static bool has_changed(const family *files) {
    for (const struct member *each = files->members; each < files->members + files->count; each++) {
        file_stamp now;
        opened_file opened;
        if (file_stamp_open(each->path, &opened, &now, NULL, &(riffle_error){0}) != RIFFLE_OK)
            continue;
        close(opened.fd);
        if (now.bytes != each->stamp.bytes || now.content_hash != each->stamp.content_hash ||
            now.modified > each->stamp.modified)
            return true;
    }
    return false;
}

static bool are_zeros(const unsigned char *bytes, size_t count) {
    return count > 0 && bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* What a file's bytes show, whatever its format. */
typedef struct outline {
    uint64_t last_zeros; /* how many of its last PAGE_BYTES are zeros in a row */
    uint64_t hole;       /* where the first stretch that was never written begins; or its size */
    bool is_open_hdf5;
} outline;

/* HDF5 keeps a flag in the superblock while a writer has the file open. */
static bool is_open_hdf5(const unsigned char *head) {
    return memcmp(head, "\x89HDF", 4) == 0 && (head[8] < 2 ? head[20] == 1 : head[11] & 1);
}

static outline outline_of(const struct member *file) {
    const uint64_t bytes = file->stamp.bytes, count = min_u64(bytes, PAGE_BYTES);
    outline found = {.hole = bytes};
    unsigned char page[PAGE_BYTES] = {0};
    riffle_error err;
    const int fd = metadata_open(file->path);
    if (fd < 0)
        return found;
    if (file_read_at(fd, NULL, page, count, 0, &err) == RIFFLE_OK)
        found.is_open_hdf5 = is_open_hdf5(page);
    if (file_read_at(fd, NULL, page, count, bytes - count, &err) == RIFFLE_OK)
        while (found.last_zeros < count && page[count - 1 - found.last_zeros] == 0)
            found.last_zeros++;
    found.hole = min_u64((uint64_t)lseek(fd, 0, SEEK_HOLE), bytes);
    close(fd);
    return found;
}

static bool has_side_index(const file_kind *kind) {
    return format_of(kind) == &megatron_format || format_of(kind) == &datatrove_format;
}

/* Whether a file of no known format belongs with files that are known by the index beside them. */
static bool awaits_index(const corpus *corpus, const token_file *file) {
    const token_file *first = &corpus->files.items[corpus->sources.items[file->source].first_file];
    const token_file *model = file - 1;
    while (model > first && model[-1].group == model->group)
        model--;
    file_layout layout;
    return format_probe(model->path, corpus_options(corpus, model), &layout, &(file_details){0},
                        &(riffle_error){0}) == RIFFLE_OK &&
           has_side_index(&layout.kind);
}

/* Here and below, `code` is the failure's error_errno. */
static bool blames_content(riffle_status status, int code) {
    return status == RIFFLE_ERR_DATA || status == RIFFLE_ERR_SETTINGS ||
           (status == RIFFLE_ERR_IO && code == ERRNO_BAD_STRUCTURE);
}

static unfinished_reason explain_failure(const corpus *corpus, const token_file *file,
                                         const family *files, riffle_status status, int code) {
    const file_format *format = format_of(file->kind);
    const bool is_unknown = format == &headerless_format && status == RIFFLE_ERR_SETTINGS;
    const uint64_t least = is_unknown ? MAGIC_BYTES : format == &hdf5_format ? SUPERBLOCK_BYTES : 0;
    if (code == ERRNO_CUT_SHORT || layout_of(file).stamp.bytes < least)
        return UNFINISHED_SHORT;
    if (is_unknown && awaits_index(corpus, file))
        return UNFINISHED_COMPANION;
    /* These two formats are judged by their header alone, so zeros at the end explain nothing. */
    const size_t skipped = format == &numpy_format || format == &llmc_format;
    for (size_t i = skipped; i < files->count; i++) {
        const uint64_t bytes = files->members[i].stamp.bytes;
        const outline found = outline_of(&files->members[i]);
        /* A whole HDF5 file may end in a page of metadata that is nearly empty. */
        const uint64_t enough = code == ERRNO_BAD_STRUCTURE ? STRUCTURE_BYTES
                                : format == &hdf5_format
                                    ? PAGE_BYTES
                                    : clamp_u64(bytes / 4, ZEROS_MIN, PAGE_BYTES);
        if (found.is_open_hdf5)
            return UNFINISHED_SHORT;
        if (found.hole < bytes || found.last_zeros >= enough)
            return UNFINISHED_PREALLOCATED;
    }
    if (is_recent(files))
        clock_sleep(PAUSE);
    return has_changed(files) ? UNFINISHED_CHANGING : UNFINISHED_NONE;
}

/* Whether the values in `at` are all zeros; `if_damaged` if they cannot be decoded. Any other fault
 * is left for the stream to meet. */
static bool reads_zeros(corpus_reader *reader, size_t file, file_part part, unsigned width, span at,
                        bool if_damaged) {
    unsigned char *values = malloc(max_u64(at.count * width, 1));
    const riffle_status status =
        values ? read_one_range(reader, file, part, (token_range){at.first, at.count, values},
                                &(riffle_error){0})
               : RIFFLE_ERR_MEMORY;
    const bool is_zero = status == RIFFLE_OK ? are_zeros(values, at.count * width)
                                             : if_damaged && blames_content(status, error_errno());
    free(values);
    return is_zero;
}

/* An index rises, so it never ends in zero. */
static bool index_is_unwritten(corpus_reader *reader, size_t file, const file_layout *layout,
                               bool ends_in_zeros) {
    const stored_array *index = &layout->kind.arrays[PART_INDEX];
    if (layout->kind.bounds == BOUNDS_BROKEN)
        return ends_in_zeros;
    return layout->kind.bounds != BOUNDS_EACH_SEQUENCE && layout->documents > 0 &&
           kind_has(&layout->kind, PART_INDEX) && index->storage != STORAGE_OTHER &&
           reads_zeros(reader, file, PART_INDEX, index->encoding.width,
                       (span){layout_length(layout, PART_INDEX) - 1, 1}, ends_in_zeros);
}

/* Any array of a native file may be the last in it. */
static bool fails_last_checksums(corpus_reader *reader, size_t file, const file_layout *layout) {
    for (file_part part = 0; part <= PART_INDEX; part++)
        if (kind_has_checksums(&layout->kind, part) &&
            corpus_reader_check_block(reader, file, part,
                                      native_block_count(layout_length(layout, part)) - 1,
                                      &(riffle_error){0}) == RIFFLE_ERR_DATA)
            return true;
    return false;
}

/* Looks for a run of zeros that is longer than padding: at the end of the tokens, and at the file's
 * first hole. A native file's checksum tells for certain whether they belong there. */
static unfinished_reason look_for_zeros(corpus_reader *reader, size_t file,
                                        const file_layout *layout, const outline *found) {
    const unsigned width = layout->kind.encoding.width;
    const uint64_t least = clamp_u64(layout->tokens / 4, ZEROS_MIN, PAGE_BYTES / width);
    const uint64_t run = clamp_u64(layout->kind.row_tokens + 1, least, ROW_BYTES_MAX / width);
    if (run > layout->tokens || layout->kind.has_ragged_rows)
        return UNFINISHED_NONE;
    const uint64_t last = layout->tokens - run, offset = layout->offsets[PART_TOKENS];
    const uint64_t hole = (found->hole - min_u64(found->hole, offset)) / width;
    const uint64_t places[] = {last, layout->kind.storage == STORAGE_FLAT ? hole : last};
    for (size_t i = 0; i < LENGTH_OF(places) && (i == 0 || places[i] < last); i++) {
        if (!reads_zeros(reader, file, PART_TOKENS, width, (span){places[i], run},
                         found->last_zeros >= ZEROS_MIN))
            continue;
        const riffle_status status = corpus_reader_check_block(
            reader, file, PART_TOKENS, places[i] / NATIVE_BLOCK_TOKENS, &(riffle_error){0});
        if (status == RIFFLE_ERR_DATA || status == RIFFLE_END)
            return status == RIFFLE_END ? UNFINISHED_ZEROS : UNFINISHED_PREALLOCATED;
    }
    return UNFINISHED_NONE;
}

static unfinished_reason examine(corpus_reader *reader, size_t file, const file_layout *layout,
                                 const family *files) {
    if (format_of(&layout->kind) == &headerless_format && layout->stamp.bytes == 0)
        return UNFINISHED_SHORT;
    const outline own = outline_of(files->members);
    bool ends_in_zeros = own.last_zeros >= ZEROS_MIN, has_holes = layout->kind.has_holes;
    for (size_t i = 1; i < files->count; i++) {
        const outline other = outline_of(&files->members[i]);
        has_holes |= other.hole < files->members[i].stamp.bytes;
        if (files->members[i].is_index)
            ends_in_zeros = other.last_zeros >= sizeof(uint64_t);
    }
    if (layout->tokens > 0 && (index_is_unwritten(reader, file, layout, ends_in_zeros) ||
                               (ends_in_zeros && fails_last_checksums(reader, file, layout))))
        return UNFINISHED_PREALLOCATED;
    const unfinished_reason zeros = look_for_zeros(reader, file, layout, &own);
    return zeros              ? zeros
           : has_holes        ? UNFINISHED_ZEROS
           : own.is_open_hdf5 ? UNFINISHED_OPEN
                              : UNFINISHED_NONE;
}

/* Whether nothing in these files says where they end. */
static bool is_open_ended(const corpus *corpus, const token_file *file) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (file->companions[part] &&
            format_of(corpus->files.items[file->companions[part]].kind) == &headerless_format)
            return true;
    const file_format *format = format_of(file->kind);
    return file->tokens == 0 || ((format == &headerless_format || format == &datatrove_format) &&
                                 file->kind->bounds == BOUNDS_NONE);
}

/* Zeros that are too few to tell may be the last bytes that a copy has yet to fill in. HDF5's own
 * structures often end in zeros, so there they count only if the tokens come last. */
static bool may_be_filled_in(const file_layout *layout, const family *files) {
    const bool ends_in_tokens =
        layout->offsets[PART_TOKENS] + layout->tokens * layout->kind.encoding.width ==
        layout->stamp.bytes;
    for (size_t i = format_of(&layout->kind) == &hdf5_format && !ends_in_tokens; i < files->count;
         i++)
        if (outline_of(&files->members[i]).last_zeros >= ZEROS_MIN)
            return true;
    return false;
}

riffle_status unfinished_judge(corpus *corpus, corpus_reader *reader, size_t file,
                               const file_details *details, riffle_status probed,
                               second_look *later, riffle_error *err) {
    const int code = error_errno();
    token_file *entry = &corpus->files.items[file];
    const file_layout layout = layout_of(entry);
    const bool is_first = file == corpus->sources.items[entry->source].first_file;
    family files;
    find_family(corpus, file, &files);
    if (probed != RIFFLE_OK) {
        if (is_first || files.count == 0 || !blames_content(probed, code))
            return probed;
        entry->unfinished = (uint8_t)explain_failure(corpus, entry, &files, probed, code);
        return entry->unfinished ? RIFFLE_OK : probed;
    }
    /* A native file without checksums is a benchmark's, whose tokens are never written. */
    const bool is_judged = details->native_version < 0 || entry->kind->checksummed_parts;
    if (is_judged)
        entry->unfinished = (uint8_t)examine(reader, file, &layout, &files);
    if (!is_recent(&files))
        return RIFFLE_OK;
    if (is_judged)
        later->must_wait |= is_open_ended(corpus, entry) || may_be_filled_in(&layout, &files);
    return ARRAY_PUSH(&later->files, file, err);
}

void unfinished_look_again(corpus *corpus, second_look *later) {
    if (later->must_wait)
        clock_sleep(PAUSE);
    for (size_t i = 0; i < later->files.count; i++) {
        family files;
        watchdog_note(corpus->files.items[later->files.items[i]].path);
        find_family(corpus, later->files.items[i], &files);
        if (has_changed(&files))
            corpus->files.items[later->files.items[i]].unfinished = UNFINISHED_CHANGING;
    }
    free(later->files.items);
    *later = (second_look){0};
}

static bool has_own_file(const token_file *file, file_part part) {
    return file->companions[part] || (part == PART_MASK && layout_of(file).mask_stamp.stat_hash);
}

/* Whether a file lacks one beside it, such as an index or a mask, that the file before it has. */
static bool lacks_companion(const token_file *file, const token_file *before,
                            const read_options *options) {
    const file_kind *own = file->kind;
    if (file->group != 0 && file->group == before->group &&
        !layout_of(file).index_stamp.stat_hash && layout_of(before).index_stamp.stat_hash &&
        (has_side_index(own) || format_of(own) == &headerless_format) &&
        (has_side_index(before->kind) || options->needs_bounds))
        return true;
    for (file_part part = PART_MASK; part < PART_INDEX && !options->allows_partial_mask; part++)
        if (has_own_file(before, part) && kind_has(before->kind, part) && file->tokens > 0 &&
            !file->companions[part] && !kind_has(own, part))
            return true;
    return false;
}

static unfinished_reason verdict_on(const corpus *corpus, const token_file *file) {
    const corpus_source *source = &corpus->sources.items[file->source];
    const token_file *first = &corpus->files.items[source->first_file];
    const unfinished_reason reason = file->unfinished;
    if (reason && (reason < UNFINISHED_ZEROS ||
                   (file->group != 0 && file != first && reason != first->unfinished)))
        return reason;
    if (file == first)
        return UNFINISHED_NONE;
    /* With `dtype` set, the first bytes of a header pass for bare tokens. */
    if (layout_of(file).stamp.bytes < MAGIC_BYTES && format_of(file->kind) == &headerless_format &&
        file->group != 0 && file[-1].kind->format != file->kind->format)
        return UNFINISHED_SHORT;
    return lacks_companion(file, file - 1, &source->options) ? UNFINISHED_COMPANION
                                                             : UNFINISHED_NONE;
}

riffle_status unfinished_end_sources(corpus *corpus, riffle_error *err) {
    for (size_t s = 0; s < corpus->sources.count; s++) {
        corpus_source *source = &corpus->sources.items[s];
        for (size_t i = 0; source->options.grows && i < source->file_count; i++) {
            const token_file *file = &corpus->files.items[source->first_file + i];
            const unfinished_reason reason = verdict_on(corpus, file);
            if (reason == UNFINISHED_NONE)
                continue;
            TRY(unfinished_set(&source->unfinished, file->path, reason, err));
            if (i == 0)
                return unfinished_refuse(&source->unfinished, err);
            source->file_count = i;
        }
    }
    corpus_compact(corpus);
    return RIFFLE_OK;
}
