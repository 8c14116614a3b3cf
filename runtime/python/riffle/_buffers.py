"""New arrays for each batch, which the library writes into.

A trainer may keep a batch, so none is reused. A Buffers belongs to one loader, owns its
riffle_batch struct, and is used under that loader's lock.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._library import Batch
from .errors import UsageError
from .reports import Info

try:
    import torch as torch
except ModuleNotFoundError as missing:
    if missing.name != "torch":
        raise
    torch = None

ID_TYPES = ["int64", "int32"]  # in the order of riffle_id_type
ARRAYS = ["input_ids", "labels", "position_ids", "loss_mask", "cu_seqlens", "samples", "sources"]
COUNTS = ["label_count", "row_count", "max_seqlen"]


def _numpy_address(array: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # faster than array.ctypes.data


def _choose(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{name}: `{value}` is not one of {', '.join(choices)}")
    return value


class Buffers:
    def __init__(self, fields: Sequence[str], id_type: Any, tensors: str | None) -> None:
        fields = [fields] if isinstance(fields, str) else fields
        self._fields = [_choose("fields", field, ARRAYS + COUNTS) for field in fields]
        if "input_ids" not in self._fields:
            raise UsageError("fields: `input_ids` is always written; add it")
        if "max_seqlen" in self._fields and "cu_seqlens" not in self._fields:
            raise UsageError("fields: `max_seqlen` comes with `cu_seqlens`; add that too")
        name = getattr(id_type, "__name__", str(id_type).removeprefix("torch."))
        self._id_type = _choose("id_type", name, ID_TYPES)
        tensors = _choose("tensors", tensors or ("torch" if torch else "numpy"), ["torch", "numpy"])
        self._uses_torch = tensors == "torch"
        if self._uses_torch and not torch:
            raise UsageError("tensors: torch is not installed")
        self._address = torch.Tensor.data_ptr if self._uses_torch else _numpy_address
        self.batch = Batch(ctypes.sizeof(Batch), ID_TYPES.index(self._id_type))
        self.address = ctypes.addressof(self.batch)

    def fit(self, info: Info) -> None:
        """Takes shapes and device from the loader, once that is open."""
        if info.gpu >= 0 and not self._uses_torch:
            raise UsageError("`device: cuda` needs torch tensors; NumPy arrays cannot be on a GPU")
        self._gpu = info.gpu if info.gpu >= 0 else None
        rows = info.batch, info.row_len
        kinds = {
            "loss_mask": (rows, "bool"),
            "cu_seqlens": ((info.batch * info.seq_len + 1,), "int32"),
            "samples": ((info.batch,), "int64"),
            "sources": ((info.batch,), "int32"),
        }
        self._makers = [
            (name, self._maker(*kinds.get(name, (rows, self._id_type))))
            for name in self._fields
            if name in ARRAYS and info.loads
        ]
        self._counts = [name for name in self._fields if name in COUNTS]

    def _maker(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Any]:
        if not self._uses_torch:
            return functools.partial(np.empty, shape, dtype)
        # empty_like takes half the time of empty, and ignores the trainer's default device.
        device = "cpu" if self._gpu is None else f"cuda:{self._gpu}"
        model = torch.empty(shape, dtype=getattr(torch, dtype), device=device)
        return functools.partial(torch.empty_like, model)

    def allocate(self) -> dict[str, Any]:
        """Points `batch` at new arrays."""
        arrays = {}
        for name, make in self._makers:
            arrays[name] = array = make()
            setattr(self.batch, name, self._address(array))
        if self._gpu is not None:
            # Code from torch.compile asks this way too. torch.cuda.current_stream builds an
            # object, which takes tens of microseconds after a training step.
            self.batch.stream = torch._C._cuda_getCurrentRawStream(self._gpu)
        return arrays

    def finish(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Adds what the library left in `batch`."""
        if "cu_seqlens" in arrays:
            arrays["cu_seqlens"] = arrays["cu_seqlens"][: self.batch.sequence_count + 1]
        for name in self._counts:
            arrays[name] = getattr(self.batch, name)
        return arrays
