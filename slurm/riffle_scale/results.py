"""Gathers a sweep's points into CSV, JSON, plots and a page."""

import csv
import io
import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from . import caveats, figures, hardware, page
from .plan import Folder, Plan, Point
from .programs import Failure, Record, read_json, say, write_json, write_whole

# What each column's name ends in, and how it is chosen among the repeats.
SPREAD: dict[str, Callable[[list[float]], float]] = {
    "": statistics.median,
    "_lowest": min,
    "_highest": max,
}


def _measures(repeat: Record) -> Record:
    run = repeat["run"]
    taken = ["tokens_per_second", "wait_median_seconds", "wait_p99_seconds", "wait_seconds"]
    taken += ["wait_share", "open_seconds", "save_seconds"]
    return {
        **{key: run[key] for key in taken},
        "restore_seconds": repeat["resume"]["restore_seconds"],
        **{
            f"{name}_per_rank_{end}": run["per_rank"][key][end]
            for name, key in (("bytes", "bytes_read"), ("requests", "ranges_read"))
            for end in ("min", "max")
        },
    }


def _row(plan: Plan, point: Point, result: Record) -> Record:
    ranks, cores = result["repeats"][0]["run"]["ranks"], result["hardware"]["cores"]
    repeats = [_measures(repeat) for repeat in result["repeats"]]
    row = {
        **asdict(point),
        "ranks": ranks,
        "cores": cores,
        "oversubscribed": ranks > cores,
        "batch": result["batch"],
        "steps": plan.steps,
        "repeats": len(repeats),
    }
    for end, choose in SPREAD.items():
        row["efficiency" + end] = None
        row |= {key + end: choose([each[key] for each in repeats]) for key in repeats[0]}
    return row


def _add_efficiency(rows: list[Record]) -> None:
    """Throughput per rank, over the median of the smallest job with the same settings."""
    smallest: dict[tuple[object, ...], float] = {}
    for row in sorted(rows, key=lambda row: row["nodes"]):
        series = row["scaling"], row["engine"], row["shuffle"], row["group_size"], row["cache"]
        base = smallest.setdefault(series, row["tokens_per_second"] / row["ranks"])
        for end in SPREAD:
            row["efficiency" + end] = row["tokens_per_second" + end] / row["ranks"] / base


def _sources(result: Record) -> list[Record]:
    keys = "name", "packing", "files", "tokens", "stored_bytes"
    return [{key: each[key] for key in keys} for each in result["repeats"][0]["run"]["sources"]]


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())


def _read_point(folder: Folder, plan: Plan, point: Point) -> Record:
    result = read_json(folder.result_file(point))
    try:
        kept = {key: result[key] for key in ("time", "hardware", "versions", "settings")}
        return {**kept, "row": _row(plan, point, result), "sources": _sources(result)}
    except (LookupError, TypeError):
        raise Failure(
            f"{folder.result_file(point)} is damaged, or from an older riffle-scale; delete it, "
            "and run the sweep again"
        ) from None


def gather(folder: Folder) -> Record:
    plan, missing = folder.plan(), folder.missing()
    found = [_read_point(folder, plan, point) for point in plan.points() if point not in missing]
    rows = [point["row"] for point in found]
    _add_efficiency(rows)
    errors = {point.name: folder.error_file(point) for point in missing}
    by_size = sorted(found, key=lambda point: point["row"]["nodes"])
    sizes = [sum(source["stored_bytes"] for source in point["sources"]) for point in found]
    results = {
        "plan": asdict(plan),
        "launcher": folder.saved()["launch"]["launcher"],
        "file_system": hardware.file_system_of(folder.path),
        "measured": max((point["time"] for point in found), default=None),
        "hardware": {str(point["row"]["nodes"]): point["hardware"] for point in by_size},
        # Each is a list, since a sweep can take days, and what it uses may change meanwhile.
        **{key: _distinct(p[key] for p in found) for key in ("versions", "settings", "sources")},
        "corpus_bytes": min(sizes, default=None),
        "points": rows,
        "missing": {
            name: path.read_text(encoding="utf-8") if path.exists() else "not measured yet"
            for name, path in errors.items()
        },
    }
    return {**results, "warnings": caveats.of(results)}


def _as_csv(rows: list[Record]) -> str:
    text = io.StringIO()
    if rows:
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return text.getvalue()


def write(folder: Folder) -> int:
    """Returns the exit status: 1 if points are missing."""
    results = gather(folder)
    write_json(folder.path / "results.json", results)
    write_whole(folder.path / "results.csv", _as_csv(results["points"]))
    plots = figures.draw(results)
    for name, svg in plots.items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        write_whole(folder.path / name, svg)
    write_whole(folder.path / "report.html", page.render(results, plots))
    for warning in results["warnings"]:
        say(f"warning: {warning}")
    print(folder.path / "report.html")
    if missing := results["missing"]:
        name, cause = next(iter(missing.items()))
        say(f"{len(missing)} point(s) are missing. The first is {name}: {cause}")
        say(f"to go on: riffle-scale sweep {folder.path}")
    return 1 if missing else 0
