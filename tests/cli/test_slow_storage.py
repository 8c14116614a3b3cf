"""Reads that must wait are made side by side, and give the same stream."""

import numpy as np
import pytest
from driver import fault, riffle, settings, write_h5


@pytest.mark.parametrize(("files", "ranks"), [(1, None), (40, None), (1, 2)])
def test_slow_reads_give_the_same_stream(files, ranks):
    for number, part in enumerate(np.split(np.arange(40000, dtype="u2"), files)):
        write_h5(f"part-{number}.h5", part)
    job = settings("part-*.h5", batch=16)
    quick = riffle("run", job, "--samples", 640, "--digest")
    # Open MPI may fetch all of a call's ranges with one read. So that read must take clearly longer
    # than all of the ranges together are allowed.
    env = fault("slow", "read", "part-") | {"FAULT_SECONDS": 0.1}
    slow = riffle("run", job, "--samples", 640, "--digest", ranks=ranks, env=env)
    assert slow["digest"] == quick["digest"]
    assert slow["sources"][0]["read_by"] == "independent"


@pytest.mark.parametrize(("choice", "way"), [("always", "collective"), ("never", "independent")])
def test_mpi_io_can_be_chosen(choice, way):
    write_h5("part.h5", np.arange(40000, dtype="u2"))
    job, env = settings("part.h5", batch=4, mpi_io=choice), fault("slow", "read", "part")
    report = riffle("run", job, "--samples", 64, ranks=2, env=env)
    assert report["sources"][0]["read_by"] == riffle("plan", job)["sources"][0]["read_by"] == way
