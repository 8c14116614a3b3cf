"""Runs one command of riffle-scale."""

import json
import signal
import tempfile
import uuid
from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from . import hardware, model, options, results, storage, sweep
from .launch import Launch
from .plan import Folder, Plan
from .plots import number
from .programs import BadUsage, Failure, Record, say, write_json


def _given(arguments: Namespace, kind: Any) -> Record:
    values = {field.name: getattr(arguments, field.name) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def _print_table(rows: list[Record]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, int | float):
            return number(value)
        return "" if value is None else str(value)

    lines = [list(rows[0]), ["---"] * len(rows[0]), *([*map(cell, row.values())] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")


def _print(arguments: Namespace, headline: str, facts: Record, **tables: list[Record]) -> None:
    if arguments.json:
        print(json.dumps(facts | tables))
        return
    print(headline)
    for rows in filter(None, tables.values()):
        _print_table(rows)


def _measure_storage(arguments: Namespace) -> None:
    machine = hardware.summarize([hardware.of_this_rank()])
    with tempfile.TemporaryDirectory(prefix="riffle-scale-", dir=arguments.dir) as name:
        if arguments.command == "targets":
            rows = storage.targets(Path(name), arguments.scale, arguments.runs)
        else:
            rows = storage.compare(Path(name), arguments.scale, arguments.ranks)
    headline = "Simulated storage, on {cores} cores of {cpu}, with a load of {load} before."
    facts = {"simulated": True, "hardware": machine}
    _print(arguments, headline.format(**machine), facts, figures=rows)


def _planning(job: model.Job, path: Path) -> list[Record]:
    try:
        return model.planning(job, json.loads(path.read_bytes())["planning"])
    except (ValueError, LookupError, TypeError):
        raise BadUsage(f"{path} is not from `riffle bench --parts planning --json`") from None


def _project(arguments: Namespace) -> None:
    job = model.Job(**_given(arguments, model.Job))
    if job.gpus % job.gpus_per_replica:
        raise BadUsage(f"--gpus-per-replica {job.gpus_per_replica} does not divide {job.gpus} GPUs")
    days = job.tokens / job.tokens_per_second / 86400
    headline = (
        f"A projection, not a measurement: {job.tokens:.3g} tokens "
        f"({number(job.tokens * job.token_bytes / 1e12)} TB) in {job.files:,} files on "
        f"{job.gpus:,} GPUs take {number(days)} days, "
        f"at {number(job.tokens_per_second / 1e6)} million tokens a second "
        f"and {number(job.step_seconds)} s a step."
    )
    ways = [(e, s) for s in ("global", "blocks") for e in ("direct", "collective")]
    _print(
        arguments,
        headline,
        {"projection": True, "job": asdict(job), "days": days},
        load=[model.load(job, *way) for way in ways],
        start_up=[model.start_up(job)],
        metadata=[model.metadata(job, engine) for engine in ("direct", "collective")],
        planning=_planning(job, arguments.planning) if arguments.planning else [],
    )


def _run(arguments: Namespace) -> int:
    if arguments.command == "project":
        _project(arguments)
    elif arguments.command in ("targets", "compare"):
        _measure_storage(arguments)
    elif arguments.command == "probe":
        write_json(arguments.folder / f"rank-{uuid.uuid4()}", hardware.of_this_rank())
    elif arguments.command == "measure":
        sweep.measure(Folder(arguments.folder), arguments.nodes)
    elif arguments.command == "report":
        return results.write(Folder(arguments.folder))
    else:
        plan, launch = _given(arguments, Plan), _given(arguments, Launch)
        return sweep.sweep(Folder(arguments.folder.resolve()), plan, launch, not arguments.no_wait)
    return 0


def main() -> int:
    arguments = options.parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments)
    except (Failure, OSError) as failure:
        say(str(failure))
        return getattr(failure, "status", 1)
    except KeyboardInterrupt:
        going_on = "; submitted jobs go on, and so does the same command" * (
            arguments.command == "sweep"
        )
        say(f"interrupted{going_on}")
        return 130
