/* The file in which an operator edits the weights of a running job. One rank reads it, and gets
 * each new and valid edit as a text that it can send to the others.
 *
 * Contents are known by their hashes, so that an edit acts once and a bad one is reported once. The
 * trainer's thread calls this, and the struct owns both its strings. */
#ifndef RUNTIME_LOADER_CONTROL_FILE_H
#define RUNTIME_LOADER_CONTROL_FILE_H

#include "runtime/history/history.h"

/* Zeroed is none. */
typedef struct control_file {
    char *path;
    char *edit;                /* what control_file_read last found, or NULL */
    uint64_t applied, refused; /* hashes; 0 is none */
} control_file;

void control_file_clear(control_file *self);

/* Sets `edit` if the file holds new weights that fit the sources after `last`, and else clears it.
 * A bad file gets a notice. Only a stall fails. */
riffle_status control_file_read(control_file *self, const history *history, const change *last,
                                const notifier *notices, riffle_error *err);

/* `text` is such an edit. Clear `weights` even after a failure. */
riffle_status control_file_parse_edit(const char *text, weight_list *weights, uint64_t *hash,
                                      riffle_error *err);

#endif
