"""Raises the process's limit on open files, which the library leaves to its program.

A loader that cannot keep its files open loads the file system's metadata server. This runs on the
thread that opens a loader or makes a plan, and keeps nothing.
"""

import contextlib
import resource

# As in io/read/descriptors.h: a loader has no use for more.
USEFUL_LIMIT = 2 * 65536


def raise_limit() -> None:
    """If the limit stays too low, the library gives a notice."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = USEFUL_LIMIT if hard == resource.RLIM_INFINITY else min(hard, USEFUL_LIMIT)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
