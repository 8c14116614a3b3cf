/* Notices about files that can be read, but perhaps not as the user means. Reading threads only
 * note what they find in the corpus, since a notice must be given on the caller's thread. */
#ifndef IO_CHECKS_CORPUS_NOTICES_H
#define IO_CHECKS_CORPUS_NOTICES_H

#include "io/corpus.h"

/* Tells of what probing found. */
void corpus_warn(const corpus *self, const notifier *notices);

/* For any thread: a file's time has changed, though its content seems the same. */
void corpus_note_touched(const corpus *self, size_t file);

/* For any thread: a file with no checksums has a long run of zeros at this token. */
void corpus_note_zeros(const corpus *self, size_t file, uint64_t token);

/* What has been told already. Zeroed is nothing. */
typedef struct read_notices_given {
    bool touch;
    size_t files_with_zeros;
} read_notices_given;

/* Tells of what reading has found since the last call. It is quick if that is nothing. */
void corpus_warn_of_reads(corpus *self, read_notices_given *told, const notifier *notices);

#endif
