"""Writes native token files from Python, through the library's writer.

A Writer owns one riffle_writer, which any thread may use under its lock. One that is dropped
unfinished leaves no file.
"""

import ctypes
import os
import threading
import weakref
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import TOKEN_TYPES, c_count, c_text, call, lib
from ._structs import Address, Flag, Int64, Sized, Text, UInt64, copy_out, new_struct
from .errors import UsageError


@dataclass
class WriterOptions(Sized):
    eos: Int64
    vocab_size: Int64
    tokenizer: Text
    replace: Flag
    without_bounds: Flag
    tokenizer_hash: Text


@dataclass
class Documents(Sized):
    ids: Address
    type: Annotated[int, ctypes.c_int]
    token_count: UInt64
    loss_mask: Address
    lengths: Address
    document_count: UInt64
    starts: Address


@dataclass(frozen=True)
class Written(Sized):
    tokens: UInt64
    documents: UInt64
    type: Annotated[str, ctypes.c_int]  # uint16 if all ids fit, else uint32


def _integers(name: str, values: ArrayLike, kinds: str = "iu") -> NDArray[Any]:
    """One row, as C can read it."""
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.asarray(values)
    if array.shape == (0,):
        array = array.astype(np.int64)  # NumPy takes [] for floats
    if array.ndim != 1 or array.dtype.kind not in kinds:
        raise UsageError(
            f"`{name}` must be one row of integers, but is {array.dtype} of shape {array.shape}"
        )
    return np.require(array, array.dtype.newbyteorder("="), ["C", "ALIGNED"])


class Writer:
    """Writes one native file, which gets its name only once it is whole.

    `eos`, `vocab_size`, `tokenizer` and `tokenizer_hash` are recorded in it; no token is added. A
    file that exists is kept unless `replace` is set. Without `bounds`, it records no documents.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        eos: int | None = None,
        vocab_size: int | None = None,
        tokenizer: str | None = None,
        tokenizer_hash: str | None = None,
        replace: bool = False,
        bounds: bool = True,
    ) -> None:
        options = new_struct(
            WriterOptions,
            eos=-1 if eos is None else c_count("eos", eos),
            vocab_size=-1 if vocab_size is None else c_count("vocab_size", vocab_size),
            tokenizer=None if tokenizer is None else c_text(tokenizer),
            tokenizer_hash=None if tokenizer_hash is None else c_text(tokenizer_hash),
            replace=bool(replace),
            without_bounds=not bounds,
        )
        self._writer, self._lock, self._process = c_void_p(), threading.RLock(), os.getpid()
        call(lib.riffle_writer_open, c_text(path), byref(options), byref(self._writer))
        self._abort = weakref.finalize(self, lib.riffle_writer_abort, self._writer)

    def append(
        self,
        ids: ArrayLike,
        *,
        loss_mask: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        position_ids: ArrayLike | None = None,
    ) -> None:
        """Adds a document, or several that lie end to end and have these `lengths`.

        `loss_mask` is true where a token counts as a label. A sequence begins where `position_ids`
        is 0. A refused call adds nothing.
        """
        ids = _integers("ids", ids)
        documents = new_struct(Documents, ids=ids.ctypes.data, token_count=len(ids))
        documents.type = TOKEN_TYPES.index(ids.dtype.name)
        if loss_mask is not None:
            values = _integers("loss_mask", loss_mask, kinds="iubf")
            if (values < 0).any():
                raise UsageError(
                    f"`loss_mask` holds {values.min()}; of labels, give labels != -100"
                )
            counts = values != 0
            if len(counts) != len(ids):
                raise UsageError(f"`loss_mask` has {len(counts)} entries for {len(ids)} ids")
            documents.loss_mask = counts.ctypes.data
        if position_ids is not None:
            starts = _integers("position_ids", position_ids) == 0
            if len(starts) != len(ids):
                raise UsageError(f"`position_ids` has {len(starts)} entries for {len(ids)} ids")
            documents.starts = starts.ctypes.data
        if lengths is not None:
            lengths = _integers("lengths", lengths)
            if (lengths < 0).any():
                raise UsageError(f"`lengths` holds {lengths.min()}")
            lengths = lengths.astype(np.uint64)
            documents.lengths, documents.document_count = lengths.ctypes.data, len(lengths)
        with self._lock:
            self._check_usable()
            call(lib.riffle_writer_append, self._writer, byref(documents))

    def finish(self) -> Written:
        """Makes the file. The end of a `with` block does so too."""
        written = new_struct(Written)
        with self._lock:
            self._check_usable()
            self._abort.detach()
            call(lib.riffle_writer_finish, self._writer, byref(written))
        return copy_out(Written, written, type=TOKEN_TYPES[written.type])

    def abort(self) -> None:
        """Leaves nothing, as an exception in a `with` block does."""
        with self._lock:
            self._abort()

    def _check_usable(self) -> None:
        if not self._abort.alive:
            raise UsageError("the writer is finished")
        if self._process != os.getpid():
            raise UsageError("a writer cannot be used in a forked process; give each its own")

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._abort.alive:
            self.finish()
        self.abort()
