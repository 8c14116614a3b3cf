/* Riffle: globally shuffled token batches for language-model training.
 *
 * This header needs no MPI; riffle_mpi.h adds the one call that does.
 *
 * - One thread at a time may use a loader or a config. Different loaders are independent.
 * - A call that can fail returns a status and describes the failure in `err`, which may be NULL.
 * - "Collective" means that under the collective engine every rank must make the call, in the same
 *   order; opening, restoring and changing the stream wait for other pipeline stages. Under the
 *   direct engine, only opening and riffle_sync involve other ranks, and so does restoring if the
 *   loader has a riffle_collectives.
 * - A struct that begins with `size` grows at its end in later releases. Start it from its _INIT
 *   macro. The library uses only as much of it as `size` says. */
#ifndef RIFFLE_H
#define RIFFLE_H

#include "riffle_error.h"
#include "riffle_trace.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RIFFLE_VERSION "0.1.0"

/* The version of the library that is loaded. */
RIFFLE_API const char *riffle_version(void);

/* Settings ------------------------------------------------------------------------------------ */

typedef struct riffle_config riffle_config;

/* Default settings, with no sources. */
RIFFLE_API riffle_status riffle_config_create(riffle_config **config, riffle_error *err);

/* Reads a YAML or JSON file. Its relative paths start at its folder. */
RIFFLE_API riffle_status riffle_config_load(const char *path, riffle_config **config,
                                            riffle_error *err);

/* Sets one key, such as "batch", "sources.web.weight" or "mpi_hints.cb_nodes". A value that begins
 * with [ or { is read as YAML. Relative paths start at the working folder. A failure changes
 * nothing. */
RIFFLE_API riffle_status riffle_config_set(riffle_config *config, const char *key,
                                           const char *value, riffle_error *err);

/* Writes the value of one key, or its default, as text that riffle_config_set takes: "4096" for a
 * `seq_len` of 4Ki, and "" for a key that has no value. It refuses a key that holds a list or a
 * mapping, and a value that does not fit `size` bytes with its NUL. */
RIFFLE_API riffle_status riffle_config_get(const riffle_config *config, const char *key,
                                           char *value, size_t size, riffle_error *err);

/* Adds a source. `path` is a file, a folder or a glob. */
RIFFLE_API riffle_status riffle_config_add_source(riffle_config *config, const char *name,
                                                  const char *path, riffle_error *err);

/* Notices go to stderr unless a handler is set; NULL drops them. The handler runs inside a Riffle
 * call, on the caller's thread. A notice about the whole job goes to rank 0 only. */
RIFFLE_API void riffle_config_set_notice_handler(riffle_config *config,
                                                 riffle_notice_handler handler, void *context);

/* `is_interrupted` is asked about every 50 ms, on the caller's thread, while riffle_next waits for
 * data. If it gives nonzero, that call returns RIFFLE_INTERRUPTED, and may be made again. */
RIFFLE_API void riffle_config_set_interrupt(riffle_config *config,
                                            int (*is_interrupted)(void *context), void *context);

/* One whole sample, for a transform to edit. Riffle owns it, and adds fields at its end. */
typedef struct riffle_row {
    uint64_t sample;
    uint64_t seed; /* follows from the job's seed and the sample's number alone */
    int32_t source, seq_len;
    int32_t length;     /* inputs before the padding at the end; may be changed */
    int32_t *input_ids; /* [seq_len] */
    int32_t *labels;    /* [seq_len]: the next tokens, or RIFFLE_IGNORE_LABEL */
} riffle_row;

/* Returns 0, or anything else to fail the loader. It runs on the read-ahead thread, ahead of the
 * trainer, and perhaps twice for a sample. So it must depend on `row` alone, and call no MPI. */
typedef int (*riffle_transform)(riffle_row *row, void *context);

RIFFLE_API void riffle_config_set_transform(riffle_config *config, riffle_transform transform,
                                            void *context);

/* A rank's index on each axis of the job, and that axis's length. */
typedef struct riffle_coordinates {
    size_t size;
    int32_t replica, replicas; /* data parallelism, sharded or not */
    int32_t tp_rank, tp_size;
    int32_t cp_rank, cp_size;
    int32_t stage, stages;
} riffle_coordinates;

/* clang-format off */
#define RIFFLE_COORDINATES_INIT {sizeof(riffle_coordinates), 0, 1, 0, 1, 0, 1, 0, 1}
/* clang-format on */

/* For a trainer whose ranks are not in Megatron's order: gives this rank's coordinates, instead of
 * `layout`. */
RIFFLE_API riffle_status riffle_config_set_coordinates(riffle_config *config,
                                                       const riffle_coordinates *at,
                                                       riffle_error *err);

/* For `fanout: nccl`: the trainer's ncclComm_t of exactly this rank's tensor- and context-parallel
 * group, instead of one that Riffle makes. Opening broadcasts once on it. It must outlive the
 * loader. */
RIFFLE_API void riffle_config_set_nccl_comm(riffle_config *config, void *comm);

/* For a framework that has chosen its GPU already: under `device: cuda`, the loader takes that one,
 * by CUDA's number, unless the settings have a `gpu`. A negative number takes this back. */
RIFFLE_API void riffle_config_set_default_gpu(riffle_config *config, int gpu);

/* Accepts NULL. A loader does not need its config after opening. */
RIFFLE_API void riffle_config_destroy(riffle_config *config);

/* Opening and closing ------------------------------------------------------------------------- */

typedef struct riffle_loader riffle_loader;

/* Opens rank `rank` of `size`, with the direct engine and no contact with other ranks. Nothing
 * checks that the ranks have the same settings and files, unless riffle_connect follows. */
RIFFLE_API riffle_status riffle_open(const riffle_config *config, int rank, int size,
                                     riffle_loader **loader, riffle_error *err);

/* How the ranks of a job without MPI reach each other. Riffle copies the table, and calls it only
 * on the caller's thread, to open, connect, restore and sync. All ranks make the same calls, with
 * the same counts.
 *
 * A function waits for at most `timeout` seconds. When it is done, it sets outcome->status to
 * RIFFLE_OK. The status starts as a failure, so that a function which an exception cuts short has
 * failed. After a failure it is not called again; it may set RIFFLE_ERR_TIMEOUT, and a message. */
typedef struct riffle_collectives {
    size_t size;
    int32_t rank, ranks;
    void *context;
    /* Copies the `count` bytes of rank `root` into those of every other rank. */
    void (*broadcast)(void *context, void *bytes, size_t count, int32_t root, double timeout,
                      riffle_error *outcome);
    /* `all` has `count` bytes for each rank, in their order, and this rank's are filled in. */
    void (*all_gather)(void *context, void *all, size_t count, double timeout,
                       riffle_error *outcome);
} riffle_collectives;

/* clang-format off */
#define RIFFLE_COLLECTIVES_INIT {sizeof(riffle_collectives), 0, 1, 0, 0, 0}
/* clang-format on */

/* Collective. Opens with the direct engine, and makes the checks of riffle_open_mpi. Each file is
 * probed by one rank. A rank that could not load its settings passes a NULL `config` to say so. */
RIFFLE_API riffle_status riffle_open_with(const riffle_config *config,
                                          const riffle_collectives *ranks, riffle_loader **loader,
                                          riffle_error *err);

/* Collective. For a loader from riffle_open, once the ranks can reach each other: checks that all
 * have the same settings, files and position. From then on it is as if from riffle_open_with. */
RIFFLE_API riffle_status riffle_connect(riffle_loader *loader, const riffle_collectives *ranks,
                                        riffle_error *err);

/* Collective. Waits for queued saves and reads, then frees the loader; accepts NULL. A failure
 * comes as a notice and a status. Unless it is that of a save or of a changed file, a thread may be
 * stuck in MPI or in a read: end the job with MPI_Abort or _exit, not MPI_Finalize. */
RIFFLE_API riffle_status riffle_close(riffle_loader *loader);

/* Collective. The same, but a failure goes into `err`, and gives no notice. Unless `is_stuck` is
 * NULL, it is set to whether a thread or the GPU was left in a call that has not returned. If not,
 * MPI_Finalize is safe even after a failure. */
RIFFLE_API riffle_status riffle_close_checked(riffle_loader *loader, int32_t *is_stuck,
                                              riffle_error *err);

/* Batches ------------------------------------------------------------------------------------- */

#define RIFFLE_IGNORE_LABEL (-100)

typedef enum riffle_id_type { RIFFLE_INT64 = 0, RIFFLE_INT32 = 1 } riffle_id_type;

/* The caller owns every buffer. All but input_ids may be NULL. Under `device: cuda` they are in GPU
 * memory. row_len is seq_len, divided among the context-parallel ranks. */
typedef struct riffle_batch {
    size_t size;
    riffle_id_type id_type; /* of the next three */
    void *input_ids;        /* [batch][row_len]; padding is `pad_id` */
    void *labels;           /* [batch][row_len]: the next tokens, or RIFFLE_IGNORE_LABEL */
    void *position_ids;     /* [batch][row_len]: from 0 at each row and each document */
    uint8_t *loss_mask;     /* [batch][row_len]: 1 where the label counts */
    int32_t *cu_seqlens;    /* room for batch * seq_len + 1; sequence_count + 1 are written */
    int64_t *samples;       /* [batch]: each row's number in the stream; -1 for a filler row */
    int32_t *sources;       /* [batch]: see riffle_get_source; -1 for a filler row */
    void *stream; /* the cudaStream_t on which they are written; NULL is that GPU's default one */

    /* Set by riffle_next, on the host and at once. */
    int64_t label_count;    /* this rank's labels that a model scores */
    int32_t row_count;      /* rows that are not filler; they come first */
    int32_t sequence_count; /* this and the next are 0 without cu_seqlens or cu_seqlens_padded */
    int32_t max_seqlen;     /* padding included */

    /* State what the buffers hold. riffle_next then refuses settings that would overrun them, or
     * fill only a part. A field that is 0 is not checked. */
    int64_t rows, row_len;
    size_t ids_bytes;        /* of input_ids; labels and position_ids have as many */
    size_t cu_seqlens_bytes; /* may be more than is needed; cu_seqlens_padded has as many */

    /* More buffers. */
    uint8_t *padding_mask; /* [batch][row_len]: 1 where the input is padding */
    /* Where the sequences begin, which cu_seqlens holds if this is NULL. If not, cu_seqlens leaves
     * out the padding that follows a sequence's tokens, as Transformer Engine expects. */
    int32_t *cu_seqlens_padded;
} riffle_batch;

/* clang-format off */
#define RIFFLE_BATCH_INIT {sizeof(riffle_batch), RIFFLE_INT64, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* Collective. Fills the buffers with this rank's next batch, or returns RIFFLE_END, which all ranks
 * do at the same call. After a read fault or a timeout every later call fails the same way; saving
 * still works, and holds the position before the failed call.
 *
 * On a pipeline stage that does not load, it needs no buffers and writes none: it sets row_count,
 * and keeps the position. */
RIFFLE_API riffle_status riffle_next(riffle_loader *loader, riffle_batch *batch, riffle_error *err);

/* How many samples the whole job has been handed, or has skipped or sought past. Local. */
RIFFLE_API uint64_t riffle_position(const riffle_loader *loader);

#define RIFFLE_NO_LENGTH UINT64_MAX

/* Local. How many batches riffle_next gives this rank: *total from sample 0, and *left from the
 * position. Either may be NULL. Both are RIFFLE_NO_LENGTH if the stream is endless, or stops with
 * an error. Under the document packings, the end is found only by reading the bounds of all the
 * documents to come. Unless `may_read` allows that, such a stream has no length either. */
RIFFLE_API riffle_status riffle_count_batches(riffle_loader *loader, int32_t may_read,
                                              uint64_t *total, uint64_t *left, riffle_error *err);

/* Collective. Goes to a position, forward or back. The changes made so far keep their positions,
 * and happen again. It refuses, and stays where it is, for a position past the end of the stream,
 * or before the last change if the journal is not at hand. */
RIFFLE_API riffle_status riffle_seek(riffle_loader *loader, uint64_t position, riffle_error *err);

/* Collective. Returns once the loader has stopped using HDF5 and MPI, so that the trainer may use
 * HDF5 or MPI-IO. The loader stays idle until its next riffle_next. It fails if a file that this
 * rank has read has changed. */
RIFFLE_API riffle_status riffle_quiesce(riffle_loader *loader, riffle_error *err);

/* Changing the stream ------------------------------------------------------------------------- */

/* Make these calls on every rank, loading or not, where all stand at one position: between
 * optimizer steps. A refusal changes nothing. A change goes into the journal, and voids any later
 * ones that a seek went back over. */

typedef struct riffle_weight {
    const char *source;
    double weight; /* taken to 15 digits */
} riffle_weight;

/* Collective. From the current position until the schedule's next entry. A source that is left out
 * gets 0. */
RIFFLE_API riffle_status riffle_set_weights(riffle_loader *loader, const riffle_weight *weights,
                                            size_t count, riffle_error *err);

/* Collective. Passes over `count` samples from number `first` on: at once if that is the position,
 * or else when the stream gets there. Later samples keep their numbers. */
RIFFLE_API riffle_status riffle_skip(riffle_loader *loader, uint64_t first, uint64_t count,
                                     riffle_error *err);

typedef struct riffle_decision {
    size_t size;
    int32_t stop;            /* set it if this rank wants to stop; afterwards, whether any does */
    int32_t weights_changed; /* by the control file, in this call */
} riffle_decision;

/* clang-format off */
#define RIFFLE_DECISION_INIT {sizeof(riffle_decision), 0, 0}
/* clang-format on */

/* Collective under both engines. Checks that all ranks stand at one position, applies a new edit
 * of the `control` file, and agrees on stopping. `decision` may be NULL. A bad control file gets a
 * notice, and is ignored. The ranks of a job need a communicator or a riffle_collectives. */
RIFFLE_API riffle_status riffle_sync(riffle_loader *loader, riffle_decision *decision,
                                     riffle_error *err);

/* The same over `ranks`, which the loader does not keep. For loaders that are not the ranks of one
 * job, such as several that each opened as rank 0 of 1. */
RIFFLE_API riffle_status riffle_sync_with(riffle_loader *loader, const riffle_collectives *ranks,
                                          riffle_decision *decision, riffle_error *err);

/* For a job with no communicator. One rank reads: *text is NULL unless the control file holds a new
 * and good edit, and lives until the next such call. The trainer broadcasts it, and every rank
 * applies it. */
RIFFLE_API riffle_status riffle_control_read(riffle_loader *loader, const char **text,
                                             riffle_error *err);
RIFFLE_API riffle_status riffle_control_apply(riffle_loader *loader, const char *text,
                                              riffle_error *err);

/* Checkpoints --------------------------------------------------------------------------------- */

#define RIFFLE_NEWEST UINT64_MAX

/* The journal's file in a checkpoint folder, where it is kept unless `journal` names another. */
#define RIFFLE_JOURNAL_FILE "journal.jsonl"

/* Local, but every rank should call it. Takes `dir` over for this job ahead of its first save, and
 * waits until that is on the disk. So a folder that a save would refuse is refused before any
 * training, and changes reach the journal there as they are made. `step` is where the run stands:
 * the restored one, or 0. The job that wrote `dir` before fails at its next save. */
RIFFLE_API riffle_status riffle_claim_folder(riffle_loader *loader, const char *dir, uint64_t step,
                                             riffle_error *err);

/* Queues a checkpoint of the samples handed out so far and returns at once. Local, but every rank
 * should call it. A failed write is reported by the next riffle_save (whose own checkpoint is
 * still queued) or by riffle_save_wait. With 16 saves waiting, it is RIFFLE_ERR_BUSY. A save
 * fails if another job writes `dir`, or if that holds another run. */
RIFFLE_API riffle_status riffle_save(riffle_loader *loader, const char *dir, uint64_t step,
                                     riffle_error *err);

/* Local. Like riffle_save, but this rank writes a file even if it is not among the `writers`, at
 * this save and all later ones. After a read fault, the ranks may stand at different steps, and the
 * one that should be saved may be on none of the writers. */
RIFFLE_API riffle_status riffle_save_on_this_rank(riffle_loader *loader, const char *dir,
                                                  uint64_t step, riffle_error *err);

/* Local. Returns once this rank's saves are durable. */
RIFFLE_API riffle_status riffle_save_wait(riffle_loader *loader, riffle_error *err);

/* Collective. Continues from `step`, whatever rank count and batch size saved it. RIFFLE_NEWEST
 * gives RIFFLE_ERR_NO_CHECKPOINT if nothing was ever saved in `dir`. A refusal changes nothing.
 * It writes nothing; a later save in `dir` makes an older step a rollback. Under the direct engine
 * with no riffle_collectives, each rank looks for itself, so all must restore before any saves. */
RIFFLE_API riffle_status riffle_restore(riffle_loader *loader, const char *dir, uint64_t step,
                                        riffle_error *err);

/* Local. The state as bytes, the same on every rank that has made the same calls, for a trainer's
 * own checkpoint. The caller passes *bytes to riffle_state_free. */
RIFFLE_API riffle_status riffle_state_get(riffle_loader *loader, void **bytes, size_t *size,
                                          riffle_error *err);
RIFFLE_API void riffle_state_free(void *bytes);

/* Collective. Restores from such bytes, or from the content of a checkpoint file. */
RIFFLE_API riffle_status riffle_state_set(riffle_loader *loader, const void *bytes, size_t size,
                                          riffle_error *err);

/* Local, and needs no loader, settings or token files. Tells where the run in the checkpoint folder
 * `dir` stands, live or ended, as the JSON object that `riffle status --json` prints. It writes
 * nothing. The caller passes *json to riffle_state_free. */
RIFFLE_API riffle_status riffle_folder_status(const char *dir, char **json, riffle_error *err);

/* Looking at a loader; all local ------------------------------------------------------------- */

typedef struct riffle_info {
    size_t size;
    const char *engine; /* "collective" or "direct" */
    int64_t seq_len, batch, row_len;
    int64_t half_starts[2]; /* the columns of the whole row at which the halves of this rank's part
                               begin; -1 where each sequence is cut */
    int32_t replica, replicas, tp_rank, tp_size, cp_rank, cp_size, stage, stages;
    int32_t loads; /* 0 on a pipeline stage that gets no batches */
    int32_t gpu;   /* CUDA's number of the one in use, or -1 */
    int32_t source_count;
    uint64_t restored_step; /* of the last riffle_restore; 0 before any */
    uint64_t generation;

    /* What the last riffle_restore found in its folder. A `restored_step` other than the newest
     * means that the next save there is a rollback. The Slurm job is the one that wrote the folder
     * last, so a requeued job can tell its own work. It is 0 if that was no Slurm job, or if that
     * job ended before it had saved its rollback. */
    uint64_t newest_step, restored_slurm_job;

    uint64_t tokens; /* that riffle_position stands for, each sample at the seq_len that it had */
    /* The stream's at that position. Where a journal's run had another than `seq_len`, riffle_next
     * fails: open a loader with this length, and seek to the position. */
    int64_t stream_seq_len;

    int32_t evaluation; /* by that setting, or by `split: validation` */

    const char *cp_split; /* "zigzag", "contiguous" or "documents" */
} riffle_info;

typedef struct riffle_source_info {
    size_t size;
    const char *name;    /* lives as long as the loader */
    const char *read_by; /* "collective" (MPI-IO), "independent" or "other ranks" */
    uint64_t files;
    uint64_t tokens, samples; /* in one epoch; under the document packings, `samples` is 0 */
    uint64_t samples_given;   /* to the whole job, skipped ones too, and those before a `restart` */
    uint64_t tokens_given;    /* those samples, each at the seq_len that it had */
    double epochs_given;
    double share; /* of the samples, by the weights in force */
    const char *packing;
    uint64_t documents; /* or rows, in one epoch; 0 under `concat` */
    /* The size of its token files, or under a `range` or `holdout` the share that `tokens` is. */
    uint64_t stored_bytes;
} riffle_source_info;

/* This rank's, since it opened the loader. */
typedef struct riffle_statistics {
    size_t size;
    uint64_t batches;
    uint64_t wait_ns;    /* that riffle_next spent waiting for data */
    uint64_t bytes_read; /* asked of storage, before any compression, in the rounds begun */
    uint64_t ranges_read;
    uint64_t read_retries; /* after errors that passed */
    uint64_t read_ns;      /* that the read-ahead thread spent on those rounds */
    uint64_t tokens;       /* inputs delivered, padding and filler rows included */
    uint64_t padding_tokens;

    /* Optional: the caller's arrays, with room for each source. They get the whole job's
     * `tokens_given` and `epochs_given`. */
    uint64_t *source_tokens;
    double *source_epochs;

    /* The whole job's, in the groups of documents begun since opening: those that were dropped
     * since truncation left them no label. */
    uint64_t unlabelled_documents;

    /* Inputs delivered that `exclude` replaced. They are not among `padding_tokens`. */
    uint64_t excluded_tokens;

    /* Of `read_ns`, without the waits for other ranks and the GPU. Compare it across the ranks to
     * find a slow one. */
    uint64_t own_read_ns;

    uint64_t cached_bytes; /* that this rank's `cache` holds */
} riffle_statistics;

/* clang-format off */
#define RIFFLE_INFO_INIT {sizeof(riffle_info), 0, 0, 0, 0, {0, 0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
#define RIFFLE_SOURCE_INFO_INIT {sizeof(riffle_source_info), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
#define RIFFLE_STATISTICS_INIT {sizeof(riffle_statistics), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

RIFFLE_API riffle_status riffle_get_info(const riffle_loader *loader, riffle_info *info,
                                         riffle_error *err);

/* Sources are numbered from 0, in the byte order of their names. Under a replay, those that only
 * the journal knows come after them. */
RIFFLE_API riffle_status riffle_get_source(riffle_loader *loader, int32_t source,
                                           riffle_source_info *info, riffle_error *err);

RIFFLE_API riffle_status riffle_stats(const riffle_loader *loader, riffle_statistics *statistics,
                                      riffle_error *err);

#ifdef __cplusplus
}
#endif

#endif
