"""Under a document packing, a skip or a seek counts every group of documents on its way. That may
take any time while it makes progress, and a real stall is blamed on its cause."""

import numpy as np
import pytest
from driver import BUILD, errors_in, fault, launch, settings, slow_clock

TRAINER = BUILD / "bin/skipping_trainer"
TIMEOUT = 1
GROUPS = 48
# Eight documents of 2 tokens fill a sample, so this is all but the last few groups of 4,096.
SAMPLES = (GROUPS - 4) * 4096 // 8


@pytest.fixture(autouse=True)
def short_documents():
    documents = GROUPS * 4096
    np.full(2 * documents, 7, "u2").tofile("web.ds")
    np.arange(2, 2 * documents + 1, 2, dtype="u8").tofile("web.ds.index")


def skip(how, env, ranks=None, level="multiple", packing="best_fit", **job):
    """In stored order and on one thread, each group takes 32 reads of the index, one by one."""
    job |= {"packing": packing, "shuffle": "none", "read_threads": 1, "read_ahead": 0}
    words = [settings("web.ds", timeout=TIMEOUT, **job), how, SAMPLES, *([level] if ranks else [])]
    return launch(*words, program=TRAINER, env=env, ranks=ranks)


def check_outlasts_the_timeout(done, ranks, replicas):
    """The fault library's sleeps alone take longer than the timeout and all its allowances."""
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines()]
    assert [int(position) for position, _ in lines] == [SAMPLES + 2 * replicas] * ranks
    assert all(float(seconds) > 3 * TIMEOUT for _, seconds in lines)


@pytest.mark.parametrize(
    "how, packing",
    [
        ("skip", "best_fit"),
        pytest.param("later", "best_fit", marks=pytest.mark.slow),
        pytest.param("seek", "documents", marks=pytest.mark.slow),
    ],
)
def test_a_lone_rank_may_count_for_longer_than_the_timeout(how, packing):
    only_reads_take_time = slow_clock() | {"FAULT_SECONDS": 0.003}
    done = skip(how, fault("slow", "read", "web.ds.index") | only_reads_take_time, packing=packing)
    check_outlasts_the_timeout(done, ranks=1, replicas=1)


@pytest.mark.unsanitized
@pytest.mark.slow
@pytest.mark.parametrize(
    "how, level, job, replicas",
    [
        ("skip", "multiple", {}, 2),  # one exchange group
        ("later", "multiple", {"layout": {"tp": 2}}, 1),  # rank 1 waits for rank 0's rows
        ("skip", "single", {"layout": {"tp": 2}}, 1),
        ("seek", "multiple", {"group_size": 1}, 2),  # rank 1 waits in riffle_sync
    ],
)
def test_other_ranks_wait_for_one_that_counts(how, level, job, replicas):
    slow = fault("slow", "read", "web.ds.index", rank=0 if job else None)
    check_outlasts_the_timeout(skip(how, slow, 2, level, **job), 2, replicas)


@pytest.mark.slow
@pytest.mark.parametrize("ranks, job", [(None, {}), (1, {}), (2, {}), (2, {"layout": {"tp": 2}})])
def test_a_stall_while_counting_names_the_file_on_every_rank(ranks, job):
    stall = fault("stall", "read", "web.ds.index", after=200, rank=ranks and 0)
    errors = errors_in(skip("skip", stall, ranks, **job))
    assert len(errors) == (ranks or 1)
    assert all("web.ds: timeout" in error and "another rank" not in error for error in errors)


@pytest.mark.parametrize("ranks", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_a_stalled_transform_is_named(ranks):
    (error,) = errors_in(
        skip("skip", {"STALL_TRANSFORM": "stalled"} | slow_clock("stalled"), ranks)
    )
    assert "timeout: the transform" in error and "another rank" not in error
