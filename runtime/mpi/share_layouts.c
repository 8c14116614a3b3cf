#include "runtime/mpi/share_layouts.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAYOUT_WORDS = sizeof(file_layout) / sizeof(uint64_t),
    PACKET_WORDS = COMM_ITEM_BYTES_MAX / sizeof(uint64_t),
    FILE_BITS = 64 - LAYOUT_WORDS,
    PACKETS_AT_ONCE = 512
};

/* A run of records. Each is one word, with the file's number plus 1 in its low FILE_BITS and a bit
 * above those for each word of the layout that differs from the record before; then those words. A
 * word of 0 ends the run. A rank's packets of one exchange continue each other. */
typedef struct packet {
    uint64_t words[PACKET_WORDS];
} packet;

_Static_assert(CORPUS_FILES_MAX < UINT64_C(1) << FILE_BITS, "a file's number fits its bits");
_Static_assert(1 + LAYOUT_WORDS <= PACKET_WORDS, "any record fits a packet");

typedef union layout_words {
    file_layout layout;
    uint64_t words[LAYOUT_WORDS];
} layout_words;

typedef struct sharing {
    corpus *corpus;
    size_t rank, ranks;
    size_t next_file; /* that this rank has yet to consider for sending */
    size_t files_shared;
    packet *packets; /* rank r fills numbers r, r + ranks, ... */
    size_t packet_count;
} sharing;

/* Returns the record's length. */
static size_t encode(size_t file, const layout_words *own, const layout_words *before,
                     uint64_t record[1 + LAYOUT_WORDS]) {
    size_t length = 1;
    record[0] = file + 1;
    for (size_t i = 0; i < LAYOUT_WORDS; i++)
        if (own->words[i] != before->words[i]) {
            record[0] |= UINT64_C(1) << (FILE_BITS + i);
            record[length++] = own->words[i];
        }
    return length;
}

static void fill_packet(sharing *self, packet *out, layout_words *before) {
    *out = (packet){0};
    for (size_t used = 0; self->next_file < self->corpus->files.count; self->next_file++) {
        const token_file *file = &self->corpus->files.items[self->next_file];
        if (file->companions[PART_TOKENS] % self->ranks != self->rank)
            continue;
        layout_words own;
        token_file_layout(file, &own.layout);
        uint64_t record[1 + LAYOUT_WORDS];
        const size_t length = encode(self->next_file, &own, before, record);
        if (used + length > PACKET_WORDS)
            return;
        memcpy(out->words + used, record, length * sizeof *record);
        used += length;
        *before = own;
    }
}

/* It counts the records even after a failure, so that all ranks make the same calls. */
static riffle_status take_packets_of(sharing *self, size_t rank, riffle_status status,
                                     riffle_error *err) {
    layout_words found = {.words = {0}};
    for (size_t number = rank; number < self->packet_count; number += self->ranks) {
        const uint64_t *word = self->packets[number].words, *end = word + PACKET_WORDS;
        for (; word < end && *word; self->files_shared++) {
            const uint64_t head = *word++;
            for (uint64_t bits = head >> FILE_BITS; bits; bits &= bits - 1)
                found.words[__builtin_ctzll(bits)] = *word++;
            if (status == RIFFLE_OK && rank != self->rank)
                status = corpus_set_layout(self->corpus, head % (UINT64_C(1) << FILE_BITS) - 1,
                                           &found.layout, err);
        }
    }
    return status;
}

static riffle_status exchange(sharing *self, communicator *comm, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    while (self->files_shared < self->corpus->files.count) {
        layout_words before = {.words = {0}};
        for (size_t number = self->rank; number < self->packet_count; number += self->ranks)
            fill_packet(self, &self->packets[number], &before);
        TRY(comm_gather_shares(comm, self->packets, sizeof(packet), sizeof(packet),
                               self->packet_count, err));
        for (size_t rank = 0; rank < self->ranks; rank++)
            status = take_packets_of(self, rank, status, err);
    }
    return comm_agree(comm, status, err);
}

riffle_status share_layouts(corpus *corpus, communicator *comm, riffle_error *err) {
    if (comm->size == 1)
        return RIFFLE_OK;
    sharing self = {.corpus = corpus, .rank = (size_t)comm->rank, .ranks = (size_t)comm->size};
    self.packet_count =
        max_u64(min_u64(PACKETS_AT_ONCE, corpus->files.count) / self.ranks, 1) * self.ranks;
    self.packets = calloc(self.packet_count, sizeof(packet));
    riffle_status status = comm_agree(comm, self.packets ? RIFFLE_OK : FAIL_MEMORY(err), err);
    if (status == RIFFLE_OK && self.packets)
        status = exchange(&self, comm, err);
    free(self.packets);
    return status;
}
