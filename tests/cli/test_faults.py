"""Something goes wrong on one rank. The job ends loudly, and a restart gives the same stream."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from driver import dumped, errors_in, fault, launch, riffle, settings, write_h5


@pytest.fixture
def job():
    write_h5("web.h5", np.arange(20000, dtype="u2"))
    name = settings("web.h5", batch=2, epochs=1, read_ahead=0, keep=2)
    riffle("run", name, "--dump", "whole")
    return name


def check_restart(job, ranks=None):
    """The rows up to the checkpoint and those after a restart make up the uninterrupted stream."""
    whole, before = dumped("whole"), dumped("before")
    start = riffle("run", job, "--ckpt", "c", "--dump", "after", ranks=ranks)["start_position"]
    assert all(row == whole[row["sample"]] for row in before)
    assert before[:start] + dumped("after") == whole
    return start


WAYS = [
    ("direct", "ompio", "false"),
    ("collective", "ompio", "false"),
    pytest.param("collective", "ompio", "true", marks=pytest.mark.slow),
    ("collective", "romio321", "false"),
    pytest.param("collective", "romio321", "true", marks=pytest.mark.slow),
]


@pytest.mark.unsanitized
@pytest.mark.parametrize("engine, io, aggregate", WAYS)
@pytest.mark.parametrize(
    "kind, message", [("eio", "cannot read"), ("stall", "timeout"), ("kill", None)]
)
def test_a_read_that_fails_stalls_or_dies(job, kind, message, engine, io, aggregate):
    # Rank 0 is the one that aggregates.
    rank, after = (0, 70) if aggregate == "true" else (1, 70)
    env = {**fault(kind, "read", "web.h5", after, rank), "OMPI_MCA_io": io}
    flags = ["--set", f"engine={engine}", "--set", f"aggregate={aggregate}", "--save-every", 3]
    flags += ["--set", "timeout=3"] if kind == "stall" else []
    done = launch("run", job, *flags, "--ckpt", "c", "--dump", "before", ranks=3, env=env)
    assert done.returncode != 0
    if message:
        error = errors_in(done)[0]
        assert message in error and "web.h5" in error, done.stderr
        # Ranks that wait for a stalled one inside MPI-IO cannot tell which it is.
        if engine == "direct" or (kind, aggregate) == ("eio", "false"):
            assert "rank 1: " in error, done.stderr
    check_restart(job)


def test_a_kill_at_each_step_of_saving_and_pruning(job):
    starts = set()
    for after in range(30):
        shutil.rmtree("c", ignore_errors=True)
        flags = ["--ckpt", "c", "--dump", "before", "--save-every", 5]
        assert launch("run", job, *flags, env=fault("kill", "write", "/c", after)).returncode == -9
        starts.add(check_restart(job))
    assert starts >= {0, 10, 20, 30}


@pytest.mark.parametrize("rank, after", [(0, 11), (2, 12), (3, 13)])
def test_a_kill_during_a_save_on_4_ranks_and_a_restart_on_3(job, rank, after):
    flags = ["--ckpt", "c", "--dump", "before", "--save-every", 5]
    done = launch("run", job, *flags, ranks=4, env=fault("kill", "write", "/c", after, rank))
    assert done.returncode != 0
    assert check_restart(job, ranks=3) > 0


def test_a_rank_whose_saves_lag_behind_the_pruning(job):
    """Rank 1 is held in its first write until rank 0 has written all 16 steps, and pruned most."""
    env = fault("hold", "write", "rank-1.json", rank=1) | {"FAULT_UNTIL": "c/step-16/rank-0.json"}
    riffle("run", job, "--ckpt", "c", "--save-every", 1, "--samples", 64, ranks=2, env=env)
    files = {str(path) for path in Path("c").rglob("rank-*")}
    kept = {f"c/step-{step}/rank-{rank}.json" for step in (15, 16) for rank in (0, 1)}
    # Rank 1 may write step 14 while rank 0 prunes it. That file would go with the next save.
    assert files - {"c/step-14/rank-1.json"} == kept


def test_a_failed_save_fails_the_run(job):
    env = fault("eio", "write", "rank-1.json", 30, rank=1)
    # With long rounds, the other ranks then wait for this one outside the loader.
    flags = ["--save-every", 5, "--set", "read_ahead=8Mi"]
    done = launch("run", job, "--ckpt", "c", "--dump", "before", *flags, ranks=3, env=env)
    assert done.returncode == 1
    assert "rank 1" in errors_in(done)[0] and "was not saved" in errors_in(done)[0]
    check_restart(job)
