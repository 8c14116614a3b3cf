"""environment.yml has all that a build with MPI needs, as docs/install.md uses it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from programs import ROOT, run

pytestmark = pytest.mark.matrix

ON_EACH_RANK = """
import json, pathlib, riffle
from mpi4py import MPI
with riffle.Loader("job.yaml", comm=MPI.COMM_WORLD) as loader:
    labels = [int(n) for batch in loader for n in batch["labels"].flat if n != -100]
    maps = pathlib.Path("/proc/self/maps").read_text().split()
    seen = [labels, loader.sources[0].read_by, [word for word in maps if ".so" in word]]
pathlib.Path(f"seen.{MPI.COMM_WORLD.rank}").write_text(json.dumps(seen))
"""


def test_pip_builds_riffle_in_it_and_two_ranks_stream():
    prefix = Path("riffle-env").resolve()
    run("micromamba", "create", "-q", "-y", "-p", prefix, "-f", ROOT / "environment.yml")

    def inside(*words):
        env = {"PYTHONPATH": None, "RIFFLE_LIBRARY": None}
        env["CMAKE_BUILD_PARALLEL_LEVEL"] = os.getenv("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count())
        return run("micromamba", "run", "-p", prefix, *words, env=env, timeout=1800)

    inside("pip", "install", ROOT)
    np.arange(801, dtype="<u2").tofile("ids.bin")
    inside("mpirun", "-n", 2, "riffle", "pack", "ids.h5", "ids.bin", "--dtype", "uint16")
    Path("job.yaml").write_text("{seq_len: 8, epochs: 1, sources: [{path: ids.h5}]}")
    Path("on_each_rank.py").write_text(ON_EACH_RANK)
    inside("mpirun", "-n", 2, "python", "on_each_rank.py")

    (first, read_by, libraries), (second, _, _) = (
        json.loads(Path(f"seen.{rank}").read_text()) for rank in range(2)
    )
    assert sorted(first + second) == list(range(1, 801)) and read_by == "collective"
    # This machine may have the same libraries, which a login node would lack.
    for name in "riffle", "mpi", "hdf5", "yaml", "jansson", "xxhash", "lzf", "z":
        paths = [Path(path) for path in libraries if Path(path).name.startswith(f"lib{name}")]
        assert paths and all(path.is_relative_to(prefix) for path in paths), name
    shutil.rmtree(prefix)
