"""Finds which ranks of a torch.distributed job have not come to a call, and on which hosts.

A backend does not tell whom it waits for. So a rank that has waited for long says so in the process
group's key-value store, and one that times out looks who has not. The trainer's thread calls this.
"""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

NAMED = 4

# The store may live in the very process that has stopped.
STORE_SECONDS = 5


def default_store() -> Any:
    return sys.modules["torch.distributed"].distributed_c10d._get_default_store()


def _key(what: str, rank: int) -> str:
    """The store outlives a restart by torchrun, after which a rank may be on another host."""
    return f"riffle/{what}/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{rank}"


def _try_briefly(action: Callable[[], object]) -> None:
    def attempt() -> None:
        with contextlib.suppress(Exception):  # the timeout itself is the error to report
            action()

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(STORE_SECONDS)


def post_host(rank: int) -> None:
    default_store().set(_key("host", rank), os.fsencode(socket.gethostname()))


def _host_of(rank: int, own_rank: int) -> str | None:
    """A rank that has never opened a loader has posted no host, but may be on this one."""
    store, key = default_store(), _key("host", rank)
    if store.check([key]):
        return str(store.get(key).decode(errors="replace"))
    first = own_rank - int(os.environ.get("LOCAL_RANK", 0))
    is_here = 0 <= rank - first < int(os.environ.get("LOCAL_WORLD_SIZE", 0))
    return socket.gethostname() if is_here else None


def first_absent(keys: Sequence[str], most: int) -> list[int]:
    """The first few ranks whose keys the store lacks. Halving keeps the requests few."""
    store = default_store()

    def search(ranks: range, most: int) -> list[int]:
        if most == 0 or store.check(keys[ranks.start : ranks.stop]):
            return []
        if len(ranks) == 1:
            return [ranks.start]
        found = search(ranks[: len(ranks) // 2], most)
        return found + search(ranks[len(ranks) // 2 :], most - len(found))

    return search(range(len(keys)), most)


def name_absent(keys: Sequence[str], own_rank: int, otherwise: int | None = None) -> str:
    """Such as "rank 3 on node7". `keys` has one for each rank. `otherwise` is whom to blame if all
    keys are there."""
    names: list[str] = []

    def look() -> None:
        absent = first_absent(keys, NAMED + 1) or ([] if otherwise is None else [otherwise])
        hosts = [_host_of(rank, own_rank) for rank in absent[:NAMED]]
        named = zip(absent, hosts, strict=False)
        text = ", ".join(f"rank {rank}" + (f" on {host}" if host else "") for rank, host in named)
        names.append(text + (" and more" if len(absent) > NAMED else ""))

    _try_briefly(look)
    return names[0] if names and names[0] else "a rank"


class RollCall:
    """For one long wait in the backend."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._rank, self._ranks = rank, ranks

    def answer(self) -> None:
        _try_briefly(lambda: default_store().set(_key("waiting", self._rank), "1"))

    def leave(self) -> None:
        """After a wait that has ended well. A rank that has timed out still counts as come."""
        _try_briefly(lambda: default_store().delete_key(_key("waiting", self._rank)))

    def name_absent(self) -> str:
        return name_absent([_key("waiting", rank) for rank in range(self._ranks)], self._rank)
