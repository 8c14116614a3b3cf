/* The inside of a riffle_config: a job's settings as they were given, before any file is looked at.
 * options.c lists the keys. A config owns its texts and lists, and is for one thread at a time.
 * Opening copies what the loader needs. */
#ifndef RUNTIME_SETTINGS_CONFIG_H
#define RUNTIME_SETTINGS_CONFIG_H

#include "base/array.h"
#include "io/format.h"
#include "riffle.h"
#include "runtime/settings/values.h"

#include <jansson.h>

#define SEQ_LEN_MAX (UINT64_C(1) << 24)
#define BATCH_TOKENS_MAX (UINT64_C(1) << 27)
enum { SOURCES_MAX = 16384, SCHEDULE_WEIGHTS_MAX = 500000 };

/* The value of a count that was given as a word: `endless`, `all` or `none`. */
#define COUNT_WORD UINT64_MAX

/* What an optional count holds until it is given. */
#define COUNT_UNSET (UINT64_MAX - 1)

#define CACHE_IN_MEMORY "memory"
#define CACHE_NONE "none"

enum { CHOICE_UNSET = -1 };
enum { ENGINE_COLLECTIVE, ENGINE_DIRECT };
enum { MPI_IO_AUTO, MPI_IO_ALWAYS, MPI_IO_NEVER };
enum { DEVICE_CPU, DEVICE_CUDA };
enum { GPU_LOCAL, GPU_CURRENT };
enum { FANOUT_HOST, FANOUT_NCCL };
enum { CP_SPLIT_ZIGZAG, CP_SPLIT_CONTIGUOUS, CP_SPLIT_DOCUMENTS };
enum { STAGES_ENDS, STAGES_ALL };
enum { ON_EXHAUSTED_DROP, ON_EXHAUSTED_ERROR };
enum { TAIL_PAD, TAIL_DROP };
enum { LAST_CALL_FILL, LAST_CALL_DROP };
enum { LABELS_NEXT, LABELS_ALIGNED };
enum { SPLIT_TRAIN, SPLIT_VALIDATION };
enum { CARRY_OVER_JOIN, CARRY_OVER_MASK };

typedef struct path_setting {
    char *base; /* where relative patterns start */
    string_list patterns;
} path_setting;

/* Where a mask or the like is stored. Either may be the word `none`. */
typedef struct part_setting {
    char *dataset;
    path_setting path;
} part_setting;

typedef struct source_settings {
    char *name, *dataset;
    char *exclude; /* an absolute path, or NULL */
    path_setting path;
    part_setting parts[PART_INDEX]; /* by file_part; that of the tokens is not used */
    optional_integer ignore_label;
    optional_decimal weight, repeat;
    decimal range[2];
    uint64_t holdout; /* in tokens; 0 is none, and COUNT_UNSET resolves to that */
    uint64_t epochs;  /* 0 takes the job's */
    uint64_t eos, bos, min_length, max_length, restart;
    uint64_t group_documents; /* COUNT_UNSET takes the job's, which may be unset too */
    int dtype, packing, tail, overlong, add_bos, add_eos, loss_mask, mask_across_documents;
    int invert_mask, partial_mask, keep_unlabelled, carry_over, grows;
} source_settings;

typedef ARRAY_OF(source_settings) source_list;

typedef struct named_weight {
    char *name;
    decimal value;
} named_weight;

typedef ARRAY_OF(named_weight) weight_list;

typedef struct schedule_entry {
    uint64_t at_tokens; /* COUNT_WORD until it is given */
    weight_list weights;
} schedule_entry;

typedef ARRAY_OF(schedule_entry) schedule_list;

typedef struct layout_settings {
    uint64_t tp, cp, pp;
} layout_settings;

/* The keys that are plain values. */
typedef struct job_settings {
    uint64_t seq_len, batch, seed, epochs, block_samples, window_blocks, group_documents;
    uint64_t pad_documents_to, cache_size;
    uint64_t read_ahead, read_threads, block_cache, group_size, keep, writers, pad_id, vocab_size;
    int carry_over, split, evaluation;
    int shuffle, packing, engine, mpi_io, aggregate, device, gpu, fanout, cp_split, stages;
    int on_exhausted, tail, last_call, labels, mask_across_documents, replay, mix_tokenizers;
    optional_decimal timeout;
    layout_settings layout;
} job_settings;

struct riffle_config {
    job_settings job;
    source_list sources;
    size_t last_set_source; /* where riffle_config_set begins to look for a name */
    schedule_list schedule;
    char *journal, *control; /* absolute paths, or NULL */
    char *cache;             /* an absolute path, CACHE_IN_MEMORY, CACHE_NONE, or NULL if unset */
    string_list mpi_hints;   /* names and values, in turn */
    char *file;              /* that it was loaded from, or NULL */
    notifier notices;
    riffle_coordinates coordinates; /* zeroed unless the trainer gave them */
    void *nccl_comm;
    int default_gpu; /* that the trainer has chosen; negative if it has not */
    riffle_transform transform;
    void *transform_context;
    int (*is_interrupted)(void *context);
    void *interrupt_context;
    bool only_plans; /* its loader gives no batch, so it may overlap other loaders */
};

/* The source's name, from which its order's key is derived; "default" for a lone one without. */
const char *source_name(const source_settings *source);

/* A source's settings, with the job's or the default where it has none. Only `eos` stays open,
 * since the files decide it. The result shares the texts of `source`. */
source_settings source_resolve_defaults(const source_settings *source, const job_settings *job);

void weight_list_clear(weight_list *weights);
void schedule_list_clear(schedule_list *schedule);

void path_setting_clear(path_setting *path);

/* Whether it is the word `none`. A file of that name is ./none. */
bool path_setting_is_none(const path_setting *path);

/* In nanoseconds. */
uint64_t settings_timeout(const job_settings *job);

#endif
