/* What a file's labels, mask and position ids mean shows only beside its tokens. This compares
 * samples of them, in any format, and refuses what could be understood in two ways. */
#ifndef IO_CHECKS_LABEL_CHECK_H
#define IO_CHECKS_LABEL_CHECK_H

#include "io/read/corpus_reader.h"

/* For a token file that was just probed, with its companions. Finds out whether its labels are
 * shifted, and whether they mask, and notes that in its layout. */
riffle_status label_check_file(corpus *corpus, corpus_reader *reader, size_t file,
                               riffle_error *err);

/* For a label that was met in reading, and is doubtful or no id: fails unless it is a token. */
riffle_status label_check_one(const corpus *corpus, corpus_reader *reader, size_t file,
                              uint64_t number, riffle_error *err);

#endif
