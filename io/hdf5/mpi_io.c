#include "io/hdf5/mpi_io.h"

#include "base/watchdog.h"
#include "io/format_table.h"
#include "io/hdf5/find_dataset.h"
#include "io/hdf5/lock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct mpi_io_files {
    const corpus *corpus;
    size_t count;
    size_t files[MPI_IO_FILES_MAX];
    hdf5_dataset datasets[MPI_IO_FILES_MAX];
    hid_t transfer;
    bool has_failed;
};

static atomic_flag claimed = ATOMIC_FLAG_INIT;

bool mpi_io_claim(void) {
    return !atomic_flag_test_and_set(&claimed);
}

void mpi_io_release(void) {
    atomic_flag_clear(&claimed);
}

/* Chunked files are left out, because each collective read builds tables over all their chunks.
 * Tokens must be aligned, so that a short read ends between two, where it can be seen. A path must
 * have no colon, or ROMIO takes what precedes it for the name of a file system. */
static bool is_shareable(const token_file *file) {
    const file_kind *kind = file->kind;
    return !strchr(file->path, ':') && format_of(kind) == &hdf5_format &&
           kind->storage == STORAGE_FLAT && kind->dimensions == 1 &&
           layout_of(file).offsets[PART_TOKENS] % kind->encoding.width == 0;
}

static void choose_source(mpi_io_files *self, const corpus_source *source) {
    if (source->file_count > MPI_IO_FILES_PER_SOURCE ||
        self->count + source->file_count > MPI_IO_FILES_MAX)
        return;
    const token_file *files = self->corpus->files.items + source->first_file;
    for (size_t i = 0; i < source->file_count; i++)
        if (!is_shareable(&files[i]))
            return;
    for (size_t i = 0; i < source->file_count; i++)
        self->files[self->count++] = source->first_file + i;
}

riffle_status mpi_io_choose(const corpus *corpus, mpi_io_files **out, riffle_error *err) {
    mpi_io_files *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    for (size_t s = 0; s < corpus->sources.count; s++)
        choose_source(self, &corpus->sources.items[s]);
    *out = self;
    return RIFFLE_OK;
}

static MPI_Info make_hints(const mpi_io_options *options) {
    MPI_Info info;
    MPI_Info_create(&info);
    /* On scattered ranges, ROMIO's sieving reads 60 to 200 times the bytes asked for. */
    MPI_Info_set(info, "romio_ds_read", "disable");
    MPI_Info_set(info, "romio_cb_read", options->aggregate ? "enable" : "disable");
    for (size_t i = 0; i + 1 < options->hints->count; i += 2)
        MPI_Info_set(info, options->hints->items[i], options->hints->items[i + 1]);
    return info;
}

static riffle_status open_one(mpi_io_files *self, size_t number, hid_t access, riffle_error *err) {
    const token_file *file = &self->corpus->files.items[self->files[number]];
    const read_options *options = corpus_options(self->corpus, file);
    hdf5_dataset *dataset = &self->datasets[number];
    watchdog_note(file->path);
    riffle_status status = hdf5_find_dataset(dataset, file->path, -1, options, access, 0, err);
    if (status == RIFFLE_OK &&
        (dataset->tokens != file->tokens ||
         memcmp(&dataset->encoding, &file->kind->encoding, sizeof dataset->encoding) != 0))
        status = FAIL(err, RIFFLE_ERR_DATA,
                      "%s changed after it was opened, or differs between nodes; put it back",
                      dataset->name);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", file->path);
    return status;
}

riffle_status mpi_io_open(mpi_io_files *self, MPI_Comm comm, const mpi_io_options *options,
                          riffle_error *err) {
    if (self->count == 0)
        return RIFFLE_OK;
    /* Without this, Open MPI writes a lock-test file beside the data at each open. */
    setenv("OMPI_MCA_sharedfp", "^lockedfile,sm", 0);
    watchdog_note(self->corpus->files.items[self->files[0]].path);
    MPI_Info hints = make_hints(options);
    hdf5_lock();
    self->transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_dxpl_mpio(self->transfer, H5FD_MPIO_COLLECTIVE);
    /* Each rank already reads only its own part of a file. OMPIO's aggregation would send all those
     * reads through one rank. */
    if (!options->aggregate)
        H5Pset_dxpl_mpio_collective_opt(self->transfer, H5FD_MPIO_INDIVIDUAL_IO);
    const hid_t access = hdf5_read_access();
    H5Pset_fapl_mpio(access, comm, hints);
    riffle_status status = RIFFLE_OK;
    for (size_t number = 0; number < self->count; number++) {
        riffle_error later;
        if (status == RIFFLE_OK)
            status = open_one(self, number, access, err);
        else
            open_one(self, number, access, &later);
    }
    H5Pclose(access);
    hdf5_unlock();
    MPI_Info_free(&hints);
    return status;
}

void mpi_io_close(mpi_io_files *self) {
    if (self && self->transfer > 0) {
        hdf5_lock();
        for (size_t number = 0; number < self->count; number++)
            hdf5_dataset_close(&self->datasets[number]);
        H5Pclose(self->transfer);
        hdf5_unlock();
    }
    free(self);
}

size_t mpi_io_count(const mpi_io_files *self) {
    return self ? self->count : 0;
}

size_t mpi_io_file(const mpi_io_files *self, size_t number) {
    return self->files[number];
}

int mpi_io_number(const mpi_io_files *self, size_t file) {
    for (size_t number = 0; number < mpi_io_count(self); number++)
        if (self->files[number] == file)
            return (int)number;
    return -1;
}

riffle_status mpi_io_read(mpi_io_files *self, size_t file, const token_range *ranges, size_t count,
                          riffle_error *err) {
    hdf5_dataset *dataset = &self->datasets[mpi_io_number(self, file)];
    void *stored = count > 0 ? ranges->stored : &(uint64_t){0};
    hdf5_lock();
    const riffle_status status =
        hdf5_dataset_read(dataset, ranges, count, self->transfer, stored, err);
    hdf5_unlock();
    self->has_failed |= status != RIFFLE_OK;
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", self->corpus->files.items[file].path);
    return status;
}

bool mpi_io_has_failed(const mpi_io_files *self) {
    return self->has_failed;
}
