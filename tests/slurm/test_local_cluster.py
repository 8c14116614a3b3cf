"""slurm/local-cluster keeps to itself."""

import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import LOCAL_CLUSTER, skip_if_it_cannot_start, until
from driver import HANG_SECONDS


def processes_of(folder):
    """All that a cluster starts has its folder in the environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"RIFFLE_CLUSTER={folder}\0".encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


def test_it_runs_a_command_on_four_nodes_and_leaves_nothing():
    script = """echo $RIFFLE_CLUSTER; cat; srun -N4 hostname | sort; ip -o link | wc -l
        sbatch --quiet --output=/dev/null --wrap 'setsid sleep 999 & wait'; exit 7"""
    # What a user's shell has set for the site's Slurm must not reach this one.
    Path("site.conf").write_text("not a setting\n")
    env = {**os.environ, "SLURM_CONF": "site.conf", "SLURM_PARTITION": "gpu", "SLURM_JOB_ID": "9"}
    hosts = Path("/etc/hosts").read_text()
    command = [LOCAL_CLUSTER, "bash", "-c", script]
    done = subprocess.run(
        command, input="in\n", env=env, capture_output=True, text=True, timeout=HANG_SECONDS
    )
    skip_if_it_cannot_start(done.returncode, done.stderr)
    folder, *rest = done.stdout.split()
    assert (done.returncode, rest) == (7, ["in", "n1", "n2", "n3", "n4", "1"]), done.stderr
    assert not Path(folder).exists() and not processes_of(folder)
    assert os.listdir() == ["site.conf"] and Path("/etc/hosts").read_text() == hosts


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_a_signal(number):
    command = [LOCAL_CLUSTER, "sh", "-c", "echo $RIFFLE_CLUSTER; exec sleep 9999"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job inherits SIGINT as ignored.
    hear = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, start_new_session=True, preexec_fn=hear, **pipes) as started:
        folder = started.stdout.readline().strip()
        if not folder:
            skip_if_it_cannot_start(started.wait(), started.stderr.read())
        assert len(processes_of(folder)) > 6
        # A terminal sends SIGINT to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(started.pid, number)
        assert started.wait(timeout=HANG_SECONDS) != 0
    until(lambda: not processes_of(folder))
    if number == signal.SIGKILL:
        os.rmdir(folder)  # which fails unless it is empty
    assert not Path(folder).exists()


def test_it_says_why_it_cannot_start():
    Path("bin").mkdir()
    Path("bin/unshare").write_text("#!/bin/sh\necho 'unshare: not permitted' >&2; exit 1\n")
    Path("bin/unshare").chmod(0o755)
    env = {**os.environ, "PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
    done = subprocess.run([LOCAL_CLUSTER, "touch", "ran"], env=env, capture_output=True, text=True)
    assert done.returncode == 125 and not Path("ran").exists()
    assert "not permitted" in done.stderr or "is missing; on Debian, install" in done.stderr


def test_no_rank_passes_a_fence_before_the_last_has_come(cluster):
    """MPI_Init ends with a fence like MPI_Finalize's, and a rank that it leaves behind crashes."""
    Path("late.c").write_text("""#include <mpi.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int rank;
            MPI_Init(NULL, NULL);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            if (rank == 0) sleep(2), fopen("came", "w");
            MPI_Finalize();
            puts(access("came", F_OK) ? "early" : "waited");
        }""")
    subprocess.run(["mpicc", "late.c", "-o", "late"], check=True)
    assert cluster.run("srun", "-N4", "--mpi=pmix", "./late").split() == ["waited"] * 4
