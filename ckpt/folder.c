#include "ckpt/folder.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STEP_FOLDER "%s/step-%" PRIu64
#define RANK_FILE STEP_FOLDER "/rank-%" PRIu64 "%s"
#define FINAL_SUFFIX ".json"
#define TEMPORARY_SUFFIX ".json.tmp"

/* Only the very spelling that Riffle writes, so that each number has one name. */
static bool parse_name(const char *name, const char *prefix, const char *suffix, uint64_t *number) {
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *digits = name + strlen(prefix);
    const size_t length = strspn(digits, "0123456789");
    *number = strtoull(digits, NULL, 10);
    return length > 0 && (length == 1 || *digits != '0') && *number <= INT64_MAX &&
           strcmp(digits + length, suffix) == 0;
}

static riffle_status list_numbers(const char *folder, const char *prefix, const char *suffix,
                                  number_list *numbers, riffle_error *err) {
    watchdog_note(folder);
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot list the folder", folder);
    riffle_status status = RIFFLE_OK;
    for (const struct dirent *entry;
         status == RIFFLE_OK && (errno = 0, entry = readdir(entries));) {
        uint64_t number;
        if (parse_name(entry->d_name, prefix, suffix, &number))
            status = ARRAY_PUSH(numbers, number, err);
    }
    if (status == RIFFLE_OK && errno != 0 && errno != ENOENT)
        status = FAIL_ERRNO(err, "%s: cannot list the folder", folder);
    closedir(entries);
    if (numbers->count > 1)
        qsort(numbers->items, numbers->count, sizeof(uint64_t), by_rising_u64);
    return status;
}

static riffle_status list_rank_files(const char *dir, uint64_t step, const char *suffix,
                                     number_list *ranks, riffle_error *err) {
    char folder[PATH_MAX];
    TRY(path_format(folder, err, STEP_FOLDER, dir, step));
    return list_numbers(folder, "rank-", suffix, ranks, err);
}

riffle_status folder_list_steps(const char *dir, number_list *steps, riffle_error *err) {
    return list_numbers(dir, "step-", "", steps, err);
}

riffle_status folder_list_ranks(const char *dir, uint64_t step, number_list *ranks,
                                riffle_error *err) {
    return list_rank_files(dir, step, FINAL_SUFFIX, ranks, err);
}

riffle_status folder_has_ranks(const char *dir, uint64_t step, bool *has_ranks, riffle_error *err) {
    number_list ranks = {0};
    const riffle_status status = folder_list_ranks(dir, step, &ranks, err);
    free(ranks.items);
    *has_ranks = ranks.count > 0;
    return status;
}

riffle_status folder_step_is_empty(const char *dir, uint64_t step, bool *is_empty,
                                   riffle_error *err) {
    char folder[PATH_MAX];
    TRY(path_format(folder, err, STEP_FOLDER, dir, step));
    DIR *entries = opendir(folder);
    if (!entries)
        return FAIL_ERRNO(err, "%s: cannot list the folder", folder);
    *is_empty = true;
    for (const struct dirent *entry; *is_empty && (entry = readdir(entries));)
        *is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(entries);
    return RIFFLE_OK;
}

bool folder_is_of_one_step(const char *dir) {
    number_list ranks = {0};
    riffle_error ignored;
    list_numbers(dir, "rank-", FINAL_SUFFIX, &ranks, &ignored);
    free(ranks.items);
    return ranks.count > 0;
}

riffle_status folder_read(const char *dir, uint64_t step, uint64_t rank, record *out,
                          riffle_error *err) {
    char path[PATH_MAX], *text;
    size_t bytes;
    TRY(path_format(path, err, RANK_FILE, dir, step, rank, FINAL_SUFFIX));
    TRY(file_read_whole(path, RECORD_BYTES_MAX, &text, &bytes, err));
    riffle_status status = record_decode(text, bytes, out, err);
    free(text);
    if (status == RIFFLE_OK && out->step != step) {
        json_decref(out->state);
        out->state = NULL;
        status = FAIL(err, RIFFLE_ERR_CHECKPOINT, "it was saved as step %" PRIu64, out->step);
    }
    out->rank = (int)rank; /* a copy of another rank's file serves as well */
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

time_t folder_time_of(const char *dir, uint64_t step, uint64_t rank) {
    char path[PATH_MAX];
    struct stat info;
    const riffle_status status =
        path_format(path, &(riffle_error){0}, RANK_FILE, dir, step, rank, FINAL_SUFFIX);
    return status == RIFFLE_OK && stat(path, &info) == 0 ? info.st_mtime : time(NULL);
}

static riffle_status write_durably(const char *path, const char *text, riffle_error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    const riffle_status status = file_write_at(fd, path, text, strlen(text), 0, err);
    if (status == RIFFLE_OK)
        return file_sync_and_close(fd, path, err);
    close(fd);
    return status;
}

riffle_status folder_temporary_path(const char *dir, uint64_t step, uint64_t rank,
                                    char path[PATH_MAX], riffle_error *err) {
    return path_format(path, err, RANK_FILE, dir, step, rank, TEMPORARY_SUFFIX);
}

riffle_status folder_replace_file(const char *path, const char *temporary, const char *text,
                                  bool *vanished, riffle_error *err) {
    char folder[PATH_MAX];
    path_parent(path, folder);
    riffle_status status = folder_make(folder, err);
    if (status == RIFFLE_OK)
        status = write_durably(temporary, text, err);
    if (status == RIFFLE_OK && rename(temporary, path) != 0)
        status = FAIL_ERRNO(err, "%s: cannot rename to %s", temporary, basename(path));
    if (status == RIFFLE_OK)
        status = folder_sync_entry(path, err);
    *vanished = file_has_vanished(status);
    if (status != RIFFLE_OK)
        unlink(temporary);
    return status;
}

riffle_status folder_write(const char *dir, const record *content, bool *vanished,
                           riffle_error *err) {
    char temporary[PATH_MAX], path[PATH_MAX], *text;
    const uint64_t step = content->step, rank = (uint64_t)content->rank;
    *vanished = false;
    TRY(folder_temporary_path(dir, step, rank, temporary, err));
    TRY(path_format(path, err, RANK_FILE, dir, step, rank, FINAL_SUFFIX));
    TRY(record_encode(content, &text, err));
    const riffle_status status = folder_replace_file(path, temporary, text, vanished, err);
    free(text);
    return status;
}

bool writer_set_has(writer_set self, uint64_t rank) {
    if (rank >= self.ranks || self.writers == 0)
        return false;
    const uint64_t writer = ceil_div(rank * self.writers, self.ranks);
    return share_start(self.ranks, writer, self.writers) == rank;
}

static riffle_status remove_rank_files(const char *dir, uint64_t step, writer_set kept,
                                       const char *suffix, riffle_error *err) {
    number_list ranks = {0};
    riffle_status status = list_rank_files(dir, step, suffix, &ranks, err);
    for (size_t i = 0; i < ranks.count && status == RIFFLE_OK; i++) {
        char path[PATH_MAX];
        status = path_format(path, err, RANK_FILE, dir, step, ranks.items[i], suffix);
        if (status == RIFFLE_OK && !writer_set_has(kept, ranks.items[i]) && unlink(path) != 0 &&
            errno != ENOENT)
            status = FAIL_ERRNO(err, "%s: cannot remove this old checkpoint", path);
    }
    free(ranks.items);
    return status;
}

riffle_status folder_remove_ranks(const char *dir, uint64_t step, writer_set kept,
                                  riffle_error *err) {
    TRY(remove_rank_files(dir, step, kept, TEMPORARY_SUFFIX, err));
    return remove_rank_files(dir, step, kept, FINAL_SUFFIX, err);
}

riffle_status folder_remove_step(const char *dir, uint64_t step, riffle_error *err) {
    char folder[PATH_MAX];
    TRY(path_format(folder, err, STEP_FOLDER, dir, step));
    TRY(folder_remove_ranks(dir, step, (writer_set){0}, err));
    rmdir(folder); /* fails, as it should, while anything else is in it */
    return RIFFLE_OK;
}
