"""The job scripts, as they are installed, on a real Slurm."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cluster import JOBS, ONE_RANK_A_NODE, job_output, reports, until
from driver import BUILD, ROOT, launch, read_h5, riffle, settings


def text_job(**job):
    riffle("pack", "text.h5", ROOT / "LICENSE")
    return settings("text.h5", **job)


def steps_printed():
    return [int(step) for step in re.findall(r"^step (\d+) ", job_output(), re.MULTILINE)]


def test_the_pytorch_trainer_saves_on_a_signal_and_comes_back_smaller(cluster):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    found = [f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"]
    found += [f"PYTHONPATH={ROOT / 'runtime/python'}", f"RIFFLE_LIBRARY={BUILD}/lib/libriffle.so"]
    flags = ["--nodes=1-2", *ONE_RANK_A_NODE]
    trainer = [JOBS / "trainer.py", text_job(batch=2), "ckpt", 10**9]
    job = cluster.run(
        "env", *found, "sbatch", "--parsable", *flags, JOBS / "torchrun.sbatch", *trainer
    )
    cluster.await_start(job, steps_printed)
    cluster.occupy("--nodes=3")
    cluster.run("scancel", "--batch", "--signal=USR1", job)
    cluster.await_start(job, lambda: " ranks 1\n" in job_output())
    cluster.run("scancel", job)

    saves = re.findall(r"^step (\d+) position (\d+) ranks (\d)", job_output(), re.MULTILINE)
    saves = [tuple(map(int, save)) for save in saves]
    stopped = [step for step, _, ranks in saves if ranks == 2][-1]
    step, position, _ = next(save for save in saves if save[2] == 1)
    assert step > stopped and position == 4 * stopped + 2 * (step - stopped)
    assert re.search(r"exitcode *: 75", job_output()), "the ranks did not stop by themselves"


SLOW_SAVE = """
import pathlib, signal, time
signal.signal(signal.SIGTERM, lambda *_: pathlib.Path("signalled").touch())
pathlib.Path("began").touch()
while not pathlib.Path("signalled").exists():
    time.sleep(0.1)
time.sleep(35)
pathlib.Path("saved").touch()
"""


def test_torchrun_lets_a_save_take_more_than_30_seconds(cluster):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    Path("slow.py").write_text(SLOW_SAVE)
    path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
    flags = ["--parsable", "--nodes=1", *ONE_RANK_A_NODE, JOBS / "torchrun.sbatch", "slow.py"]
    job = cluster.run("env", path, "sbatch", *flags)
    cluster.await_start(job, Path("began").exists)
    cluster.run("scancel", "--signal=TERM", job)  # as at the start of a preemption's grace time
    until(lambda: Path("saved").exists() or "SIGKILL" in job_output(), cluster.explain)
    assert Path("saved").exists(), job_output()


def test_a_job_that_is_always_signalled_before_its_first_step_ends(cluster):
    trainer = ["sh", "-c", 'scancel --batch --signal=USR1 "$SLURM_JOB_ID"; sleep 999']
    flags = ["--export=ALL,RIFFLE_STUCK_RESTARTS=1", "--nodes=1", *ONE_RANK_A_NODE]
    job = cluster.submit(*flags, JOBS / "srun.sbatch", *trainer)
    assert cluster.await_end(job, "FAILED")["Restarts"] == "1"
    assert "before its first batch" in job_output() and not list(Path().glob(".riffle*"))


def test_the_c_trainer_saves_on_a_signal_and_learns_the_same(cluster):
    trainer = BUILD / "bin/example_trainer"
    text_job(batch=2)
    # After the restart it goes 100 steps further than it had come.
    script = f'exec "{trainer}" job.json ckpt "$(cat last-step)"'
    Path("last-step").write_text("1000000000")
    job = cluster.submit(*ONE_RANK_A_NODE, "--nodes=2", JOBS / "srun.sbatch", "bash", "-c", script)
    cluster.await_start(job, Path("ckpt/model.bin").exists)
    cluster.run("scancel", "--batch", "--signal=USR1", job)
    until(lambda: "requeueing" in job_output(), cluster.explain)
    assert "Exited with exit code 75" in job_output()
    last = (steps_printed()[-1] + 100) // 50 * 50
    Path("last-step").write_text(str(last))
    assert cluster.await_end(job)["Restarts"] == "1"
    assert steps_printed() == sorted(set(steps_printed())) and steps_printed()[-1] == last
    assert launch(settings("text.h5", batch=4), "whole", last, program=trainer).returncode == 0
    assert Path("ckpt/model.bin").read_bytes() == Path("whole/model.bin").read_bytes()


def test_the_scripts_run_with_no_edit(cluster):
    Path("shards").mkdir()
    tokens = np.random.default_rng(1).integers(0, 2**16, 3_000_000).astype("<u2")
    for number, part in enumerate(np.split(tokens, 3)):
        part.tofile(f"shards/{number}.bin")
    cluster.await_end(cluster.submit("--ntasks-per-node=2", JOBS / "pack.sbatch"))
    assert np.array_equal(read_h5("corpus.h5"), tokens)

    Path("train.yaml").write_text(
        "{seq_len: 1000, batch: 50, epochs: 1, sources: [{path: corpus.h5}]}"
    )
    cluster.await_end(cluster.submit("--nodes=2", JOBS / "srun.sbatch"))
    assert "on 8 ranks" in job_output()
    assert len(list(Path().glob("ckpt/step-8/rank-*.json"))) == 8


def test_ranks_get_their_cores_and_see_their_nodes_gpus(cluster):
    show = 'echo "$(hostname) $CUDA_VISIBLE_DEVICES $(nproc) ${SLURM_CPUS_PER_TASK:-}"'
    cluster.await_end(cluster.submit("--nodes=2", JOBS / "srun.sbatch", "sh", "-c", show))
    seen = re.findall(r"^(n\d) (\S+) \d+ (\d+)$", job_output(), re.MULTILINE)
    assert sorted(seen) == [("n1", "0,1,2,3", "4")] * 4 + [("n2", "0,1,2,3", "4")] * 4

    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("binding a rank to two cores takes two")
    flags = ["--nodes=2", "--gpus-per-node=1", "--mincpus=2", "--output=bound"]
    cluster.await_end(cluster.submit(*flags, JOBS / "mpirun.sbatch", "sh", "-c", show))
    seen = re.findall(r"^(n\d) (\S+) (\d+)", Path("bound").read_text(), re.MULTILINE)
    assert sorted(seen) == [("n1", "0", "2"), ("n2", "0", "2")]


@pytest.mark.parametrize("gpus", [4, 0])
def test_mpirun_starts_where_slurm_counts_more_cpus_than_a_node_has(cluster, gpus):
    """The script is edited as its comments say, and gets no flag or variable that would help."""
    lines = (JOBS / "mpirun.sbatch").read_text().splitlines(keepends=True)
    kept = [line for line in lines if gpus or "delete this line to train on CPUs" not in line]
    Path("mine.sbatch").write_text("".join(kept).replace("1000)", "1000 --json)"))
    Path(text_job(epochs=1)).rename("train.yaml")
    plain = ["env", "-u", "OMPI_MCA_rmaps_base_oversubscribe"]
    cluster.await_end(cluster.run(*plain, "sbatch", "--parsable", "mine.sbatch"))
    assert [(r["ranks"], r["ended"]) for r in reports()] == [(4 * (gpus or 1), True)]


@pytest.mark.parametrize(
    ("counted", "real", "placement"),
    [
        ("32(x2)", 32, "ppr:4:node:PE=8"),
        ("32(x2),16,64", 32, "ppr:4:node:PE=4"),
        ("128", 8, "ppr:4:node:PE=2"),
        ("32,4", 32, "ppr:4:node --bind-to none"),
    ],
)
def test_mpirun_binds_to_no_more_cpus_than_the_smallest_node_has(counted, real, placement):
    for name, script in (
        ("nproc", f"echo ${{OMP_NUM_THREADS:-{real}}}"),
        ("riffle-requeue", 'echo "$*"'),
    ):
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    env = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "OMP_NUM_THREADS": 1}
    env |= {"SLURM_JOB_CPUS_PER_NODE": counted, "SLURM_GPUS_ON_NODE": 4, "SLURM_JOB_NUM_NODES": 2}
    done = launch(JOBS / "mpirun.sbatch", "trainer", program="bash", env=env)
    assert done.stdout.endswith(f"--map-by {placement} trainer\n"), done.stderr


@pytest.mark.parametrize("script", ["srun", "mpirun", "torchrun"])
def test_the_scripts_raise_the_soft_limit_on_open_files(script):
    for name, body in ("riffle-requeue", "ulimit -Sn"), ("scontrol", "echo n1"):
        Path(name).write_text(f"#!/bin/bash\n{body}\n")
        Path(name).chmod(0o755)
    env = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": "n1"}
    counts = "JOB_CPUS_PER_NODE", "CPUS_ON_NODE", "JOB_NUM_NODES", "JOB_ID"
    env |= {f"SLURM_{name}": 2 for name in counts}
    command = f"ulimit -Sn 100; ulimit -Hn 900; exec bash {JOBS}/{script}.sbatch trainer"
    assert launch("-c", command, program="bash", env=env).stdout == "900\n"


def test_a_trainer_that_fails_is_not_requeued(cluster):
    job = cluster.submit(
        *ONE_RANK_A_NODE, JOBS / "srun.sbatch", "riffle", "run", "no such file.yaml"
    )
    ended = cluster.await_end(job, "FAILED")
    assert ended["Restarts"] == "0" and ended["ExitCode"] in ("1:0", "2:0")
    assert "no such file.yaml" in job_output() and not reports()


def test_ranks_without_a_working_mpi_are_told_what_to_pass(cluster):
    job = text_job()
    command = ["riffle", "run", job, "--samples", 8, "--dump", "rows"]
    # Open MPI 4 knows Slurm by these, and aborts. Without them it starts alone, as other MPIs do.
    unaware = ["env", "-u", "SLURM_NODELIST", "-u", "SLURM_JOBID", "-u", "SLURM_JOB_ID"]
    for program in command, [BUILD / "bin/example_trainer", job, "ckpt", 50]:
        done = cluster.attempt("srun", "--nodes=2", "--mpi=none", *unaware, *program)
        assert done.returncode != 0 and "pass `srun --mpi=pmix`" in done.stderr, done.stderr
        assert cluster.attempt("srun", "--nodes=2", "--mpi=none", *program).returncode != 0
    assert not list(Path().glob("rows.*")) and not Path("ckpt").exists()
    assert "pass `srun --mpi=pmix`" in cluster.attempt("srun", "--nodes=2", *command).stderr
    cluster.run("srun", "--nodes=2", "--mpi=pmix", *command)
    cluster.run("srun", "--ntasks=1", *command)


def test_all_is_installed():
    install = ["cmake", "--install", BUILD / "slurm", "--prefix", "prefix"]
    subprocess.run(install, check=True, capture_output=True)
    assert sorted(os.listdir("prefix/share/riffle/jobs")) == sorted(
        p.name for p in JOBS.glob("*.*")
    )
    for program in "bin/riffle-requeue", "bin/riffle-scale", "share/riffle/local-cluster":
        assert launch("--help", program=f"prefix/{program}").stdout.lower().startswith("usage: ")


@pytest.mark.parametrize("script", ["srun.sbatch", "mpirun.sbatch"])
def test_the_scripts_offer_a_disk_for_the_cache_and_no_memory(cluster, script):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", "."], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"the test's folder is on {kind}, which is no local disk")
    text_job(epochs=3)
    trainer = [BUILD / "bin/riffle", "run", "job.json", "--json"]
    for scratch in Path.cwd(), "/dev/shm":
        flags = [f"--export=ALL,SLURM_TMPDIR={scratch}", "--nodes=2", *ONE_RANK_A_NODE]
        cluster.await_end(cluster.submit(*flags, JOBS / script, *trainer))
    assert [report["cached_bytes"] > 0 for report in reports()] == [True, False]
