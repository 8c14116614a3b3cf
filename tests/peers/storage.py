"""Simulated storage that caps requests: a folder, seen through riffle-slowfs."""

import contextlib
import ctypes
import json
import os
import subprocess

from machine import Failure

LATENCY_MS, PER_SECOND = 2, 4000


@contextlib.contextmanager
def capped(options, folder, page_cache):
    """Yields the server's process id, and a dict that holds its counts afterwards.

    Each mount is new, so its page cache, if it has one, begins empty.
    """
    program, counts_file = options.build / "bin/riffle-slowfs", options.scratch / "counts.json"
    if not program.exists():
        raise Failure(f"{program} is missing; install libfuse 3 and build again")
    flags = [f"--read-ms={LATENCY_MS}", f"--open-ms={LATENCY_MS}", f"--per-second={PER_SECOND}"]
    flags += [f"--counts={counts_file}", *["--page-cache"] * page_cache]
    command = [program, *flags, folder, "sh", "-c", "echo; exec cat"]  # lasts until its input ends
    counts = {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not server.stdout.readline():
            raise Failure("riffle-slowfs cannot mount here; leave out the part `capped`")
        yield server.pid, counts
    counts.update(json.loads(counts_file.read_text()))


def enter(server):
    """Makes this process, which must have one thread, see the server's mount.

    Running each trial as the server's command would import torch anew each time.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in "user", "mnt":
        theirs = f"/proc/{server}/ns/{kind}"
        if not os.path.samefile(theirs, f"/proc/self/ns/{kind}"):
            with open(theirs, "rb") as namespace:
                if libc.setns(namespace.fileno(), 0) != 0:
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), theirs)
