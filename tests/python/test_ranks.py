"""Finding the rank, and refusing what would repeat or drop samples."""

import copy
import gc
import multiprocessing
import os
import pickle
import threading

import pytest
from tokens import open_loader, samples_of

import riffle

pytestmark = pytest.mark.usefixtures("counting")

SRUN = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2"


@pytest.fixture
def launch(monkeypatch):
    def set_variables(variables):
        for variable in variables.split():
            monkeypatch.setenv(*variable.split("="))

    return set_variables


@pytest.mark.parametrize(
    "variables, rank_and_size",
    [
        ("", (0, 1)),
        (SRUN, (1, 2)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", (0, 1)),  # in a batch script, with no srun
        (f"{SRUN} WORLD_SIZE=2", (1, 2)),
        (f"{SRUN} RANK=5 WORLD_SIZE=16", (5, 16)),
        (f"{SRUN} OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", (3, 4)),
        ("PMI_RANK=2 PMI_SIZE=3", (2, 3)),
    ],
)
def test_the_innermost_launcher_gives_the_rank(launch, variables, rank_and_size):
    launch(variables)
    info = open_loader().info
    assert (info.replica, info.replicas) == rank_and_size
    assert open_loader(rank=6, world_size=7).info.replica == 6


@pytest.mark.parametrize("variables", ["WORLD_SIZE=4", "RANK=1", "RANK=x WORLD_SIZE=2"])
def test_half_a_launcher_is_refused(launch, variables):
    launch(variables)
    with pytest.raises(riffle.UsageError, match=variables.split("=")[0]):
        open_loader()


@pytest.mark.parametrize("begin", [iter, next])
def test_a_loader_that_was_opened_before_its_rank_was_known(launch, begin):
    loader = open_loader()
    launch("RANK=1 WORLD_SIZE=2")
    with pytest.raises(riffle.UsageError, match="opened as rank 0 of 1"):
        begin(loader)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_copies_are_refused(duplicate):
    with pytest.raises(riffle.UsageError, match="num_workers=0"):
        duplicate(open_loader())


def test_a_forked_child_is_refused_and_does_the_parent_no_harm():
    loader = open_loader()

    def child():
        for action in loader.__next__, loader.state_dict, open_loader:
            with pytest.raises(riffle.UsageError, match="forked"):
                action()
        loader.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(600)
    assert process.exitcode == 0
    assert samples_of(loader, 3) == [0, 1, 2]


def test_threads_that_share_a_loader_get_each_sample_once():
    loader, taken = open_loader(epochs=20), []
    threads = [
        threading.Thread(target=lambda: taken.extend(samples_of(loader, None))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(taken) == list(range(20_000))


def test_dropped_loaders_leave_no_threads_or_files():
    def held():
        gc.collect()
        return len(os.listdir("/proc/self/task")) + len(os.listdir("/proc/self/fd"))

    next(open_loader())
    before = held()
    for _ in range(20):
        next(open_loader())
    assert held() < before + 5
