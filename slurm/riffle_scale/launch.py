"""How a sweep's ranks are started: in a Slurm job for each node count, or by mpirun."""

import getpass
import hashlib
import os
import shlex
import time
from dataclasses import dataclass, field

from .plan import Folder
from .programs import BadUsage, Failure, mpirun, run, say, this_program

POLL_SECONDS_MAX = 30


@dataclass
class Launch:
    """How ranks are started. Unlike the plan, this may change when a sweep is resumed."""

    launcher: str
    mpi: str = "pmix"
    cpus_per_rank: int = 2
    sbatch: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)

    def check(self, most_nodes: int) -> None:
        if self.launcher == "sbatch" and self.hosts:
            raise BadUsage("--hosts is for --launcher mpirun; for Slurm, --sbatch=--nodelist=...")
        if self.hosts and len(self.hosts) < most_nodes:
            raise BadUsage(f"--hosts names {len(self.hosts)}, but --nodes goes to {most_nodes}")

    def prefix(self, nodes: int, ranks_per_node: int) -> list[str]:
        ranks = nodes * ranks_per_node
        if self.launcher == "sbatch":
            size = [f"--ntasks={ranks}", f"--cpus-per-task={self.cpus_per_rank}"]
            return ["srun", f"--mpi={self.mpi}", *size, "--cpu-bind=cores", "--kill-on-bad-exit"]
        if not self.hosts:
            return mpirun(ranks)
        slots = ",".join(f"{host}:{ranks_per_node}" for host in self.hosts[:nodes])
        return [*mpirun(ranks), "--host", slots]


def _job_name(folder: Folder) -> str:
    return "riffle-scale-" + hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:8]


def _queued_sizes(folder: Folder) -> set[int]:
    ours = [f"--user={getpass.getuser()}", f"--name={_job_name(folder)}"]
    return set(map(int, run(["squeue", "--noheader", "--format=%k", *ours]).stdout.split()))


def submit(folder: Folder, launch: Launch, sizes: list[int], ranks_per_node: int) -> None:
    queued = _queued_sizes(folder)
    for nodes in sizes:
        if nodes in queued:
            continue
        script = shlex.join(["exec", this_program(), "measure", str(folder.path), str(nodes)])
        options = {
            "job-name": _job_name(folder),
            "comment": nodes,
            "dependency": "singleton",  # one at a time, or they would measure each other
            "nodes": nodes,
            "ntasks-per-node": ranks_per_node,
            "cpus-per-task": launch.cpus_per_rank,
            "chdir": folder.path,
            "output": f"job-{nodes}.log",
            "open-mode": "append",
            "wrap": script,
        }
        flags = [f"--{key}={value}" for key, value in options.items()]
        job = run(["sbatch", "--parsable", *launch.sbatch, *flags]).stdout.strip()
        say(f"job {job} measures on {nodes} node(s)")


def await_jobs(folder: Folder) -> None:
    """Polls more and more rarely, to spare the controller, which may also be away for a while."""
    began, failures = time.monotonic(), 0
    while True:
        try:
            if not _queued_sizes(folder):
                return
            failures = 0
        except Failure:
            if (failures := failures + 1) == 10:
                raise
        time.sleep(min(0.5 + (time.monotonic() - began) / 20, POLL_SECONDS_MAX))
