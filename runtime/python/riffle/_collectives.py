"""A riffle_collectives made from torch.distributed, so that the library can compare the ranks.

Opening and restoring go through the process group's key-value store. That needs no GPU, and a rank
that is in one of the trainer's own collectives instead is a timeout, not a mixed-up message. `sync`
may come at every step, so it takes the group's backend, which is faster.
"""

import contextlib
import ctypes
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_double, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Annotated, Any

from ._absent_ranks import RollCall, default_store, name_absent, post_host
from ._library import OK, Failure
from ._structs import Address, Int32, Sized, new_struct
from .errors import Error, Timeout

TIMEOUT, LOST_TOUCH = 9, 10
NO_NAME = "none"

ADVICE = (
    "Every rank must open, restore and sync the same loaders, in the same order. Give rank= and "
    "world_size= to a loader that only some ranks open. If a rank is only slow, raise `timeout`"
)

Broadcast = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t, c_int32, c_double, POINTER(Failure))
AllGather = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t, c_double, POINTER(Failure))


@dataclass
class Collectives(Sized):
    rank: Int32
    ranks: Int32
    context: Address
    broadcast: Annotated[Any, Broadcast]
    all_gather: Annotated[Any, AllGather]


def _await(is_done: Callable[[], bool], seconds: float, longest_sleep: float) -> bool:
    """Polls, so that signal handlers run and no backend's own timeout matters."""
    start = time.monotonic()
    while not is_done():
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        time.sleep(min(waited / 8, longest_sleep))
    return True


class ByStore:
    """The exchanges of one call. Rank 0 joins the ranks' parts, and posts the whole.

    The store outlives a restart by torchrun, so each call has keys under a new random name. Rank 0
    announces that name until all have answered to it.
    """

    def __init__(self, purpose: str, rank: int, ranks: int) -> None:
        self._purpose, self._rank, self._ranks = purpose, rank, ranks
        self._store = default_store()
        self._announcement = f"riffle/{purpose}"
        self._name = uuid.uuid4().hex if rank == 0 else NO_NAME
        self._rounds = 0
        post_host(rank)

    def _key(self, part: int | str, rounds_ago: int = 0) -> str:
        return f"riffle/{self._name}/{self._rounds - rounds_ago}/{part}"

    def _keys(self, count: int) -> list[str]:
        return [self._key(rank) for rank in range(count)]

    def _await(self, is_done: Callable[[], bool], seconds: float) -> None:
        if _await(is_done, seconds, longest_sleep=0.25):
            return
        # Until rank 0 has announced a name, no other rank can show that it has come.
        keys = self._keys(self._ranks if self._store.check([self._key(0)]) else 1)
        absent = name_absent(keys, self._rank, otherwise=0)
        raise Timeout(
            f"timeout: {absent} did not come to {self._purpose} the loader within {seconds:g} s. "
            f"{ADVICE}"
        )

    def _lead(self, part: bytes, seconds: float) -> bytes:
        keys = self._keys(self._ranks)
        self._store.set(keys[0], part)
        if self._rounds == 1:
            self._store.set(self._announcement, self._name)
        self._await(lambda: self._store.check(keys), seconds)
        if self._rounds == 1:
            self._store.set(self._announcement, NO_NAME)
        whole = b"".join(self._store.multi_get(keys))
        # Every rank fetches this from one server, and the parts are mostly alike.
        self._store.set(self._key("all"), zlib.compress(whole, 1))
        self._store.delete_key(self._key("all", rounds_ago=1))
        return whole

    def _answer_announcement(self, part: bytes) -> bool:
        """The name may be that of a killed rank 0, so this answers each new one."""
        name = self._store.compare_set(self._announcement, "", NO_NAME).decode()
        if name not in (NO_NAME, self._name):
            self._name = name
            self._store.set(self._key(self._rank), part)
        return bool(self._store.check([self._key("all")]))

    def _follow(self, part: bytes, seconds: float) -> bytes:
        if self._rounds == 1:
            self._await(lambda: self._answer_announcement(part), seconds)
        else:
            self._store.set(self._key(self._rank), part)
            self._await(lambda: self._store.check([self._key("all")]), seconds)
        return zlib.decompress(self._store.get(self._key("all")))

    def join(self, part: bytes, start: int, total: int, seconds: float) -> bytes:
        self._rounds += 1
        whole = self._lead(part, seconds) if self._rank == 0 else self._follow(part, seconds)
        self._store.delete_key(self._key(self._rank))
        return whole

    def end(self) -> None:
        """The store may live in rank 0's process, which must not exit before all have read."""
        left = self._key("left")
        self._store.add(left, 1)
        if self._rank == 0 and _await(lambda: self._store.add(left, 0) == self._ranks, 60, 0.25):
            self._store.delete_key(self._key("all"))
            self._store.delete_key(left)


class ByBackend:
    """A sum in which each byte has one term: an all-reduce is what every backend has."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._rank, self._ranks = rank, ranks

    def join(self, part: bytes, start: int, total: int, seconds: float) -> bytes:
        torch = sys.modules["torch"]
        backends = torch.distributed.get_backend_config().split(",")
        devices = [backend.partition(":")[0] for backend in backends]
        whole = bytearray(total)
        whole[start : start + len(part)] = part
        on_host = torch.frombuffer(whole, dtype=torch.uint8)
        # A group that was made with `device_id` works on that GPU alone, current or not.
        device = torch.distributed.group.WORLD.bound_device_id or devices[0]
        summed = on_host.to("cpu" if "cpu" in devices else device)
        work = torch.distributed.all_reduce(summed, async_op=True)
        usual = min(seconds / 4, 10)
        if not _await(work.is_completed, usual, longest_sleep=0.002):
            roll_call = RollCall(self._rank, self._ranks)
            roll_call.answer()
            if not _await(work.is_completed, seconds - usual, longest_sleep=0.002):
                absent = roll_call.name_absent()
                raise Timeout(
                    f"timeout: {absent} did not come to sync within {seconds:g} s. {ADVICE}"
                )
            roll_call.leave()
        work.wait()
        on_host.copy_(summed)
        return bytes(whole)

    def end(self) -> None:
        """Nothing is left behind."""


class TorchRanks:
    """The table for the default process group. The library may call it only inside `calling`."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._rank, self._ranks = rank, ranks
        self._purpose, self._timeout = "sync", float("inf")
        self._transport: ByStore | ByBackend | None = None
        self._problem: BaseException | None = None
        self._table = new_struct(
            Collectives,
            rank=rank,
            ranks=ranks,
            broadcast=Broadcast(self._broadcast),
            all_gather=AllGather(self._all_gather),
        )
        self.address = ctypes.addressof(self._table)

    @contextlib.contextmanager
    def calling(self, purpose: str, timeout: float = float("inf")) -> Iterator[None]:
        """`purpose` is a verb, for messages. No exchange waits longer than `timeout` seconds."""
        self._purpose, self._timeout, self._transport, self._problem = purpose, timeout, None, None
        try:
            yield
        except Error as error:
            if error.status == LOST_TOUCH:
                self._transport = None
            raise
        finally:
            way, self._transport = (
                self._transport,
                None,
            )  # or the store would outlive its process group
            problem, self._problem = self._problem, None
            if problem and not isinstance(problem, Exception):
                raise problem from None  # Ctrl-C, or a signal handler's sys.exit
            if way and not problem:
                way.end()

    def _fill(self, address: int, own: range, total: int, seconds: float, outcome: Any) -> None:
        """Sends the bytes at `own`, and receives all. An exception cannot cross C."""
        try:
            if not self._transport:
                is_sync = self._purpose == "sync"
                self._transport = (
                    ByBackend(self._rank, self._ranks)
                    if is_sync
                    else ByStore(self._purpose, self._rank, self._ranks)
                )
            part = ctypes.string_at(address + own.start, len(own))
            whole = self._transport.join(part, own.start, total, min(seconds, self._timeout))
            if len(whole) != total:
                raise ValueError(f"the ranks make different calls. {ADVICE}")
            ctypes.memmove(address, whole, total)
        except BaseException as problem:
            self._problem = problem
            is_timeout = isinstance(problem, Timeout)
            text = str(problem) if is_timeout else f"torch.distributed failed: {problem!r}"
            outcome.contents.message = text.encode(errors="replace")[:1000]
            outcome.contents.status = TIMEOUT if is_timeout else LOST_TOUCH
        else:
            outcome.contents.status = OK

    def _broadcast(
        self, _: int, address: int, count: int, root: int, seconds: float, outcome: Any
    ) -> None:
        own = range(count if root == self._rank else 0)
        self._fill(address, own, count, seconds, outcome)

    def _all_gather(self, _: int, address: int, count: int, seconds: float, outcome: Any) -> None:
        own = range(self._rank * count, (self._rank + 1) * count)
        self._fill(address, own, self._ranks * count, seconds, outcome)
