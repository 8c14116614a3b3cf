"""Loads libriffle, and declares its functions. ctypes releases the GIL in each.

It runs once, at import, and owns the loaded library. A test compares these declarations with the C
headers.
"""

import ctypes
import operator
import os
from ctypes import CFUNCTYPE, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64
from ctypes import c_void_p as pointer
from importlib.resources import files
from typing import Any

from . import errors

OK, END, INTERRUPTED = 0, 1, 14
NEWEST = NEVER = NO_LENGTH = 2**64 - 1
TOKEN_TYPES = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]


class Failure(ctypes.Structure):
    _fields_ = (("status", c_int), ("rank", c_int), ("message", c_char * 2040))

    def exception(self) -> errors.Error:
        kind = errors.BY_STATUS.get(self.status, errors.Error)
        error = kind(self.message.decode(errors="replace"))
        error.status, error.rank = self.status, self.rank if self.rank >= 0 else None
        return error


class Batch(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("id_type", c_int),
        ("input_ids", pointer),
        ("labels", pointer),
        ("position_ids", pointer),
        ("loss_mask", pointer),
        ("cu_seqlens", pointer),
        ("samples", pointer),
        ("sources", pointer),
        ("stream", pointer),
        ("label_count", c_int64),
        ("row_count", c_int32),
        ("sequence_count", c_int32),
        ("max_seqlen", c_int32),
        ("rows", c_int64),
        ("row_len", c_int64),
        ("ids_bytes", c_size_t),
        ("cu_seqlens_bytes", c_size_t),
        ("padding_mask", pointer),
        ("cu_seqlens_padded", pointer),
    )


NoticeHandler = CFUNCTYPE(None, c_char_p)  # leaves out the context, which is of no use here

# These return a status, and take a riffle_error after the arguments that are listed.
FALLIBLE: dict[str, list[Any]] = {
    "riffle_config_create": [pointer],
    "riffle_config_load": [c_char_p, pointer],
    "riffle_config_set": [pointer, c_char_p, c_char_p],
    "riffle_config_get": [pointer, c_char_p, c_char_p, c_size_t],
    "riffle_config_set_coordinates": [pointer, pointer],
    "riffle_open": [pointer, c_int, c_int, pointer],
    "riffle_open_with": [pointer, pointer, pointer],
    "riffle_connect": [pointer, pointer],
    "riffle_open_mpi": [pointer, pointer, pointer],
    "riffle_close_checked": [pointer, pointer],
    "riffle_next": [pointer, pointer],
    "riffle_count_batches": [pointer, c_int32, pointer, pointer],
    "riffle_seek": [pointer, c_uint64],
    "riffle_quiesce": [pointer],
    "riffle_set_weights": [pointer, pointer, c_size_t],
    "riffle_skip": [pointer, c_uint64, c_uint64],
    "riffle_sync": [pointer, pointer],
    "riffle_sync_with": [pointer, pointer, pointer],
    "riffle_control_read": [pointer, pointer],
    "riffle_control_apply": [pointer, c_char_p],
    "riffle_claim_folder": [pointer, c_char_p, c_uint64],
    "riffle_save": [pointer, c_char_p, c_uint64],
    "riffle_save_on_this_rank": [pointer, c_char_p, c_uint64],
    "riffle_save_wait": [pointer],
    "riffle_restore": [pointer, c_char_p, c_uint64],
    "riffle_state_get": [pointer, pointer, pointer],
    "riffle_state_set": [pointer, c_char_p, c_size_t],
    "riffle_folder_status": [c_char_p, pointer],
    "riffle_get_info": [pointer, pointer],
    "riffle_get_source": [pointer, c_int32, pointer],
    "riffle_stats": [pointer, pointer],
    "riffle_show": [pointer, c_uint64, pointer],
    "riffle_locate": [pointer, pointer, pointer],
    "riffle_plan": [pointer, c_uint64, c_uint64, pointer],
    "riffle_plan_resume": [pointer, c_char_p, c_uint64, c_uint64, c_uint64, pointer],
    "riffle_writer_open": [c_char_p, pointer, pointer],
    "riffle_writer_append": [pointer, pointer],
    "riffle_writer_finish": [pointer, pointer],
    "riffle_register_reader": [pointer],
}

# The result, then the arguments.
OTHERS: dict[str, list[Any]] = {
    "riffle_version": [c_char_p],
    "riffle_config_set_notice_handler": [None, pointer, NoticeHandler, pointer],
    "riffle_config_set_nccl_comm": [None, pointer, pointer],
    "riffle_config_set_default_gpu": [None, pointer, c_int],
    "riffle_config_set_interrupt": [None, pointer, pointer, pointer],
    "riffle_config_set_transform": [None, pointer, pointer, pointer],
    "riffle_config_destroy": [None, pointer],
    "riffle_close": [c_int, pointer],
    "riffle_position": [c_uint64, pointer],
    "riffle_state_free": [None, pointer],
    "riffle_sample_free": [None, pointer],
    "riffle_hits_free": [None, pointer],
    "riffle_forecast_free": [None, pointer],
    "riffle_writer_abort": [None, pointer],
}


def _load() -> ctypes.CDLL:
    path = os.environ.get("RIFFLE_LIBRARY") or str(files(__package__) / "libriffle.so")
    signatures = OTHERS | {name: [c_int, *taken, pointer] for name, taken in FALLIBLE.items()}
    try:
        # Not global, so that its HDF5 and CUDA never stand in for those of h5py and torch.
        library = ctypes.CDLL(path, ctypes.RTLD_LOCAL)
        for name, (result, *taken) in signatures.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, taken
    except (OSError, AttributeError) as problem:
        raise ImportError(
            f"cannot load Riffle's library: {problem}. It needs the MPI and HDF5 that it was built "
            "with: load their modules, or install riffle-loader from source on this machine"
        ) from None
    return library


lib = _load()


def call(function: Any, *arguments: Any) -> None:
    failure = Failure()
    if function(*arguments, ctypes.byref(failure)) != OK:
        raise failure.exception()


def c_count(name: str, value: int, bits: int = 63) -> int:
    """ctypes would wrap a number that does not fit."""
    number = operator.index(value)
    if not 0 <= number < 2**bits:
        raise errors.UsageError(f"`{name}` is {number}; give a number from 0 to 2^{bits} - 1")
    return number


def c_text(text: str | os.PathLike[str]) -> bytes:
    """C would stop at a NUL."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise errors.UsageError(f"{text!r} holds a NUL character")
    return encoded
