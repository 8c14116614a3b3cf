/* Status codes and error text. Included by riffle.h. */
#ifndef RIFFLE_ERROR_H
#define RIFFLE_ERROR_H

#define RIFFLE_API __attribute__((visibility("default")))

/* The numbers are fixed; new codes are added at the end. */
typedef enum riffle_status {
    RIFFLE_OK = 0,
    RIFFLE_END = 1,               /* the stream is over; not a fault */
    RIFFLE_ERR_USAGE = 2,         /* a call with bad arguments, or out of step with other ranks */
    RIFFLE_ERR_SETTINGS = 3,      /* wrong in themselves, or for this data or checkpoint */
    RIFFLE_ERR_DATA = 4,          /* a token file's content is unusable or has changed */
    RIFFLE_ERR_IO = 5,            /* the system refused a file operation */
    RIFFLE_ERR_CHECKPOINT = 6,    /* the wanted checkpoint is missing or damaged */
    RIFFLE_ERR_NO_CHECKPOINT = 7, /* asked for the newest, and nothing was ever saved there */
    RIFFLE_ERR_BUSY = 8,          /* too many saves are waiting for the disk */
    RIFFLE_ERR_TIMEOUT = 9,
    RIFFLE_ERR_MPI = 10,
    RIFFLE_ERR_MEMORY = 11,
    RIFFLE_ERR_CUDA = 12,
    RIFFLE_ERR_NCCL = 13,
    RIFFLE_INTERRUPTED = 14,  /* see riffle_config_set_interrupt; not a fault */
    RIFFLE_ERR_EXHAUSTED = 15 /* a source ran out under `on_exhausted: error` */
} riffle_status;

/* Owned by the caller, and filled in when a call fails. */
typedef struct riffle_error {
    riffle_status status;
    int rank;           /* where the fault arose, or -1 if it belongs to no one rank */
    char message[2040]; /* where, what, and what to do */
} riffle_error;

/* Receives news that is not an error, such as a damaged checkpoint that was passed over. */
typedef void (*riffle_notice_handler)(const char *message, void *context);

#endif
