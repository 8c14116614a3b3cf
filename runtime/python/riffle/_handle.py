"""Owns a riffle_loader: who may call it, and when it is closed.

Any thread may call a handle, one at a time under its lock. It keeps the callbacks alive while the
library may use them, turns a status into an exception, and waits for queued saves at exit.
"""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable
from ctypes import CDLL, addressof, byref, c_int32, c_void_p
from typing import Any

from . import formats
from ._buffers import Buffers
from ._library import END, INTERRUPTED, OK, Failure, NoticeHandler, lib
from ._misuse import IN_ONE_PROCESS
from .errors import Error, UsageError
from .transforms import Row, Transformer

log = logging.getLogger("riffle")

# An interrupt hook that always says yes. So a wait returns to Python every 50 ms, where signal
# handlers run and may raise or use the loader. The library adds the waits up for its timeout.
_ALWAYS = CDLL(None).getpid

# Also keeps the callbacks alive for as long as the library might use them.
_open: set["Handle"] = set()


class Notices(list[bytes]):
    """Keeps the library's notices until the call that gave them has returned."""

    def attach(self, config: c_void_p) -> None:
        # No Python code runs in this handler, so a Ctrl-C cannot be raised there and get lost.
        self._handler = NoticeHandler(self.append)
        lib.riffle_config_set_notice_handler(config, self._handler, None)

    def log(self) -> None:
        while self:
            log.warning("riffle: notice: %s", self.pop(0).decode(errors="replace"))


class Handle:
    def __init__(self, is_on_comm: bool, transform: Callable[[Row], object] | None) -> None:
        if any(other._process != os.getpid() for other in _open):
            raise UsageError(
                "this process was forked while a loader was open, and may have inherited locks "
                "that it held; start processes with `spawn`, or fork before opening one"
            )
        self._loader: int | None = None
        self.is_on_comm = is_on_comm
        self._process: int = os.getpid()
        self._is_waiting = False  # stays set if an exception ended the wait
        self._transform = Transformer(transform) if transform else None
        self._reads_with_python = bool(transform or formats.registered)
        self._opener = threading.get_ident()
        self._lock = threading.RLock()
        self._failure = Failure()
        self._failure_address = addressof(self._failure)
        self._notices = Notices()

    def attach(self, config: c_void_p) -> None:
        self._notices.attach(config)
        lib.riffle_config_set_interrupt(config, _ALWAYS, None)
        if self._transform:
            lib.riffle_config_set_transform(config, self._transform.callback, None)

    def open(self, function: Any, *arguments: Any) -> None:
        loader = c_void_p()
        status = function(*arguments, byref(loader), self._failure_address)
        if status == OK:
            self._loader = loader.value
            _open.add(self)
        self._finish_call(status)

    def call(self, function: Any, *arguments: Any) -> None:
        self.check_process()
        with self._lock:
            self._finish_call(function(self._usable(), *arguments, self._failure_address))

    def position(self) -> int:
        self.check_process()
        with self._lock:
            return int(lib.riffle_position(self._usable()))

    def next(self, buffers: Buffers) -> dict[str, Any] | None:
        """None at the end of the stream."""
        self.check_process()
        with self._lock:
            while True:
                arrays = buffers.allocate()
                status = lib.riffle_next(self._usable(), buffers.address, self._failure_address)
                self._is_waiting = status == INTERRUPTED
                if not self._is_waiting:
                    break
            if status != OK or self._notices:
                self._finish_call(OK if status == END else status)
            return buffers.finish(arrays) if status == OK else None

    def close(self) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            loader, self._loader = self._loader, None
            is_stuck = c_int32()
            status = lib.riffle_close_checked(loader, byref(is_stuck), self._failure_address)
            if not is_stuck:  # a thread that is stuck may yet wake, and use the callbacks
                _open.discard(self)
            self._finish_call(status)

    def check_process(self) -> None:
        if self._process != os.getpid():
            raise UsageError(f"a loader cannot be used in a forked process: {IN_ONE_PROCESS}")

    def _usable(self) -> int:
        if self._loader is None:
            raise UsageError("the loader is closed")
        return self._loader

    def _finish_call(self, status: int) -> None:
        self._notices.log()
        if status != OK:
            cause = self._transform.problem if self._transform else None
            raise self._failure.exception() from cause

    def release(self) -> None:
        """For a loader that was dropped, perhaps by an exception on this rank alone. It is closed
        only where that cannot mean a wait for other ranks, for a read that has stalled, or for
        this very thread: a transform may set off the garbage collector on the reading one."""
        may_be_the_reader = self._reads_with_python and threading.get_ident() != self._opener
        if not (self.is_on_comm or self._is_waiting or may_be_the_reader):
            self._report_failure_of(self.close)

    def finish(self) -> None:
        """At exit, waits for queued saves, which the library would give only three seconds.

        Unless an exception ends the program, it also has the files checked, as closing would.
        """
        if self._loader is None or self._process != os.getpid():
            return
        self._report_failure_of(lambda: self.call(lib.riffle_save_wait))
        checks_files = not self.is_on_comm and not hasattr(sys, "last_value")
        # A thread that runs Python code must not outlive Python.
        if (self._reads_with_python or checks_files) and not self._is_waiting:
            self._report_failure_of(lambda: self.call(lib.riffle_quiesce))

    @staticmethod
    def _report_failure_of(action: Callable[[], None]) -> None:
        try:
            action()
        except Error as error:
            log.error("riffle: %s", error)


@atexit.register
def _finish_all() -> None:
    for handle in list(_open):
        handle.finish()
