#include "io/hdf5/lock.h"

#include <hdf5.h>
#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t trainer_printer;
static void *trainer_printer_data;

static riffle_error read_fault;

static herr_t find_read_fault(unsigned depth, const H5E_error2_t *entry, void *context) {
    (void)context;
    if (depth == 0 && entry->desc && strstr(entry->desc, "read failed") &&
        strstr(entry->desc, "errno"))
        error_set(&read_fault, RIFFLE_ERR_IO, "cannot read: %s", entry->desc);
    return 0;
}

/* HDF5 calls this after each call that fails. */
static herr_t note_failure(hid_t stack, void *context) {
    return H5Ewalk2(stack, H5E_WALK_UPWARD, find_read_fault, context);
}

/* The POSIX driver's reason holds a time stamp that ends in a line break. */
static void join_lines(riffle_error *err) {
    for (char *c = strchr(err->message, '\n'); c; c = strchr(c, '\n'))
        *c = ' ';
}

riffle_status hdf5_check_reads(riffle_error *err) {
    if (read_fault.status != RIFFLE_OK) {
        *err = read_fault;
        join_lines(err);
    }
    return read_fault.status;
}

void hdf5_lock(void) {
    pthread_mutex_lock(&lock);
    H5Eget_auto2(H5E_DEFAULT, &trainer_printer, &trainer_printer_data);
    H5Eset_auto2(H5E_DEFAULT, note_failure, NULL);
    read_fault.status = RIFFLE_OK;
}

void hdf5_unlock(void) {
    H5Eset_auto2(H5E_DEFAULT, trainer_printer, trainer_printer_data);
    pthread_mutex_unlock(&lock);
}

static herr_t append_reason(unsigned depth, const H5E_error2_t *entry, void *err) {
    if (depth == 0 && entry->desc)
        error_append(err, ": %s", entry->desc);
    return 0;
}

void hdf5_set_error(riffle_error *err, riffle_status status, const char *action) {
    error_set(err, status, "%s", action);
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, append_reason, err);
    join_lines(err);
}
