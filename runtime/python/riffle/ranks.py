"""Finds this process's rank, and its coordinates in a parallel job.

It asks torch.distributed, a DeviceMesh or the launcher's variables, on the caller's thread. It
keeps nothing, and starts no communication.
"""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._structs import Int32, Sized
from .errors import UsageError


@dataclass(frozen=True)
class Coordinates(Sized):
    """A rank's index on each axis of the job, and that axis's length."""

    replica: Int32 = 0
    replicas: Int32 = 1
    tp_rank: Int32 = 0
    tp_size: Int32 = 1
    cp_rank: Int32 = 0
    cp_size: Int32 = 1
    stage: Int32 = 0
    stages: Int32 = 1


# Innermost first: torchrun or mpirun inside a Slurm step inherit its variables. A batch script has
# SLURM_PROCID and SLURM_NTASKS too, though it is one process; only srun sets the step's size.
LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]

AXES = {
    "dp": ("dp", "dp_replicate", "dp_shard", "ddp", "fsdp", "replicate", "shard", "data"),
    "tp": ("tp", "tensor"),
    "cp": ("cp", "context"),
    "pp": ("pp", "pipeline"),
}


def _number_in(variable: str) -> int:
    try:
        return int(os.environ[variable])
    except ValueError:
        raise UsageError(
            f"{variable} is {os.environ[variable]!r}, which is no number; "
            "unset it, or pass rank= and world_size="
        ) from None


def rank_in_torch() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def find_rank() -> tuple[int, int]:
    """The rank and the rank count. It never starts MPI or torch.distributed."""
    if found := rank_in_torch():
        return found
    for rank, size in LAUNCHERS:
        if os.environ.get(rank) and os.environ.get(size):
            return _number_in(rank), _number_in(size)
    for variable, if_alone in ("WORLD_SIZE", "1"), ("RANK", "0"), ("PMIX_RANK", "0"):
        if os.environ.get(variable, if_alone) not in (if_alone, ""):
            raise UsageError(
                f"{variable} is {os.environ[variable]}, but no launcher gives both rank and size; "
                "pass rank= and world_size=, or comm="
            )
    return 0, 1


def _axis_of(name: str, given: Mapping[str, str]) -> str:
    known = {alias: axis for axis, aliases in AXES.items() for alias in aliases}
    axis = given.get(name) or known.get(name.lower())
    if axis not in AXES:
        raise UsageError(
            f"what does the mesh's dimension `{name}` split? Say so with "
            f"mesh_axes={{{name!r}: ...}}: one of {', '.join(AXES)}"
        )
    return axis


def coordinates_in(mesh: Any, axes: Mapping[str, str]) -> Coordinates:
    """This rank's coordinates in a DeviceMesh. Dimensions of one kind count as one axis."""
    shape, (_, world_size) = tuple(mesh.shape), find_rank()
    if math.prod(shape) != world_size:
        raise UsageError(
            f"the mesh has {math.prod(shape)} of the job's {world_size} ranks, so the others might "
            "get the same rows by mistake; pass the whole mesh, or rank= and world_size="
        )
    names = mesh.mesh_dim_names or (["dp"] if len(shape) == 1 else None)
    if not names:
        raise UsageError("the mesh's dimensions have no names; give it mesh_dim_names")
    if stray := set(axes) - set(names):
        raise UsageError(f"mesh_axes names `{stray.pop()}`, but the mesh has {', '.join(names)}")
    by_axis = dict.fromkeys(AXES, (0, 1))
    for name, index, length in zip(names, mesh.get_coordinate(), shape, strict=True):
        axis = _axis_of(name, axes)
        rank, count = by_axis[axis]
        by_axis[axis] = rank * length + index, count * length
    return Coordinates(*by_axis["dp"], *by_axis["tp"], *by_axis["cp"], *by_axis["pp"])


@dataclass
class RankArguments:
    """The arguments of Loader that say which rank this is."""

    rank: int | None
    world_size: int | None
    mesh: Any
    mesh_axes: Mapping[str, str] | None
    comm: Any
    coordinates: Coordinates | None
    found: tuple[int, int] | None = None  # rank and size, if torch or a launcher gave them

    def resolve(self) -> tuple[int, int]:
        """Fills in what follows from the rest. Returns the rank and the rank count."""
        if (self.rank is None) != (self.world_size is None):
            raise UsageError("give both `rank` and `world_size`, or neither")
        if self.rank is not None and (self.mesh is not None or self.comm is not None):
            raise UsageError("`mesh` and `comm` give the rank; leave `rank` and `world_size` out")
        if self.mesh is not None and self.coordinates is not None:
            raise UsageError("`mesh` gives the coordinates; leave `coordinates` out")
        if self.mesh is not None:
            self.coordinates = coordinates_in(self.mesh, self.mesh_axes or {})
        if self.comm is not None:
            return self.comm.rank, self.comm.size
        if self.rank is not None and self.world_size is not None:
            return self.rank, self.world_size
        self.found = find_rank()
        return self.found
