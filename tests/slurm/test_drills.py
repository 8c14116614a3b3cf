"""A job loses its nodes, is requeued, comes back on fewer, and completes the same stream."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from cluster import JOBS, LOCAL_CLUSTER, ONE_RANK_A_NODE, job_output, reports
from driver import dumped, riffle, settings, write_h5

SAMPLES = 3000  # three epochs

# The job is slow enough to be interrupted at first, and fast after its restart.
TRAINER = """restarts=${SLURM_RESTART_COUNT:-0}
exec riffle run job.json --ckpt ckpt --save-every 7 --dump run$restarts --json \
    --step-ms $((restarts ? 0 : 400)) --set batch=$((restarts ? 100 : 1))"""


def start(cluster, script, *flags):
    write_h5("tokens.h5", np.arange(SAMPLES // 3 * 16 + 1, dtype="<u4"))
    settings("tokens.h5", epochs=3, seed=5)
    job = cluster.submit(*ONE_RANK_A_NODE, *flags, JOBS / script, "bash", "-c", TRAINER)
    cluster.await_start(job, lambda: list(Path().glob("ckpt/step-7/rank-*.json")))
    assert cluster.job(job)["NumNodes"] == "4"
    return job


def finish(cluster, job, nodes):
    """Checks the stream, and returns how many samples the first run gave after its last save."""
    ended = cluster.await_end(job)
    assert (ended["Restarts"], ended["NumNodes"]) == ("1", str(nodes)), cluster.explain()
    assert [len(list(Path().glob(f"run{restarts}.*"))) for restarts in (0, 1)] == [4, nodes]

    restored = Path(f"ckpt/step-{reports()[-1]['resumed_step']}").glob("rank-*.json")
    position = json.loads(next(restored).read_text())["state"]["position"]
    assert 0 < position < SAMPLES
    first_run = dumped("run0")
    kept = [row for row in first_run if row["sample"] < position] + dumped("run1")
    given = Counter(row["sample"] for row in kept)
    repeated, lost = given.total() - len(given), len(set(range(SAMPLES)) - set(given))
    assert (repeated, lost) == (0, 0)
    riffle("run", "job.json", "--dump", "whole")
    assert kept == dumped("whole")
    return len(first_run) - position


def test_time_limit(cluster):
    """Slurm looks at time limits every 30 seconds, so this takes that long."""
    job = start(cluster, "srun.sbatch", "--signal=B:USR1@600")
    cluster.occupy("--nodes=1")
    cluster.run("scontrol", "update", f"JobId={job}", "TimeLimit=10")  # the signal is due now
    assert finish(cluster, job, nodes=3) == 0
    assert reports()[0]["signalled"] and "stopped early; requeueing" in job_output()


@pytest.mark.parametrize("script", ["srun.sbatch", "mpirun.sbatch"])
def test_node_down(cluster, script):
    """Under srun the ranks hang until Slurm misses the node. mpirun fails before that."""
    job = start(cluster, script)
    cluster.run(LOCAL_CLUSTER, "--power-off", "n3")
    finish(cluster, job, nodes=3)
    assert cluster.run("sinfo", "-h", "-p", "batch", "-t", "down", "-o", "%N") == "n3"
    assert script == "srun.sbatch" or "a node does not answer" in job_output()


@pytest.mark.parametrize("grace", [30, 0])
def test_preemption(cluster, grace):
    cluster.run("scontrol", "update", "PartitionName=batch", f"GraceTime={grace}")
    job = start(cluster, "srun.sbatch")
    urgent = cluster.occupy("--nodes=2", "--partition=urgent")
    assert finish(cluster, job, nodes=2) == 0
    assert reports()[0]["signalled"] and cluster.job(urgent)["JobState"] == "RUNNING"


def test_a_signal_reaches_the_ranks_of_mpirun(cluster):
    job = start(cluster, "mpirun.sbatch")
    cluster.occupy("--nodes=1")
    cluster.run("scancel", "--batch", "--signal=USR1", job)
    assert finish(cluster, job, nodes=3) == 0


def test_preemption_under_mpirun(cluster):
    job = start(cluster, "mpirun.sbatch")
    cluster.occupy("--nodes=2", "--partition=urgent")
    finish(cluster, job, nodes=2)


def test_a_cancelled_job_saves_and_stays_cancelled(cluster):
    job = start(cluster, "srun.sbatch")
    cluster.run("scancel", job)
    assert cluster.await_end(job, "CANCELLED")["Restarts"] == "0"
    (report,) = reports()
    assert report["signalled"] and Path(f"ckpt/step-{report['step']}/rank-3.json").exists()
