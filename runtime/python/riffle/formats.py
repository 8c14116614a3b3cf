"""Token formats of your own, read by Python code.

The library calls that code back on any of its threads. This module keeps the callbacks, and the
arrays of the files that are open, for as long as the library may use them.
"""

import ctypes
import itertools
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ._library import OK, TOKEN_TYPES, Failure, c_text, call, lib
from ._structs import Address, Sized, Text, UInt64, new_struct, struct_of

DATA_ERROR = 4


@dataclass
class FileInfo(Sized):
    tokens: UInt64
    documents: UInt64
    type: Annotated[int, c_int]


Recognises = CFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p, c_size_t)
Open = CFUNCTYPE(
    c_int,
    c_void_p,
    c_char_p,
    POINTER(struct_of(FileInfo)),
    POINTER(c_void_p),
    POINTER(Failure),
    use_errno=True,
)
Read = CFUNCTYPE(c_int, c_void_p, c_uint64, c_uint64, c_void_p, POINTER(Failure), use_errno=True)
Close = CFUNCTYPE(None, c_void_p)


@dataclass
class ReaderTable(Sized):
    name: Text
    context: Address
    recognises: Annotated[Any, Recognises]
    open: Annotated[Any, Open]
    read_tokens: Annotated[Any, Read]
    read_offsets: Annotated[Any, Read]
    close: Annotated[Any, Close]


def _reporting(action: Callable[..., None]) -> Callable[..., int]:
    """An exception cannot cross C, so it becomes the message, and the errno of an OSError."""

    def report(*arguments: Any) -> int:
        try:
            action(*arguments[:-1])
        except BaseException as problem:
            arguments[-1].contents.message = repr(problem).encode(errors="replace")[:1000]
            code = problem.errno if isinstance(problem, OSError) else 0
            ctypes.set_errno(code if isinstance(code, int) else 0)
            return DATA_ERROR
        return OK

    return report


def _copy(values: Any, first: int, count: int, dtype: Any, address: int) -> None:
    part = np.ascontiguousarray(values[first : first + count], dtype)
    if part.shape != (count,):
        raise ValueError(f"asked for {count} values from {first}, and got shape {part.shape}")
    ctypes.memmove(address, part.ctypes.data, part.nbytes)


registered: list[Any] = []  # the library keeps calling them


def register_reader(
    name: str,
    recognises: Callable[[str, bytes], bool],
    open: Callable[[str], tuple[Any, Any | None]],
) -> None:
    """Adds a format for the rest of the process. Call it on every rank, before opening a loader.

    `recognises(path, head)` is given a file's first 1,024 bytes. `open(path)` returns its tokens,
    and its documents' offsets (from 0 to the token count) or None. Each is an array, or has a
    `dtype`, a length and slices as one does. They are read on the loader's thread.
    """
    files: dict[int, tuple[Any, Any]] = {}
    numbers = itertools.count(1)

    def is_ours(_: int, path: bytes, head: int, size: int) -> bool:
        return bool(recognises(os.fsdecode(path), ctypes.string_at(head, size)))

    def open_file(_: int, path: bytes, info: Any, file: Any) -> None:
        tokens, offsets = open(os.fsdecode(path))
        if tokens.dtype.name not in TOKEN_TYPES:
            raise TypeError(f"the tokens are {tokens.dtype}, not integers")
        info.contents.tokens, info.contents.type = len(tokens), TOKEN_TYPES.index(tokens.dtype.name)
        info.contents.documents = 0 if offsets is None else max(len(offsets) - 1, 0)
        file[0] = number = next(numbers)
        files[number] = tokens, offsets

    def read_tokens(file: int, first: int, count: int, ids: int) -> None:
        _copy(files[file][0], first, count, files[file][0].dtype.name, ids)

    def read_offsets(file: int, first: int, count: int, offsets: int) -> None:
        _copy(files[file][1], first, count, np.uint64, offsets)

    table = new_struct(
        ReaderTable,
        name=c_text(name),
        recognises=Recognises(is_ours),
        open=Open(_reporting(open_file)),
        read_tokens=Read(_reporting(read_tokens)),
        read_offsets=Read(_reporting(read_offsets)),
        close=Close(files.pop),
    )
    call(lib.riffle_register_reader, byref(table))
    registered.append(table)
