#include "runtime/mpi/layout.h"

#include "base/arithmetic.h"
#include "runtime/abi/public_struct.h"

#include <inttypes.h>
#include <stdlib.h>

static riffle_status check_axis(const char *name, int32_t index, int32_t count, riffle_error *err) {
    if (index >= 0 && index < count)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_USAGE,
                "riffle_config_set_coordinates: `%s` is %d of %d; each counts from 0", name, index,
                count);
}

riffle_status riffle_config_set_coordinates(riffle_config *config, const riffle_coordinates *at,
                                            riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(at, err));
    riffle_coordinates whole;
    TRY(public_struct_read(STRUCT_COORDINATES, at, &whole, err));
    at = &whole;
    TRY(check_axis("replica", at->replica, at->replicas, err));
    TRY(check_axis("tp_rank", at->tp_rank, at->tp_size, err));
    TRY(check_axis("cp_rank", at->cp_rank, at->cp_size, err));
    TRY(check_axis("stage", at->stage, at->stages, err));
    if ((uint128)at->replicas * at->tp_size * at->cp_size * at->stages > LAYOUT_RANKS_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_config_set_coordinates: more than %d ranks",
                    LAYOUT_RANKS_MAX);
    config->coordinates = *at;
    return RIFFLE_OK;
}

/* rank = tp + TP*(cp + CP*(dp + DP*pp)) */
static riffle_status find_megatron_coordinates(riffle_coordinates *at,
                                               const layout_settings *layout, int rank, int size,
                                               riffle_error *err) {
    const uint64_t model_ranks = layout->tp * layout->cp * layout->pp;
    if ((uint64_t)size % model_ranks != 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`layout`: tp %" PRIu64 " x cp %" PRIu64 " x pp %" PRIu64
                    " does not divide the rank count of %d; "
                    "change it, or run on a multiple of %" PRIu64 " ranks",
                    layout->tp, layout->cp, layout->pp, size, model_ranks);
    const int tp = (int)layout->tp, cp = (int)layout->cp, dp = size / (int)model_ranks;
    *at = (riffle_coordinates){.size = sizeof *at,
                               .replica = rank / tp / cp % dp,
                               .replicas = dp,
                               .tp_rank = rank % tp,
                               .tp_size = tp,
                               .cp_rank = rank / tp % cp,
                               .cp_size = cp,
                               .stage = rank / tp / cp / dp,
                               .stages = (int)layout->pp};
    return RIFFLE_OK;
}

static riffle_status check_document_split(const job_settings *job, uint32_t ranks,
                                          riffle_error *err) {
    if (job->labels == LABELS_ALIGNED)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`labels: aligned` does not work with `cp_split: documents`: a model that "
                    "shifts its own part of a row mispairs a label at each cut of each sequence; "
                    "set `labels: next`, and do not shift the labels again");
    /* A replay takes its padding from the journal, and riffle_next checks the rows themselves. */
    if (job->pad_documents_to % (2 * (uint64_t)ranks) != 0 && !job->replay)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`cp_split: documents` with cp %u cuts each sequence into %u chunks, which "
                    "does not divide `pad_documents_to` %" PRIu64 "; set that to a multiple of %u",
                    ranks, 2 * ranks, job->pad_documents_to, 2 * ranks);
    return RIFFLE_OK;
}

static riffle_status find_row_part(rank_place *self, const job_settings *job, riffle_error *err) {
    const uint32_t rank = (uint32_t)self->at.cp_rank, ranks = (uint32_t)self->at.cp_size;
    const uint32_t chunks = ranks > 1 && job->cp_split != CP_SPLIT_CONTIGUOUS ? 2 : 1;
    const bool cuts_sequences = ranks > 1 && job->cp_split == CP_SPLIT_DOCUMENTS;
    assert(ranks > 0);
    if (cuts_sequences)
        TRY(check_document_split(job, ranks, err));
    const uint32_t in_row = chunks * ranks, length = (uint32_t)job->seq_len / in_row;
    if (job->seq_len % in_row != 0)
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "`layout`: cp %u cuts a row into %u chunks, which does not divide `seq_len` %" PRIu64
            "; change one%s",
            ranks, in_row, job->seq_len,
            job->seq_len % ranks == 0 ? ", or set `cp_split: contiguous`" : "");
    self->part = (row_part){.chunks = chunks,
                            .chunk_length = length,
                            .starts = {rank * length, (in_row - 1 - rank) * length},
                            .rank = rank,
                            .ranks = cuts_sequences ? ranks : 0};
    return RIFFLE_OK;
}

static bool contradicts(uint64_t setting, int32_t given) {
    return setting != 1 && setting != (uint64_t)given;
}

riffle_status rank_place_find(rank_place *self, const riffle_config *config, int rank, int size,
                              riffle_error *err) {
    const layout_settings *layout = &config->job.layout;
    riffle_coordinates *at = &self->at;
    *at = config->coordinates;
    if (at->size == 0)
        TRY(find_megatron_coordinates(at, layout, rank, size, err));
    if (contradicts(layout->tp, at->tp_size) || contradicts(layout->cp, at->cp_size) ||
        contradicts(layout->pp, at->stages))
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "`layout` contradicts the trainer's coordinates (tp %d, cp %d, pp %d); remove it",
            at->tp_size, at->cp_size, at->stages);
    self->sibling = at->tp_rank + at->tp_size * at->cp_rank;
    self->number =
        self->sibling + rank_place_siblings(self) * (at->replica + at->replicas * at->stage);
    self->loads = config->job.stages == STAGES_ALL || at->stage == 0 || at->stage == at->stages - 1;
    return find_row_part(self, &config->job, err);
}

/* `taken` has the `number` of every rank of the communicator, in rising order. */
static riffle_status check_numbers(const rank_place *self, const uint64_t *taken, size_t ranks,
                                   bool whole_stages, riffle_error *err) {
    const riffle_coordinates *at = &self->at;
    size_t claimants = 0;
    for (size_t i = 0; i < ranks; i++)
        claimants += taken[i] == (uint64_t)self->number;
    if (claimants > 1)
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "%zu ranks have the coordinates replica %d, tp %d, cp %d, stage %d; give each its own",
            claimants, at->replica, at->tp_rank, at->cp_rank, at->stage);
    const int siblings = rank_place_siblings(self), in_stage = siblings * at->replicas;
    for (int i = 0; i < in_stage && whole_stages && self->loads; i++) {
        const uint64_t wanted = (uint64_t)at->stage * (uint64_t)in_stage + (uint64_t)i;
        if (!bsearch(&wanted, taken, ranks, sizeof *taken, by_rising_u64))
            return FAIL(err, RIFFLE_ERR_USAGE,
                        "no rank of the communicator has the coordinates replica %d, tp %d, cp %d, "
                        "stage %d; "
                        "pass all ranks of the stage, or use `engine: direct`",
                        i / siblings, i % at->tp_size, i % siblings / at->tp_size, at->stage);
    }
    return RIFFLE_OK;
}

riffle_status rank_place_check_together(const rank_place *self, communicator *comm,
                                        bool whole_stages, riffle_error *err) {
    const size_t ranks = (size_t)comm->size;
    uint64_t *taken = calloc(ranks, sizeof *taken);
    if (!taken)
        return comm_agree(comm, FAIL_MEMORY(err), err);
    taken[comm->rank] = (uint64_t)self->number;
    riffle_status status = comm_agree(comm, RIFFLE_OK, err);
    if (status == RIFFLE_OK)
        status = comm_gather_shares(comm, taken, sizeof *taken, sizeof *taken, ranks, err);
    qsort(taken, ranks, sizeof *taken, by_rising_u64);
    if (status == RIFFLE_OK)
        status = comm_agree(comm, check_numbers(self, taken, ranks, whole_stages, err), err);
    free(taken);
    return status;
}
