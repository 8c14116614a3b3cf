/* Finds a rank's place in the job's parallel layout, which decides the samples and the columns that
 * it gets. The caller's thread does so once, while opening. The result is plain data. */
#ifndef RUNTIME_MPI_LAYOUT_H
#define RUNTIME_MPI_LAYOUT_H

#include "base/rows.h"
#include "runtime/mpi/comm.h"
#include "runtime/settings/config.h"

enum { LAYOUT_RANKS_MAX = COMM_RANKS_MAX };

/* "Siblings" are the tensor- and context-parallel ranks of one replica and pipeline stage. They get
 * the same rows, so under the collective engine only the first of them reads. */
typedef struct rank_place {
    riffle_coordinates at;
    int number;  /* the rank that Megatron's order gives it; this names its checkpoint files */
    int sibling; /* its index among its siblings */
    bool loads;  /* whether its pipeline stage gets batches */
    row_part part;
} rank_place;

/* Takes the trainer's own coordinates if the config has them, and otherwise follows the `layout`
 * setting. */
riffle_status rank_place_find(rank_place *self, const riffle_config *config, int rank, int size,
                              riffle_error *err);

/* Collective. Refuses coordinates that two ranks share and, if `whole_stages`, a loading stage of
 * which only some ranks have come. */
riffle_status rank_place_check_together(const rank_place *self, communicator *comm,
                                        bool whole_stages, riffle_error *err);

static inline int rank_place_siblings(const rank_place *self) {
    return self->at.tp_size * self->at.cp_size;
}

/* How many tokens of each row this rank gets. */
static inline uint64_t rank_place_row_length(const rank_place *self) {
    return (uint64_t)self->part.chunks * self->part.chunk_length;
}

/* How many ranks the whole job has. */
static inline int layout_rank_count(const rank_place *self) {
    return rank_place_siblings(self) * self->at.replicas * self->at.stages;
}

#endif
