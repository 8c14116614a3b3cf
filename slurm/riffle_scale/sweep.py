"""Measures the points of a sweep that have no result yet."""

import shutil
import statistics
import tempfile
import time
import zlib
from dataclasses import asdict
from pathlib import Path

from . import hardware, launch, results
from .launch import Launch
from .plan import Folder, Plan, Point
from .programs import (
    SEQ_LEN,
    BadUsage,
    Failure,
    Record,
    as_flags,
    find,
    generate,
    report_of,
    run,
    say,
    write_json,
    write_whole,
)


def _riffle_run(folder: Folder, plan: Plan, settings: Record) -> list[object]:
    config = plan.config or folder.settings_file
    overrides = [f"--set={text}" for text in plan.set]
    # Every rank is a replica, and the journal of a real run is left alone.
    fixed = {"layout": "{}", "epochs": "endless", "journal": "journal.jsonl", **settings}
    return [find("riffle"), "run", config, "--json", *overrides, *as_flags(fixed)]


def _measure_once(
    folder: Folder, plan: Plan, point: Point, launcher: list[str], repeat: int
) -> Record:
    batch, warm_up = plan.batch_at(point), plan.steps // 10
    step_samples = batch * point.nodes * plan.ranks_per_node
    settings = {"engine": point.engine, "shuffle": point.shuffle, "batch": batch}
    settings["cache"] = point.cache
    # A seed of its own, or a run would find the last one's samples in the caches.
    settings["seed"] = zlib.crc32(f"{point.name}-{repeat}".encode())
    if point.group_size:
        settings["group_size"] = point.group_size
    command = [*launcher, *_riffle_run(folder, plan, settings), "--ckpt=ckpt"]
    steps = warm_up + plan.steps
    pace = [f"--step-ms={plan.step_ms * batch / plan.batch:.3f}", f"--warm-up={warm_up}"]
    with tempfile.TemporaryDirectory(dir=folder.path, prefix=f".scratch-{point.nodes}-") as name:
        first = report_of(run([*command, *pace, f"--samples={steps * step_samples}"], Path(name)))
        again = report_of(run([*command, f"--samples={(steps + 1) * step_samples}"], Path(name)))
    if first["ended"]:
        raise Failure("the stream ended early; take `epochs` out of the sources, or lower --steps")
    return {"seed": settings["seed"], "run": first, "resume": again}


def _measure_point(folder: Folder, plan: Plan, point: Point, launcher: list[str]) -> Record:
    repeats = [_measure_once(folder, plan, point, launcher, n) for n in range(plan.repeats)]
    return {
        "batch": plan.batch_at(point),
        "repeats": repeats,
        "settings": Path(plan.config or folder.settings_file).read_text("utf-8", "replace"),
        "time": time.strftime("%F %T %Z"),
    }


def _describe_job(folder: Folder, plan: Plan, nodes: int, launcher: list[str]) -> Record:
    """Asks the ranks, since the node that starts them may have other libraries and CPUs."""
    with tempfile.TemporaryDirectory("", f".scratch-{nodes}-", folder.path) as name:
        machines = hardware.of_launch(launcher, nodes * plan.ranks_per_node, Path(name))
    versions = report_of(run([*launcher, find("riffle"), "--version", "--json"]))
    return {"hardware": machines, "versions": versions}


def measure(folder: Folder, nodes: int) -> None:
    """A point that fails keeps its error, and is tried again by the next sweep."""
    plan = folder.plan()
    launcher = Launch(**folder.saved()["launch"]).prefix(nodes, plan.ranks_per_node)
    for left_over in folder.path.glob(f".scratch-{nodes}-*"):
        shutil.rmtree(left_over, ignore_errors=True)
    job = None
    for point in (point for point in folder.missing() if point.nodes == nodes):
        try:
            job = job or _describe_job(folder, plan, nodes, launcher)
            result = _measure_point(folder, plan, point, launcher)
        except Failure as failure:
            write_whole(folder.error_file(point), str(failure))
            say(f"{point.name}: {failure}")
            continue
        write_json(folder.result_file(point), result | job)
        folder.error_file(point).unlink(missing_ok=True)
        rate = statistics.median(each["run"]["tokens_per_second"] for each in result["repeats"])
        say(f"{point.name}: {rate / 1e6:.4g} million tokens a second")


def _merge_with_saved(folder: Folder, wanted: Record, how: Record) -> tuple[Plan, Launch]:
    """The options that the folder has saved, overridden by those on the command line."""
    saved: Record = {"plan": {}, "launch": {}}
    if folder.plan_file.exists():
        saved = {"plan": asdict(folder.plan()), "launch": folder.saved()["launch"]}
        has_results = len(folder.missing()) < len(folder.plan().points())
        for key, value in wanted.items():
            if saved["plan"][key] != value and (has_results or key == "tokens"):
                raise BadUsage(
                    f"{folder.path} holds a sweep with --{key.replace('_', '-')} "
                    f"{saved['plan'][key]}; leave that out to go on, or take another folder"
                )
    elif folder.path.exists() and any(folder.path.iterdir()):
        raise BadUsage(f"{folder.path} holds other files; take a new or an empty folder")
    default = {"launcher": "sbatch" if shutil.which("sbatch") else "mpirun"}
    return Plan(**{**saved["plan"], **wanted}), Launch(**{**default, **saved["launch"], **how})


def _prepare(folder: Folder, plan: Plan, how: Launch) -> None:
    how.check(max(plan.nodes))
    if plan.config and not Path(plan.config).is_file():
        raise BadUsage(f"{plan.config}: no such file of settings")
    (folder.path / "points").mkdir(parents=True, exist_ok=True)
    write_json(folder.plan_file, {"plan": asdict(plan), "launch": asdict(how)})
    if not plan.config and not folder.data_file.exists():
        say(f"writing {plan.tokens:,} random tokens to {folder.data_file}")
        settings = {"seq_len": SEQ_LEN, "sources": [{"path": folder.data_file.name}]}
        write_json(folder.settings_file, settings)
        generate(folder.data_file, plan.tokens)


def sweep(folder: Folder, wanted: Record, how: Record, wait: bool) -> int:
    plan, chosen = _merge_with_saved(folder, wanted, how)
    _prepare(folder, plan, chosen)
    sizes = sorted({point.nodes for point in folder.missing()})
    if chosen.launcher == "mpirun":
        for nodes in sizes:
            measure(folder, nodes)
    else:
        launch.submit(folder, chosen, sizes, plan.ranks_per_node)
        if not wait:
            say(f"when the jobs have ended: riffle-scale report {folder.path}")
            return 0
        launch.await_jobs(folder)
    return results.write(folder)
