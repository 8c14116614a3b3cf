/* Notices about files that can be read, but perhaps not as the user means.
 *
 * A notice must be given on the thread that calls the loader. So threads that read only record
 * what they find, in atomic fields of the corpus, and that thread reports it later. */
#ifndef IO_CHECKS_CORPUS_NOTICES_H
#define IO_CHECKS_CORPUS_NOTICES_H

#include "io/corpus.h"

/* Gives the notices for what probing found. */
void corpus_warn(const corpus *self, const notifier *notices);

/* For any thread: a file's time has changed, though its content seems the same. */
void corpus_note_touched(const corpus *self, size_t file);

/* For any thread: a file with no checksums has a long run of zeros at this token. */
void corpus_note_zeros(const corpus *self, size_t file, uint64_t token);

/* Which notices were given already. Zeroed is none. */
typedef struct read_notices_given {
    bool touch;
    size_t files_with_zeros;
} read_notices_given;

/* Gives the notices for what reading has found since the last call. It is quick if that is
 * nothing. */
void corpus_warn_of_reads(corpus *self, read_notices_given *given, const notifier *notices);

#endif
