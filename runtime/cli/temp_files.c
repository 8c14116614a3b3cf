#include "runtime/cli/temp_files.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static char paths[16][PATH_MAX]; /* enough for `bench --parts all` */
/* Atomic, since a handler may run on one of MPI's threads, which must see a path once it counts. */
static atomic_int path_count;

void temp_files_remove_all(void) {
    for (; path_count > 0; path_count--)
        unlink(paths[path_count - 1]);
}

static void remove_and_die(int number) {
    temp_files_remove_all();
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        if (signal(numbers[i], remove_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN); /* as under nohup */
    signal(SIGXFSZ, SIG_IGN); /* a write past the size limit then fails, and is reported */
}

riffle_status temp_file_create(const char *folder, const char *purpose, char path[PATH_MAX],
                               riffle_error *err) {
    if (path_count == LENGTH_OF(paths))
        return FAIL(err, RIFFLE_ERR_IO, "too many temporary files at once");
    /* Not mkstemp, whose files only their owner may read. */
    TRY(path_format(path, err, "%s/.riffle-%s-%d-%" PRIx64, folder, purpose, (int)getpid(),
                    clock_now()));
    catch_signals();
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create a file in this folder", folder);
    memcpy(paths[path_count], path, strlen(path) + 1);
    path_count++;
    close(fd);
    return RIFFLE_OK;
}
