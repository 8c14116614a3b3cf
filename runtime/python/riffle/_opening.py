"""The steps from a Loader's arguments to an open riffle_loader.

They find the rank, the GPU and the way to reach other ranks, and make a failure on one rank fail
all. They run on the thread that makes the Loader, and keep nothing.
"""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from ctypes import byref, c_int, c_void_p, create_string_buffer
from typing import Any

from ._buffers import torch
from ._collectives import TorchRanks
from ._library import c_count, call, lib
from ._structs import new_struct
from .errors import UsageError
from .ranks import Coordinates, RankArguments, rank_in_torch


def with_torch_device(overrides: dict[str, Any]) -> dict[str, Any]:
    """Lets `device` be what torch calls one, such as torch.device("cuda", 1)."""
    if overrides.get("device") is None:
        return overrides
    device, _, number = str(overrides["device"]).partition(":")
    if device != "cuda" or not number.isdigit() or not torch:
        return overrides | {"device": str(overrides["device"])}
    torch.cuda.set_device(int(number))
    return overrides | {"device": "cuda", "gpu": "current"}


def follow_torch_gpu(config: c_void_p) -> None:
    """To torch, "cuda" means its current device. Asking for that must not be what starts CUDA."""
    if torch and torch.cuda.is_initialized():
        lib.riffle_config_set_default_gpu(config, torch.cuda.current_device())


def _check_comm(comm: Any) -> None:
    """A communicator of another MPI library would crash this one."""
    if not hasattr(lib, "MPI_Get_library_version"):
        call(lib.riffle_open_mpi, None, None, None)  # fails, and says how to get a build with MPI
    mpi = sys.modules.get("mpi4py.MPI")
    if not mpi or not isinstance(comm, mpi.Intracomm) or not hasattr(comm, "handle"):
        raise UsageError("`comm` must be a communicator of mpi4py 4 or newer")
    text = create_string_buffer(2**14)  # above any MPI_MAX_LIBRARY_VERSION_STRING
    lib.MPI_Get_library_version(text, byref(c_int()))
    ours, theirs = (
        " ".join(version.rstrip("\0").split())[:60]
        for version in (text.value.decode(errors="replace"), mpi.Get_library_version())
    )
    if ours != theirs:
        raise UsageError(
            f"mpi4py uses `{theirs}`, but Riffle was built with `{ours}`; install both with the "
            "same MPI module loaded, or name Riffle's MPI library in MPI4PY_LIBMPI"
        )


def torch_ranks() -> TorchRanks | None:
    """If this process is in a process group of several."""
    found = rank_in_torch()
    return TorchRanks(*found) if found and found[1] > 1 else None


@contextlib.contextmanager
def failing_together(comm: Any, ranks: TorchRanks | None) -> Iterator[None]:
    """A rank that fails before opening tells the others, which would wait for it."""
    if comm is not None:
        _check_comm(comm)
    try:
        yield
    except Exception:
        if comm is not None:
            lib.riffle_open_mpi(None, comm.handle, byref(c_void_p()), None)
        elif ranks:
            # It has no `timeout` setting yet, so it waits only briefly. The launcher ends the
            # ranks that come later.
            with ranks.calling("open", timeout=20):
                lib.riffle_open_with(None, ranks.address, byref(c_void_p()), None)
        raise


def apply_rank(config: c_void_p, given: RankArguments) -> tuple[int, int]:
    rank, size = given.resolve()
    if given.coordinates is not None:
        fields = dataclasses.asdict(given.coordinates).items()
        at = new_struct(Coordinates, **{name: c_count(name, n, bits=31) for name, n in fields})
        call(lib.riffle_config_set_coordinates, config, byref(at))
    return c_count("rank", rank, bits=31), c_count("world_size", size, bits=31)
