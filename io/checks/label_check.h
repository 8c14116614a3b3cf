/* Works out what a file's labels, mask and position ids mean. Writers disagree on that and record
 * nothing, so this compares samples of them with the tokens, and refuses what could be understood
 * in two ways.
 *
 * It runs on the thread that owns the given reader, and keeps nothing between calls. */
#ifndef IO_CHECKS_LABEL_CHECK_H
#define IO_CHECKS_LABEL_CHECK_H

#include "io/read/corpus_reader.h"

/* For a token file that was just probed, with its companions. Finds out whether its labels are
 * shifted, and whether they mask, and notes that in `kind`, which is a copy of the file's. */
riffle_status label_check_file(const corpus *corpus, corpus_reader *reader, size_t file,
                               file_kind *kind, riffle_error *err);

/* For a label met in reading that is no id, or that may be a negative number wrapped around. Fails
 * unless it equals the token at its position or the next. */
riffle_status label_check_one(const corpus *corpus, corpus_reader *reader, size_t file,
                              uint64_t number, riffle_error *err);

#endif
