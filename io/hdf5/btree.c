/* A node is "TREE", u8 type 1, u8 level, u16 entries, two sibling addresses, and the entries. An
 * entry is u32 stored bytes, u32 skipped filters, u64[dimensions + 1] corner, u64 child. */
#include "io/hdf5/btree.h"

#include "base/files.h"
#include "io/read/chunk_cache.h"

#include <inttypes.h>

enum { LAYOUT_MESSAGE = 8, LAYOUT_VERSION = 3, CHUNKED = 2, NODE_HEAD_BYTES = 24 };

uint64_t hdf5_btree_root(const unsigned char *header, size_t bytes, int dimensions) {
    if (bytes < 64)
        return 0;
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
        return 0;
    }
    for (const size_t end = at + min_u64(length, bytes - at); at + message_head + 11 <= end;) {
        const unsigned char *body = header + at + message_head;
        if (load_little_endian(header + at, length_at) == LAYOUT_MESSAGE) {
            const uint64_t root = load_little_endian(body + 3, 8);
            const bool fits =
                body[0] == LAYOUT_VERSION && body[1] == CHUNKED && body[2] == dimensions + 1;
            return fits && root != UINT64_MAX ? root : 0;
        }
        at += message_head + load_little_endian(header + at + length_at, 2);
    }
    return 0;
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
    /* Odd, unlike the keys of chunks. A damaged tree may lead to a node of other dimensions. */
    const chunk_key key = {(file->number * 4 + (size_t)self->dimensions) * 2 + 1, address};
    *node = chunk_cache_find(file->chunks, key);
    if (*node)
        return RIFFLE_OK;
    unsigned char head[NODE_HEAD_BYTES];
    if (address >= file->layout->stamp.bytes)
        return refuse_node(address, err);
    TRY(file_read_at(file->fd, NULL, head, sizeof head, address, err));
    if (memcmp(head, "TREE\1", 5) != 0)
        return refuse_node(address, err);
    const size_t bytes = entry_count(head) * entry_bytes(self);
    void *room;
    TRY(chunk_cache_take(file->chunks, sizeof head + bytes, 0, &room, err));
    memcpy(room, head, sizeof head);
    TRY(file_read_at(file->fd, NULL, (char *)room + sizeof head, bytes, address + sizeof head,
                     err));
    chunk_cache_keep(file->chunks, key);
    *node = room;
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
