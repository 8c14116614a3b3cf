/* A rank's place in the parallel layout. */
#ifndef RUNTIME_MPI_LAYOUT_H
#define RUNTIME_MPI_LAYOUT_H

#include "base/rows.h"
#include "runtime/mpi/comm.h"
#include "runtime/settings/config.h"

enum { SEATS_MAX = TEAM_RANKS_MAX };

/* Siblings are the tensor- and context-parallel ranks of one replica and stage: they get the same
 * rows. */
typedef struct seat {
    riffle_coordinates at;
    int number;  /* the rank that Megatron's order gives it; this names its checkpoint files */
    int sibling; /* its place among its siblings */
    bool loads;
    row_part part;
} seat;

/* From the config's coordinates, or else from its layout. */
riffle_status seat_find(seat *self, const riffle_config *config, int rank, int size,
                        riffle_error *err);

/* Collective. Refuses coordinates that two ranks share and, if `whole_stages`, a loading stage of
 * which only some ranks have come. */
riffle_status seat_check_together(const seat *self, team *world, bool whole_stages,
                                  riffle_error *err);

static inline int seat_siblings(const seat *self) {
    return self->at.tp_size * self->at.cp_size;
}

/* How many tokens of each row this rank gets. */
static inline uint64_t seat_row_length(const seat *self) {
    return (uint64_t)self->part.chunks * self->part.chunk_length;
}

/* In the whole job. */
static inline int seat_count(const seat *self) {
    return seat_siblings(self) * self->at.replicas * self->at.stages;
}

#endif
