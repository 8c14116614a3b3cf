/* A node is "TREE", u8 type 1, u8 level, u16 entries, two sibling addresses, and the entries. An
 * entry is u32 stored bytes, u32 skipped filters, u64[dimensions + 1] corner, u64 child. */
#include "io/hdf5/btree.h"

#include "base/files.h"
#include "io/hdf5/filters.h"
#include "io/read/chunk_cache.h"

#include <inttypes.h>

enum { LAYOUT_MESSAGE = 8, LAYOUT_VERSION = 3, CHUNKED = 2, FILTERS_MESSAGE = 11 };
enum { NODE_HEAD_BYTES = 24, USUAL_NODE_ENTRIES = 64, ENTRY_BYTES_MAX = 48 };

/* u8 version, u8 class, u8 dimensions + 1, u64 root, and a u32 for each dimension of a chunk. */
static void parse_layout(const unsigned char *body, size_t bytes, int dimensions,
                         hdf5_storage *out) {
    if (bytes < 11 + 4 * (size_t)dimensions || body[0] != LAYOUT_VERSION || body[1] != CHUNKED ||
        body[2] != dimensions + 1)
        return;
    out->btree_root = load_little_endian(body + 3, 8);
    out->route = out->btree_root != UINT64_MAX ? ROUTE_BTREE : ROUTE_LIBRARY;
    for (int d = 0; d < dimensions; d++)
        out->chunk[chunk_axis(dimensions, d)] =
            (uint32_t)load_little_endian(body + 11 + 4 * (size_t)d, 4);
}

/* u8 version and u8 count; then for each filter u16 id, name length, flags and value count, the
 * name, and the u32 values. Version 1 pads to 8 bytes. Version 2 has no name for HDF5's own
 * filters. */
static void parse_filters(const unsigned char *body, size_t bytes, hdf5_storage *out) {
    size_t at = bytes > 0 && body[0] == 1 ? 8 : 2;
    for (int i = 0; at + 6 <= bytes && i < body[1] && i < ARRAY_FILTERS_MAX; i++) {
        const int id = (int)load_little_endian(body + at, 2);
        const bool has_name = body[0] == 1 || id >= 256;
        out->filters[i] = (uint8_t)hdf5_filter_of(id);
        out->is_compressed = true;
        const uint64_t name_bytes = has_name ? load_little_endian(body + at + 2, 2) : 0;
        at += has_name ? 8 : 6;
        const uint64_t values = at <= bytes ? load_little_endian(body + at - 2, 2) : 0;
        at += name_bytes + 4 * (values + (body[0] == 1 ? values % 2 : 0));
    }
}

riffle_status hdf5_btree_read_header(int fd, uint64_t file_bytes, uint64_t address, int dimensions,
                                     hdf5_storage *out, riffle_error *err) {
    unsigned char header[4 * KIB];
    const size_t bytes = min_u64(sizeof header, file_bytes - address);
    *out = (hdf5_storage){.chunk = {1, 1, 1}};
    if (bytes < 64)
        return RIFFLE_OK;
    TRY(file_read_at(fd, NULL, header, bytes, address, err));
    size_t at = 16, length_at = 2, message_head = 8;
    uint64_t length = load_little_endian(header + 8, 4);
    if (memcmp(header, "OHDR\2", 5) == 0) {
        const unsigned flags = header[5], length_bytes = 1U << (flags & 3);
        at = 6 + (flags & 0x20 ? 16 : 0) + (flags & 0x10 ? 4 : 0); /* times, attribute limits */
        length = load_little_endian(header + at, length_bytes);
        at += length_bytes;
        length_at = 1;
        message_head = flags & 4 ? 6 : 4;
    } else if (header[0] != 1) {
        return RIFFLE_OK;
    }
    for (const size_t end = at + min_u64(length, bytes - at); at + message_head <= end;) {
        const uint64_t type = load_little_endian(header + at, length_at);
        const size_t size =
            min_u64(load_little_endian(header + at + length_at, 2), end - at - message_head);
        if (type == LAYOUT_MESSAGE)
            parse_layout(header + at + message_head, size, dimensions, out);
        if (type == FILTERS_MESSAGE)
            parse_filters(header + at + message_head, size, out);
        at += message_head + size;
    }
    return RIFFLE_OK;
}

/* A key's `array` is odd, unlike that of a chunk. A header has 0 for its dimensions. Nodes have
 * theirs, because a damaged tree may lead to a node that was loaded for other dimensions. */
static chunk_key key_of(const open_file *file, int dimensions, uint64_t address) {
    return (chunk_key){(file->number * 4 + (size_t)dimensions) * 2 + 1, address};
}

riffle_status hdf5_btree_open(open_file *file, uint64_t address, hdf5_shape shape,
                              hdf5_storage *out, riffle_error *err) {
    const hdf5_storage *known = chunk_cache_find(file->chunks, key_of(file, 0, address));
    if (known) {
        *out = *known;
        return RIFFLE_OK;
    }
    TRY(hdf5_btree_read_header(file->fd, file->layout->stamp.bytes, address, shape.dimensions, out,
                               err));
    if (out->route != ROUTE_BTREE || hdf5_check_chunk_size(out, shape, "it", err) != RIFFLE_OK)
        return format_refuse_changed(err);
    void *buffer;
    TRY(chunk_cache_take(file->chunks, sizeof *out, 0, &buffer, err));
    memcpy(buffer, out, sizeof *out);
    chunk_cache_keep(file->chunks, key_of(file, 0, address));
    return RIFFLE_OK;
}

static size_t entry_bytes(const hdf5_btree *self) {
    return 8 * ((size_t)self->dimensions + 3);
}

static size_t entry_count(const unsigned char *node) {
    return load_little_endian(node + 6, 2);
}

static riffle_status refuse_node(uint64_t address, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_DATA,
                "the list of chunks is damaged at byte %" PRIu64 "; copy the file again", address);
}

static riffle_status load_node(const hdf5_btree *self, uint64_t address, const unsigned char **node,
                               riffle_error *err) {
    open_file *file = self->file;
    const chunk_key key = key_of(file, self->dimensions, address);
    *node = chunk_cache_find(file->chunks, key);
    if (*node)
        return RIFFLE_OK;
    const uint64_t file_bytes = file->layout->stamp.bytes;
    if (address >= file_bytes || file_bytes - address < NODE_HEAD_BYTES)
        return refuse_node(address, err);
    /* One read is enough unless the file's writer chose larger nodes. */
    unsigned char head[NODE_HEAD_BYTES + USUAL_NODE_ENTRIES * ENTRY_BYTES_MAX];
    const size_t read =
        min_u64(NODE_HEAD_BYTES + USUAL_NODE_ENTRIES * entry_bytes(self), file_bytes - address);
    TRY(file_read_at(file->fd, NULL, head, read, address, err));
    if (memcmp(head, "TREE\1", 5) != 0)
        return refuse_node(address, err);
    const size_t bytes = NODE_HEAD_BYTES + entry_count(head) * entry_bytes(self);
    void *buffer;
    TRY(chunk_cache_take(file->chunks, bytes, 0, &buffer, err));
    memcpy(buffer, head, min_u64(read, bytes));
    if (bytes > read)
        TRY(file_read_at(file->fd, NULL, (char *)buffer + read, bytes - read, address + read, err));
    chunk_cache_keep(file->chunks, key);
    *node = buffer;
    return RIFFLE_OK;
}

static int compare_corner(const hdf5_btree *self, const unsigned char *entry,
                          const uint64_t *corner) {
    int order = 0;
    for (size_t d = 0; d < (size_t)self->dimensions && order == 0; d++)
        order = compare_u64(load_little_endian(entry + 8 + 8 * d, 8), corner[d]);
    return order;
}

/* The last entry that is not past the corner, or NULL. */
static const unsigned char *search(const hdf5_btree *self, const unsigned char *node,
                                   const uint64_t *corner) {
    const unsigned char *entries = node + NODE_HEAD_BYTES;
    size_t low = 0, high = entry_count(node);
    /* Entries are mostly evenly spaced, so a guess and its neighbour save most cache misses. */
    size_t guess = high;
    if (high > 1) {
        const uint64_t first = load_little_endian(entries + 8, 8),
                       step = load_little_endian(entries + entry_bytes(self) + 8, 8) - first;
        guess = step > 0 ? min_u64((corner[0] - first) / step, high - 1) : high;
    }
    for (int turn = 0; low < high; turn++) {
        const size_t middle = turn < 2 && low <= guess + turn && guess + turn < high
                                  ? guess + turn
                                  : (low + high) / 2;
        if (compare_corner(self, entries + middle * entry_bytes(self), corner) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? entries + (low - 1) * entry_bytes(self) : NULL;
}

static riffle_status descend(hdf5_btree *self, uint64_t address, const uint64_t *corner,
                             chunk_location *out, riffle_error *err) {
    *out = (chunk_location){0};
    for (unsigned above = UINT_MAX;;) {
        const unsigned char *node;
        TRY(load_node(self, address, &node, err));
        const unsigned level = node[5];
        if (level >= above)
            return refuse_node(address, err);
        const unsigned char *entry = search(self, node, corner);
        if (!entry || (level == 0 && compare_corner(self, entry, corner) != 0))
            return RIFFLE_OK;
        const uint64_t child = load_little_endian(entry + entry_bytes(self) - 8, 8);
        if (level == 0) {
            self->leaf = address;
            *out = (chunk_location){child, (uint32_t)load_little_endian(entry, 4),
                                    (uint32_t)load_little_endian(entry + 4, 4)};
            const bool fits = (uint128)child + out->bytes <= self->file->layout->stamp.bytes;
            return fits && out->bytes > 0 ? RIFFLE_OK : refuse_node(address, err);
        }
        address = child;
        above = level;
    }
}

riffle_status hdf5_btree_find(hdf5_btree *self, const uint64_t *corner, chunk_location *out,
                              riffle_error *err) {
    if (self->leaf != 0) {
        TRY(descend(self, self->leaf, corner, out, err));
        if (out->bytes > 0)
            return RIFFLE_OK;
    }
    return descend(self, self->root, corner, out, err);
}
