/* Under `grows`, tells a file that is still being written or copied from one that is whole, and
 * from one that is damaged. The rank that probes a file puts its verdict into the layout, so all
 * ranks end the source at the same file.
 *
 * It runs on the thread that probes, but for the last function. A second_look owns its list. */
#ifndef IO_CHECKS_UNFINISHED_FILES_H
#define IO_CHECKS_UNFINISHED_FILES_H

#include "io/read/corpus_reader.h"

/* Token files that seemed whole, but were changed a moment ago. Zeroed is empty. */
typedef struct second_look {
    ARRAY_OF(size_t) files;
    bool must_wait; /* the content of some cannot show that they are whole */
} second_look;

/* Judges a token file and its companions, whose probe has just ended in `probed`. It returns that
 * failure, with its message, unless the file is only unfinished and is not its source's first. */
riffle_status unfinished_judge(corpus *corpus, corpus_reader *reader, size_t file,
                               const file_details *details, riffle_status probed,
                               second_look *later, riffle_error *err);

/* Marks those that have changed since their probe, and empties the list. It may wait for half a
 * second. */
void unfinished_look_again(corpus *corpus, second_look *later);

/* Once every rank has all layouts: ends each growing source before its first unfinished file. */
riffle_status unfinished_end_sources(corpus *corpus, riffle_error *err);

#endif
