/* Leaves the tokens of `riffle pack --exclude` out, by mapping the output's tokens to the inputs'.
 * Without a list the two are the same. All ranks take part, on the state in packer.h. */
#include "io/exclusion_file.h"
#include "io/mask_flags.h"
#include "runtime/cli/pack/packer.h"
#include "runtime/mpi/share_exclusions.h"

#include <stdlib.h>

static riffle_status find_seams(packer *self, riffle_error *err) {
    const exclusions *list = &self->excluded;
    if (!(self->seams = calloc(list->ranges.count + 1, sizeof *self->seams)))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < list->ranges.count; i++) {
        self->seams[i] = list->ranges.items[i].first - self->excluded_tokens;
        self->excluded_tokens += list->ranges.items[i].count;
    }
    self->seams[list->ranges.count] = UINT64_MAX;
    if (self->excluded_tokens == self->inputs.sources.items->tokens)
        return FAIL(err, RIFFLE_ERR_USAGE, "%s excludes every token, so there is nothing to pack",
                    self->given->exclude);
    return RIFFLE_OK;
}

riffle_status pack_exclude_open(packer *self, riffle_error *err) {
    const char *path = self->comm->rank == 0 ? self->given->exclude : NULL;
    TRY(comm_agree(
        self->comm,
        path ? exclusion_file_read(path, &self->inputs, 0, &self->excluded, err) : RIFFLE_OK, err));
    TRY(share_exclusions(&self->excluded, 0, self->comm, err));
    return comm_agree(self->comm, find_seams(self, err), err);
}

const uint64_t *pack_seam_from(const packer *self, uint64_t token) {
    size_t low = 0;
    for (size_t high = self->excluded.ranges.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (self->seams[middle] < token)
            low = middle + 1;
        else
            high = middle;
    }
    return &self->seams[low];
}

/* A stored label before a seam is an excluded token, so it is erased and masked. The token after a
 * seam begins a sequence. */
static void mend_seams(packer *self, token_plane plane, span tokens) {
    const unsigned width = self->inputs.width;
    for (const uint64_t *seam = pack_seam_from(self, tokens.first); *seam <= span_end(tokens);
         seam++) {
        const size_t after = *seam - tokens.first;
        if (plane == PLANE_MASK && after < tokens.count)
            compact_set(self->block, width, after,
                        compact_get(self->block, width, after) | FLAG_STARTS);
        if (after == 0 || !self->spec.has_labels)
            continue;
        const uint32_t kept = plane == PLANE_MASK ? ~(uint32_t)FLAG_COUNTS : 0;
        compact_set(self->block, width, after - 1,
                    compact_get(self->block, width, after - 1) & kept);
    }
}

riffle_status pack_read_block(packer *self, token_plane plane, uint64_t block, riffle_error *err) {
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const uint64_t end = first + native_block_length(self->spec.tokens, block);
    gather_reset(self->reads);
    const uint64_t *seam = pack_seam_from(self, first + 1);
    for (uint64_t at = first; at < end; at = *seam++) {
        const size_t gaps = (size_t)(seam - self->seams);
        const uint64_t left_out =
            gaps ? span_end(self->excluded.ranges.items[gaps - 1]) - seam[-1] : 0;
        TRY(gather_add(self->reads, 0, plane, at + left_out, min_u64(*seam, end) - at,
                       (char *)self->block + (at - first) * self->inputs.width, false, err));
    }
    TRY(gather_read_independent(self->reads, err));
    if (plane != PLANE_TOKENS)
        mend_seams(self, plane, (span){first, end - first});
    return RIFFLE_OK;
}
