"""The command line."""

import argparse
import math
import os
from collections.abc import Callable
from dataclasses import fields
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from .launch import Launch
from .model import Job
from .plan import Plan

SUFFIXES = {suffix: 1000 ** (i + 1) for i, suffix in enumerate("KMGT")}
SUFFIXES |= {suffix + "I": 1024 ** (i + 1) for i, suffix in enumerate("KMGT")}

EXAMPLES = """examples:
  riffle-scale sweep out --nodes 1,4,16,64 --ranks-per-node 4 --sbatch=--time=30
  riffle-scale sweep out --config train.yaml --step-ms 200 --group-sizes 64,256
  riffle-scale sweep out       # goes on after an interruption
"""


def count(text: str) -> int:
    digits = text.upper().rstrip("KMGTI")
    try:
        value = Decimal(digits) * {"": 1, **SUFFIXES}[text.upper()[len(digits) :]]
        if 1 <= value < 2**63 and value == int(value):
            return int(value)
    except (InvalidOperation, ArithmeticError, KeyError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is no count, such as 4, 1e9, 2T or 64Mi")


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("the list is empty")
    return list(dict.fromkeys(names))


def _counts(text: str) -> list[int]:
    return sorted(set(map(count, _names(text))))


def _caches(text: str) -> list[str]:
    names = [name if "/" in name else name.lower() for name in _names(text)]
    folders = [name for name in names if name not in ("none", "memory")]
    if len(folders) > 1 or not all(map(os.path.isabs, folders)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is no list of none, memory and one absolute folder"
        )
    return list(dict.fromkeys(names))


def _some_of(*choices: str) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if set(_names(text.lower())) - set(choices):
            raise argparse.ArgumentTypeError(f"{text!r} is no list of {', '.join(choices)}")
        return _names(text.lower())

    return parse


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    defaults = vars(Plan()) | vars(Launch(""))

    def add(name: str, kind: Any, shape: str, meaning: str, **more: Any) -> None:
        """Gives argparse no default, so that a resumed sweep can tell which flags were given."""
        value = defaults[name.replace("-", "_")]
        shown = ",".join(map(str, value)) if isinstance(value, list) else value
        meaning += f" (default: {shown})" if shown else ""
        parser.add_argument(f"--{name}", type=kind, metavar=shape, help=meaning, **more)

    parser.add_argument("folder", type=Path, help="for the results, on a shared file system")
    add("config", os.path.abspath, "FILE", "your settings and data; else tokens are generated")
    add("tokens", count, "N", "how many tokens to generate")
    add("set", str, "KEY=VALUE", "override a setting", action="append")
    add("nodes", _counts, "LIST", "node counts")
    add("ranks-per-node", count, "N", "ranks on each node")
    add("scalings", _some_of("strong", "weak"), "LIST", "a fixed global batch, or a fixed batch")
    add("engines", _some_of("collective", "direct"), "LIST", "engines")
    add("shuffles", _some_of("global", "blocks", "none"), "LIST", "shuffle modes")
    add("group-sizes", _counts, "LIST", "of the collective engine")
    add("caches", _caches, "LIST", "values of `cache`: none, memory, a folder on each node")
    add("batch", count, "N", "samples a rank a step; under strong scaling, in the largest job")
    add("steps", count, "N", "steps to time, after a tenth as many of warm-up")
    add("step-ms", amount, "MS", "the trainer's time for --batch samples")
    add("repeats", count, "N", "runs of each point, for its median and spread")
    add("launcher", str, "NAME", "sbatch if there is one, or mpirun", choices=["sbatch", "mpirun"])
    add("mpi", str, "NAME", "srun's --mpi")
    add("cpus-per-rank", count, "N", "srun's --cpus-per-task")
    add("sbatch", str, "FLAG", "for sbatch, as in --sbatch=--partition=gpu", action="append")
    add("hosts", _names, "LIST", "mpirun's nodes; else all ranks run on this machine")
    parser.add_argument("--no-wait", action="store_true", help="submit the jobs, and return")


def _add_storage(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, default=Path(), help="where to put 1 GB for a while")
    parser.add_argument("--scale", type=amount, default=1, help="of data and run times (1)")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="riffle-scale",
        description="Measures how Riffle scales.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_sweep(command("sweep", "run strong and weak scaling sweeps, and write a report"))
    command("report", "write a sweep's report from what it has").add_argument("folder", type=Path)
    targets = command("targets", "measure waits, `blocks` and the cache on imitated slow storage")
    compare = command("compare", "compare engines and shuffles on imitated slow storage")
    _add_storage(targets)
    _add_storage(compare)
    targets.add_argument("--runs", type=count, default=3, help="of each figure (default: 3)")
    compare.add_argument("--ranks", type=count, default=4, help="(default: 4)")
    project = command("project", "project a large job's load on file system and network")
    for field in fields(Job):
        flag, meaning = f"--{field.name.replace('_', '-')}", f"(default: {field.default:,})"
        project.add_argument(flag, type=count, default=field.default, metavar="N", help=meaning)
    project.add_argument(
        "--planning", type=Path, metavar="FILE", help="from riffle bench --parts planning --json"
    )
    for prints in targets, compare, project:
        prints.add_argument("--json", action="store_true", help="print one object")

    # Not for users: a sweep starts these on the nodes.
    measure = commands.add_parser("measure")
    measure.add_argument("folder", type=Path)
    measure.add_argument("nodes", type=count)
    commands.add_parser("probe").add_argument("folder", type=Path)
    return top
