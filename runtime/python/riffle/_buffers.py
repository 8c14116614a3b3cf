"""New arrays for each batch, which the library writes into.

A trainer may keep a batch, so none is reused. A Buffers belongs to one loader, owns its
riffle_batch struct, and is used under that loader's lock.
"""

import ctypes
import functools
import logging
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
BOUNDS = ["cu_seqlens", "cu_seqlens_padded"]
ARRAYS = [
    "input_ids",
    "labels",
    "position_ids",
    "loss_mask",
    "padding_mask",
    *BOUNDS,
    "samples",
    "sources",
]
COUNTS = ["label_count", "row_count", "max_seqlen"]


def _numpy_address(array: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # faster than array.ctypes.data


def _choose(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{name}: `{value}` is not one of {', '.join(choices)}")
    return value


class Buffers:
    def __init__(
        self, fields: Sequence[str], id_type: Any, tensors: str | None, pin_memory: bool
    ) -> None:
        fields = [fields] if isinstance(fields, str) else fields
        self._fields = [_choose("fields", field, ARRAYS + COUNTS) for field in fields]
        if "input_ids" not in self._fields:
            raise UsageError("fields: `input_ids` is always written; add it")
        self._bounds = [name for name in BOUNDS if name in self._fields]
        if "max_seqlen" in self._fields and not self._bounds:
            raise UsageError("fields: `max_seqlen` comes with `cu_seqlens`; add that too")
        name = getattr(id_type, "__name__", str(id_type).removeprefix("torch."))
        self._id_type = _choose("id_type", name, ID_TYPES)
        tensors = _choose("tensors", tensors or ("torch" if torch else "numpy"), ["torch", "numpy"])
        self._uses_torch = tensors == "torch"
        if self._uses_torch and not torch:
            raise UsageError("tensors: torch is not installed")
        if pin_memory and not self._uses_torch:
            raise UsageError("`pin_memory` needs torch tensors; NumPy arrays cannot be pinned")
        self._pins = pin_memory
        self._address = torch.Tensor.data_ptr if self._uses_torch else _numpy_address
        self.batch = Batch(ctypes.sizeof(Batch), ID_TYPES.index(self._id_type))
        self.address = ctypes.addressof(self.batch)

    def fit(self, info: Info) -> None:
        """Takes shapes and device from the loader, once that is open."""
        if info.gpu >= 0 and not self._uses_torch:
            raise UsageError("`device: cuda` needs torch tensors; NumPy arrays cannot be on a GPU")
        self._gpu = info.gpu if info.gpu >= 0 else None
        if self._pins and self._gpu is not None:
            raise UsageError(
                "`pin_memory` is for batches on the CPU, and `device: cuda` puts them on the "
                "GPU; remove one"
            )
        if self._pins and not getattr(torch, "accelerator", torch.cuda).is_available():
            logging.getLogger("riffle").warning(
                "riffle: notice: torch finds no GPU, so `pin_memory` has no effect"
            )
            self._pins = False
        rows, bounds = (info.batch, info.row_len), (info.batch * info.seq_len + 1,)
        kinds = {
            "loss_mask": (rows, "bool"),
            "padding_mask": (rows, "bool"),
            "cu_seqlens": (bounds, "int32"),
            "cu_seqlens_padded": (bounds, "int32"),
            "samples": ((info.batch,), "int64"),
            "sources": ((info.batch,), "int32"),
        }
        self._makers = [
            (name, self._maker(*kinds.get(name, (rows, self._id_type))))
            for name in self._fields
            if name in ARRAYS and info.loads
        ]
        self._bounds = self._bounds if info.loads else []
        self._counts = [name for name in self._fields if name in COUNTS]

    def add(self, fields: Sequence[str], info: Info) -> None:
        """Any but the bounds of sequences and `max_seqlen`."""
        self._fields += [field for field in fields if field not in self._fields]
        self.fit(info)

    def _maker(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Any]:
        if not self._uses_torch:
            return functools.partial(np.empty, shape, dtype)
        # empty_like takes half the time of empty, and ignores the trainer's default device.
        device = "cpu" if self._gpu is None else f"cuda:{self._gpu}"
        model = torch.empty(shape, dtype=getattr(torch, dtype), device=device)
        if self._pins:
            # Pinning begins with the first batch, when the trainer has chosen its GPU. torch reuses
            # a pinned block only after the copies that were queued from it.
            return functools.partial(torch.empty_like, model, pin_memory=True)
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
        for name in self._bounds:
            arrays[name] = arrays[name][: self.batch.sequence_count + 1]
        for name in self._counts:
            arrays[name] = getattr(self.batch, name)
        return arrays
