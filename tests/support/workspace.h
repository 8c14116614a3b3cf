/* What nearly every C test needs: a temporary folder, token files and settings for a job of the
 * reference, assertions on Riffle's calls, and seeded random jobs.
 *
 * Each test is a process of its own, so this keeps its state in globals, for the test's main
 * thread. */
#ifndef TESTS_SUPPORT_WORKSPACE_H
#define TESTS_SUPPORT_WORKSPACE_H

#include "riffle.h"
#include "tests/support/fake_clock.h"
#include "tests/support/labels.h"
#include "tests/support/reference.h"

#include <criterion/criterion.h>
#include <string.h>

/* What MUST and MUST_FAIL leave their message in: pass &problem as `err`. */
extern riffle_error problem;

#define MUST(call)                                                                                 \
    do {                                                                                           \
        const riffle_status status_ = (call);                                                      \
        cr_assert_eq(status_, RIFFLE_OK, "%s", problem.message);                                   \
    } while (0)

#define MUST_FAIL(call, expected, words)                                                           \
    do {                                                                                           \
        problem.message[0] = '\0';                                                                 \
        const riffle_status status_ = (call);                                                      \
        cr_assert_eq(status_, expected, "status %d: %s", status_, problem.message);                \
        cr_assert_not_null(strstr(problem.message, words), "no `%s` in: %s", words,                \
                           problem.message);                                                       \
    } while (0)

/* The first makes a temporary folder and changes into it, and the second removes it. */
void workspace_enter(void);
void workspace_leave(void);

void remove_tree(const char *path);
void write_text(const char *path, const char *text);
bool exists(const char *path);

/* How write_sources stores a source. Zeroed is one contiguous file of uint16. */
typedef struct storage {
    int files, width;
    bool is_signed, big_endian, gzip;
    uint64_t chunk;
} storage;

/* Writes each source into a folder of its name, replacing what was there. */
void write_sources(const reference_job *job, storage how);

/* The job's settings, with the overrides that `extra` formats as "key=value key=value". The
 * loader's notices are gathered in `notices`. `read_ahead` is small unless it is overridden,
 * since with rows this short the default would plan far more than a test takes. */
riffle_config *settings_for(const reference_job *job, const char *extra, ...)
    __attribute__((format(printf, 2, 3)));
extern char notices[8192];

/* Destroys `config`. */
riffle_loader *open_replica(riffle_config *config, int rank, int size);

/* How many of a property test's trials to run: a sanitizer makes each several times as slow. */
int trials(int usual);

/* Seeded, and the same on every machine. */
uint64_t random_below(uint64_t bound);

#define ANY_OF(type, ...)                                                                          \
    ((type[]){__VA_ARGS__})[random_below(sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

/* A job of up to 4 small sources, with every setting of the stream drawn at random. */
reference_job random_job(void);
reference_job random_job_of_length(uint64_t seq_len);
reference_job random_job_to_cut(int cp); /* that fits `cp_split: documents` */

/* Draws how a source is cut into samples, and keeps what its files store. */
void random_packing(reference_job *job, int source);

/* Each draws an edit that a resume accepts, or makes none if a source would then give no sample.
 * After a growth, write the sources again. */
void random_length(reference_job *job, uint64_t seq_len);
void random_growth(reference_job *job, int source);
void random_padding(reference_job *job);
void random_group_documents(reference_job *job, int source);
void random_exclusions(reference_job *job, int number);
void random_passes(reference_job *job, int source);

/* Draws the job's schedule, and weights for its sources that are not absent. */
void random_schedule(reference_job *job, uint64_t samples);
void random_weights(const reference_job *job, uint64_t weights[REFERENCE_SOURCES_MAX]);

#endif
