/* Checks that the files were made by one tokenizer, as far as they record it. Ids of two tokenizers
 * mean different text, and nothing else would show that they were mixed.
 *
 * Every rank runs it while a job opens, on the watchdog's thread. It keeps nothing. */
#ifndef IO_CHECKS_TOKENIZERS_H
#define IO_CHECKS_TOKENIZERS_H

#include "io/corpus.h"

/* The name that `riffle pack` records for text. */
#define TOKENIZER_OF_BYTES "bytes"

tokenizer_record tokenizer_record_of(const file_details *details);

/* Refuses two files whose records contradict each other, in one source or in two. Looks at the
 * first `sources`. It reads nothing unless it fails. */
riffle_status tokenizers_check(const corpus *corpus, size_t sources, riffle_error *err);

/* Gives a notice if two files' tokenizers differ only in their names. */
void tokenizers_warn(const corpus *corpus, size_t sources, const notifier *notices);

#endif
