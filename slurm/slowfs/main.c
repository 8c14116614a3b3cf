/* riffle-slowfs: runs a command for which one folder is as slow as a parallel file system. */
#include "base/clock.h"
#include "slurm/slowfs/server.h"

#include <errno.h>
#include <getopt.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BAD_USAGE = 2, CANNOT_MOUNT = 125, CANNOT_RUN = 127 };

static const char USAGE[] =
    "Usage: riffle-slowfs [OPTION...] FOLDER COMMAND...\n"
    "\n"
    "Runs COMMAND, for which FOLDER is read-only and slow. No other process sees a change.\n"
    "\n"
    "  --read-ms MS     latency of each read request, of up to 1 MiB (default 2)\n"
    "  --open-ms MS     latency of each open (default 2)\n"
    "  --per-second N   the most opens and reads a second, over all processes (default: no cap)\n"
    "  --page-cache     let the kernel cache and read ahead (default: each read is a request)\n"
    "  --counts FILE    write the counts of requests there as JSON, and not to stderr\n"
    "\n"
    "Exits with COMMAND's status, or with 125 if it cannot mount.\n";

_Noreturn static void die(int status, const char *action, const char *subject) {
    fprintf(stderr, "riffle-slowfs: cannot %s %s: %s\n", action, subject, strerror(errno));
    exit(status);
}

static double number(const char *option, double least) {
    char *end;
    const double value = strtod(optarg, &end);
    if (end != optarg && !*end && value >= least && value <= 1e9)
        return value;
    fprintf(stderr, "riffle-slowfs: --%s takes a number from %g to 1e9, not '%s'\n", option, least,
            optarg);
    exit(BAD_USAGE);
}

static void parse_options(int argc, char **argv, server *self, const char **counts) {
    static const struct option options[] = {{"read-ms", required_argument, NULL, 'r'},
                                            {"open-ms", required_argument, NULL, 'o'},
                                            {"per-second", required_argument, NULL, 's'},
                                            {"page-cache", no_argument, NULL, 'p'},
                                            {"counts", required_argument, NULL, 'c'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int letter; (letter = getopt_long(argc, argv, "+h", options, NULL)) != -1;) {
        if (letter == 'r')
            self->read_latency = (uint64_t)(number("read-ms", 0) * MILLISECOND);
        else if (letter == 'o')
            self->open_latency = (uint64_t)(number("open-ms", 0) * MILLISECOND);
        else if (letter == 's')
            self->waiting.spacing = (uint64_t)(SECOND / number("per-second", 1));
        else if (letter == 'p')
            self->page_cache = true;
        else if (letter == 'c')
            *counts = optarg;
        else {
            fputs(USAGE, letter == 'h' ? stdout : stderr);
            exit(letter == 'h' ? 0 : BAD_USAGE);
        }
    }
    if (argc - optind < 2) {
        fputs(USAGE, stderr);
        exit(BAD_USAGE);
    }
}

static void write_map(const char *path, unsigned id) {
    const int fd = open(path, O_WRONLY);
    if (fd < 0 || dprintf(fd, "%u %u 1", id, id) < 0 || close(fd) != 0)
        die(CANNOT_MOUNT, "write", path);
}

/* The mount lives in a namespace of its own, so it ends with the command, even after a SIGKILL. */
static void hide_mounts(void) {
    const unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWNS) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
            die(CANNOT_MOUNT, "make", "a mount namespace, which takes root or user namespaces");
        const int fd = open("/proc/self/setgroups", O_WRONLY);
        if (fd < 0 || dprintf(fd, "deny") < 0 || close(fd) != 0)
            die(CANNOT_MOUNT, "write", "/proc/self/setgroups");
        write_map("/proc/self/uid_map", user);
        write_map("/proc/self/gid_map", group);
    }
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        die(CANNOT_MOUNT, "detach", "the mount namespace");
}

static struct fuse_session *mount_over(const char *folder, server *self) {
    hide_mounts();
    self->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->folder < 0)
        die(BAD_USAGE, "open the folder", folder);
    char *words[] = {"riffle-slowfs", "-oro,fsname=riffle-slowfs"};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
    struct fuse_session *session =
        fuse_session_new(&arguments, &server_operations, sizeof server_operations, self);
    fuse_opt_free_args(&arguments);
    if (!session || fuse_session_mount(session, folder) != 0) {
        fprintf(stderr, "riffle-slowfs: cannot mount over %s; it takes /dev/fuse\n", folder);
        exit(CANNOT_MOUNT);
    }
    fcntl(fuse_session_fd(session), F_SETFL, O_NONBLOCK);
    return session;
}

static pid_t start(char **command, const sigset_t *blocked, int device) {
    const pid_t child = fork();
    if (child < 0)
        die(CANNOT_RUN, "run", command[0]);
    if (child > 0)
        return child;
    close(device); /* else the mount would outlive a killed server, and the command would hang */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_UNBLOCK, blocked, NULL);
    char here[PATH_MAX]; /* entered again, since it may lie under the mount */
    if (getcwd(here, sizeof here) && chdir(here) == 0)
        execvp(command[0], command);
    die(CANNOT_RUN, "run", command[0]);
}

/* Passes one signal on. Returns the command's status once it has ended, and -1 before. */
static int take_signal(int signals, pid_t child) {
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return -1;
    /* What the terminal sends has reached the command already. */
    if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL)
        kill(child, (int)signal.ssi_signo);
    int status;
    if (waitpid(child, &status, WNOHANG) != child)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int serve(struct fuse_session *session, server *self, char **command) {
    static const int taken[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        sigaddset(&blocked, taken[i]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    struct pollfd events[] = {{.fd = fuse_session_fd(session), .events = POLLIN},
                              {.fd = signalfd(-1, &blocked, SFD_CLOEXEC), .events = POLLIN}};
    const pid_t child = start(command, &blocked, events[0].fd);

    struct rlimit files; /* the server holds the open files of every rank */
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    prctl(PR_SET_TIMERSLACK, MICROSECOND);

    struct fuse_buf request = {0};
    int status = -1;
    while (status < 0) {
        const uint64_t idle = delays_answer(&self->waiting);
        const struct timespec timeout = clock_timespec(idle);
        if (ppoll(events, 2, idle == UINT64_MAX ? NULL : &timeout, NULL) <= 0)
            continue;
        if (events[0].revents & POLLERR) /* the command unmounted it */
            events[0].fd = -1;
        else if (events[0].revents && fuse_session_receive_buf(session, &request) > 0)
            fuse_session_process_buf(session, &request);
        if (events[1].revents)
            status = take_signal(events[1].fd, child);
    }
    free(request.mem);
    return status;
}

static void write_counts(const server *self, FILE *out) {
    json_t *counts = json_pack("{sI sI sI sI}", "opens", (json_int_t)self->opens, "reads",
                               (json_int_t)self->reads, "bytes", (json_int_t)self->bytes,
                               "most_in_flight", (json_int_t)self->waiting.most_in_flight);
    char *line = json_dumps(counts, 0); /* written at once, since ranks may share stderr */
    if (!line || fprintf(out, "%s\n", line) < 0 || fflush(out) != 0)
        die(1, "write", "the counts");
    free(line);
    json_decref(counts);
}

int main(int argc, char **argv) {
    static server self = {.read_latency = 2 * MILLISECOND, .open_latency = 2 * MILLISECOND};
    const char *counts_path = NULL;
    parse_options(argc, argv, &self, &counts_path);
    FILE *counts = counts_path ? fopen(counts_path, "we") : stderr;
    if (!counts)
        die(BAD_USAGE, "write", counts_path);
    struct fuse_session *session = mount_over(argv[optind], &self);
    const int status = serve(session, &self, argv + optind + 1);
    fuse_session_destroy(session);
    write_counts(&self, counts);
    return status;
}
