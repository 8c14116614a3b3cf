"""When riffle-requeue gives up, with scripts in the place of Slurm's commands."""

import os
from pathlib import Path

import numpy as np
import pytest
from driver import RIFFLE, ROOT, launch, riffle, settings, write_h5

SCONTROL = """#!/bin/sh
if [ "$1" = requeue ]; then touch requeued; else echo "JobId=7 PreemptTime=${PREEMPTED:-None}"; fi
"""


@pytest.fixture(autouse=True)
def slurm(in_own_folder):
    for name, text in ("scontrol", SCONTROL), ("squeue", "#!/bin/sh\necho RUNNING\n"):
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    write_h5("web.h5", np.arange(3000))
    settings("web.h5")


def count_starts(trainer, most=7, **env):
    """Starts the job for as long as it is requeued. Returns how often, and its last words."""
    for restarts in range(most):
        env |= {
            "PATH": f"{Path.cwd()}:{os.environ['PATH']}",
            "SLURM_JOB_ID": 7,
            "restarts": restarts,
        }
        done = launch("sh", "-c", trainer, program=ROOT / "slurm/riffle-requeue", env=env)
        if not Path("requeued").exists():
            assert done.returncode == 1 and not list(Path().glob(".riffle*")), done.stderr
            break
        Path("requeued").unlink()
    return restarts + 1, done.stderr


def test_a_job_that_is_stopped_before_its_first_step_ends():
    count, message = count_starts("exit 75")
    assert count == 4 and "3 restarts in a row" in message and "Raise --time" in message


def test_a_job_that_never_resumes_ends():
    count, message = count_starts(f"{RIFFLE} run job.json --samples 50; exit 75")
    assert count == 4 and "began at sample 0 again" in message


def test_a_job_that_gets_stuck_later_ends():
    trainer = (
        f"{RIFFLE} run job.json --ckpt c --samples $((restarts < 2 ? restarts + 1 : 0)); exit 75"
    )
    assert count_starts(trainer)[0] == 5


@pytest.mark.parametrize("step", ["restarts + 1", "restarts / 3 + 1"])
def test_a_job_that_gets_on_is_requeued_for_ever(step):
    riffle("run", "job.json", "--ckpt", "far", "--samples", 5000)
    validation = f"{RIFFLE} run job.json --from far --samples 5001"
    trainer = f"{RIFFLE} run job.json --ckpt c --samples $(({step})); {validation}; exit 75"
    count, message = count_starts(trainer, most=10)
    assert count == 10 and "; requeueing job 7" in message


@pytest.mark.parametrize("env", [{"PREEMPTED": "2026-01-01"}, {"RIFFLE_STUCK_RESTARTS": 0}])
def test_preemptions_do_not_count_and_the_limit_can_be_lifted(env):
    count, message = count_starts("exit 75", **env)
    assert count == 7 and "; requeueing job 7" in message
