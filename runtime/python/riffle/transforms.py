"""A Python function as the library's transform of each sample.

The library calls it on the read-ahead thread. A Transformer owns the C callback, and keeps an
exception until the trainer's thread can raise it.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._structs import Int32, Int32Array, UInt64, copy_out, struct_of


@dataclass
class Row:
    """One sample to edit. Change the arrays' content and `length`; draw randomness from `seed`."""

    sample: UInt64
    seed: UInt64
    source: Int32
    seq_len: Int32
    length: Int32  # inputs that are not padding
    input_ids: Int32Array
    labels: Int32Array


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(struct_of(Row)), ctypes.c_void_p)


class Transformer:
    def __init__(self, transform: Callable[[Row], object]) -> None:
        self._transform = transform
        self.problem: BaseException | None = None  # an exception cannot cross C, so it waits here
        self.callback = _Callback(self._apply)

    def _apply(self, pointer: Any, _: object) -> int:
        try:
            struct = pointer.contents
            views = {
                name: np.ctypeslib.as_array(getattr(struct, name), (struct.seq_len,))
                for name in ("input_ids", "labels")
            }
            # Copies, since the function might keep them.
            row = copy_out(Row, struct, **{name: view.copy() for name, view in views.items()})
            result: object = self._transform(row)
            if result is not None and result is not row:
                raise TypeError("a transform changes the row in place; its result is not used")
            for name, view in views.items():
                view[:] = np.reshape(getattr(row, name), view.shape)
            struct.length = row.length
        except BaseException as problem:
            self.problem = problem
            return 1
        return 0
