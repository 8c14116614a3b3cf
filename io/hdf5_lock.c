#include "io/hdf5_lock.h"

#include <hdf5.h>
#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t trainer_printer;
static void *trainer_printer_data;

void hdf5_lock(void) {
    pthread_mutex_lock(&lock);
    H5Eget_auto2(H5E_DEFAULT, &trainer_printer, &trainer_printer_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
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
    /* The POSIX driver's reason holds a time stamp that ends in a line break. */
    for (char *c = strchr(err->message, '\n'); c; c = strchr(c, '\n'))
        *c = ' ';
}
