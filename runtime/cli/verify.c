/* `riffle verify`: reads all of some token files, to find damage. Ranks that see the same files
 * share the work. Where nodes have copies of their own, each copy is checked whole, and the copies
 * are compared. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/file_check.h"
#include "runtime/cli/inputs.h"
#include "runtime/cli/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Every rank calls stat on these files, so their number is bounded. */
enum { FILES_SAMPLED = 4096 };

typedef struct verifier {
    const arguments *given;
    corpus corpus;
    communicator *copy_comm; /* the ranks that see this rank's copy */
    uint64_t copies;
    check_outcome outcome;
} verifier;

static riffle_status list_files(verifier *self, riffle_error *err) {
    const arguments *given = self->given;
    read_options options = inputs_options(given);
    options.allows_repeats = options.allows_mixed_labels = options.refuses_holes = true;
    options.allows_partial_mask |= given->operand_count > 1; /* they may be of several sources */
    listing files = {.may_be_expanded = given->operand_count > 1};
    riffle_status status = RIFFLE_OK;
    for (int i = 0; i < given->operand_count && status == RIFFLE_OK; i++)
        status = inputs_list(&files, given->operands[i], err);
    if (status == RIFFLE_OK)
        status = inputs_add(&self->corpus, given, &options, &files, err);
    listing_clear(&files);
    return status;
}

/* A number that differs between two copies of the files. A copy can keep a file's modification
 * time, but not its inode's change time. The device is left out, since its number varies by
 * node. */
static int identify_copy(const verifier *self) {
    char host[HOST_NAME_MAX + 1] = "";
    if (self->given->every_node)
        gethostname(host, HOST_NAME_MAX);
    uint64_t hash = XXH3_64bits(host, strlen(host));
    const size_t count = self->corpus.files.count, sampled = min_u64(count, FILES_SAMPLED);
    for (size_t i = 0; i < sampled; i++) {
        struct stat info = {0};
        stat(self->corpus.files.items[share_start(count, i, sampled)].path, &info);
        const int64_t facts[] = {(int64_t)info.st_ino, info.st_size, info.st_ctim.tv_sec,
                                 info.st_ctim.tv_nsec};
        hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
    }
    return (int)(hash & INT_MAX);
}

static riffle_status prepare(verifier *self, riffle_error *err) {
    if (self->corpus.sources.items->tokens == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: it is empty; write it again",
                    self->corpus.files.items->path);
    /* For each file its digest, and later that of rank 0's copy. */
    if (self->copies > 1 &&
        !(self->outcome.digests = calloc(2 * self->corpus.files.count, sizeof(uint64_t))))
        return FAIL_MEMORY(err);
    return RIFFLE_OK;
}

static riffle_status check_copy(verifier *self, riffle_error *err) {
    communicator *copy_comm = self->copy_comm;
    file_details details;
    TRY(inputs_probe(&self->corpus, copy_comm, self->given, &details, err));
    TRY(comm_agree(copy_comm, prepare(self, err), err));
    TRY(file_check_run(&self->corpus, copy_comm, CHECK_ALL, &self->outcome, err));
    return self->outcome.digests ? comm_reduce(copy_comm, self->outcome.digests,
                                               self->corpus.files.count, MPI_SUM, err)
                                 : RIFFLE_OK;
}

/* This finds a changed id even where there are no checksums. */
static riffle_status compare_copies(verifier *self, communicator *comm, riffle_error *err) {
    const size_t count = self->corpus.files.count;
    uint64_t *own = self->outcome.digests, *first = own + count;
    if (comm->rank == 0)
        memcpy(first, own, count * sizeof *own);
    TRY(comm_reduce(comm, first, count, MPI_BOR, err));
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < count && status == RIFFLE_OK; i++)
        if (own[i] != first[i])
            status = FAIL(err, RIFFLE_ERR_DATA,
                          "%s: this node's copy differs from that of rank 0, so one is damaged or "
                          "out of date; copy it again",
                          self->corpus.files.items[i].path);
    return comm_agree(comm, status, err);
}

static riffle_status verify(verifier *self, communicator *comm, riffle_error *err) {
    TRY(comm_agree(comm, list_files(self, err), err));
    TRY(inputs_agree_on_count(comm, self->corpus.files.count, err));
    TRY(comm->size == 1 ? comm_alone(0, 1, &self->copy_comm, err)
                        : comm_split(comm, identify_copy(self), comm->rank, &self->copy_comm, err));
    self->copies = self->copy_comm->rank == 0;
    TRY(comm_reduce(comm, &self->copies, 1, MPI_SUM, err));
    TRY(comm_agree(comm, check_copy(self, err), err));
    if (self->outcome.digests)
        TRY(compare_copies(self, comm, err));
    return comm_reduce(comm, &self->outcome.checksums, 1, MPI_SUM, err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    const uint64_t start = clock_now();
    verifier self = {.given = given};
    const riffle_status status = verify(&self, job->comm, err);
    const corpus_source *source = self.corpus.sources.items;
    if (status == RIFFLE_OK)
        *report = json_pack("{sI sI sI sI sI si sf}", "files", (json_int_t)source->file_count,
                            "tokens", (json_int_t)source->tokens, "documents",
                            (json_int_t)source->documents, "checksums",
                            (json_int_t)self.outcome.checksums, "copies", (json_int_t)self.copies,
                            "ranks", job->size, "seconds", clock_seconds(clock_now() - start));
    comm_destroy(self.copy_comm);
    inputs_warn_of_reads(&self.corpus);
    corpus_clear(&self.corpus);
    free(self.outcome.digests);
    return arguments_point_to_flags(&verify_command.syntax, status, err);
}

static void print(const json_t *report) {
    report_print_members(report);
    puts(report_integer(report, "checksums") > 0
             ? "No damage found."
             : "No damage found. There are no block checksums, so a changed id could pass.");
}

static const char *const flags[] = {INPUT_FLAGS, "vocab-size", "every-node", NULL};

const command verify_command = {
    .syntax = {"verify", "FILE...", 1, INT_MAX, flags},
    .summary = "check all of a token file",
    .details =
        "Reads every token, label, mask value and document bound, and names the first damaged\n"
        "range. Ids must lie below --vocab-size, and the size that the file records. A\n"
        "native file's checksums are compared. FILE may be a folder or a glob. Where nodes have\n"
        "copies of their own, each copy is checked.\n\n"
        "Examples:\n"
        "  riffle verify web.h5\n"
        "  mpirun -n 16 riffle verify shards --vocab-size 50257\n",
    .run = run,
    .print = print};
