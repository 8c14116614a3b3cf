"""Finds out what the ranks of a launch run on."""

import json
import os
import platform
from pathlib import Path

from .programs import Failure, Record, run, this_program


def _field(path: str, name: str) -> str:
    pairs = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), "")


def of_this_rank() -> Record:
    return {
        # Not the host name: several Slurm nodes or containers may share one machine's cores.
        "machine": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "host": platform.node(),
        "cpus": sorted(os.sched_getaffinity(0)),
        "cpu": _field("/proc/cpuinfo", "model name") or platform.machine(),
        "memory_gib": round(int(_field("/proc/meminfo", "MemTotal").split()[0]) / 2**20),
        "kernel": f"Linux {platform.release()}",
        "load": round(os.getloadavg()[0], 2),
    }


def summarize(ranks: list[Record]) -> Record:
    return {
        "machines": len({rank["machine"] for rank in ranks}),
        "hosts": sorted({rank["host"] for rank in ranks}, key=lambda name: (len(name), name)),
        "cores": len({(rank["machine"], cpu) for rank in ranks for cpu in rank["cpus"]}),
        "cpu": ", ".join(sorted({rank["cpu"] for rank in ranks})),
        "memory_gib": min(rank["memory_gib"] for rank in ranks),
        "kernel": ", ".join(sorted({rank["kernel"] for rank in ranks})),
        "load": max(rank["load"] for rank in ranks),
    }


def of_launch(launcher: list[str], ranks: int, scratch: Path) -> Record:
    """Each rank writes a file, since launchers cut and mix long lines of output."""
    run([*launcher, this_program(), "probe", scratch])
    found = [json.loads(path.read_text()) for path in scratch.glob("rank-*")]
    if len(found) != ranks:
        raise Failure(f"{len(found)} of {ranks} ranks wrote to {scratch}; do all nodes share it?")
    return summarize(found)


def file_system_of(path: Path) -> str:
    return run(["findmnt", "--noheadings", "--output=FSTYPE", "--target", path]).stdout.split()[-1]
