/* Fills rounds: plan, read, exchange. The direct engine is the case of a rank that is alone, and so
 * owns all its samples and needs no MPI. */
#ifndef RUNTIME_ENGINE_ENGINE_H
#define RUNTIME_ENGINE_ENGINE_H

#include "runtime/catalog.h"
#include "runtime/engine/round.h"

typedef struct engine engine;

/* Collective over `world`. `catalog` must outlive the engine. */
riffle_status engine_open(const catalog *catalog, const string_list *hints, team *world,
                          bool is_collective, engine **out, riffle_error *err);

/* These four are for one thread at a time. Filling and ending are collective over the group. */
riffle_status engine_fill(engine *self, read_round *round, riffle_error *err);
riffle_status engine_end(engine *self, riffle_error *err);
void engine_set_state(engine *self, const stream_state *state);
void engine_destroy(engine *self); /* accepts NULL */

const round_shape *engine_shape(const engine *self);
bool engine_allows_thread(const engine *self);
bool engine_reads_with_group(const engine *self, uint32_t source);

/* The rest is for a thread that watches the one that fills. */

/* Fails with the fault of a member that cannot reach the next agreement. */
riffle_status engine_check_alarm(engine *self, riffle_error *err);

/* Tells the other members of a fault that keeps this one from them. */
void engine_raise_alarm(engine *self, const riffle_error *fault);

/* The file being read, or NULL while it waits for other ranks. */
const char *engine_current_path(const engine *self);

/* Makes a wait for other ranks give up. The engine must then be leaked. */
void engine_abandon(engine *self);

#endif
