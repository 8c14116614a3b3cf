"""Measurements on an imitated parallel file system. Every figure here is of a simulation."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from .programs import (
    SEQ_LEN,
    Record,
    as_flags,
    find,
    generate,
    mpirun,
    report_of,
    run,
    say,
    write_json,
    write_random_tokens,
)

BATCH = 8
TWO_MS = ["--read-ms=2", "--open-ms=2"]
CAPPED = [*TWO_MS, "--per-second=4000"]


def _prepare(scratch: Path, name: str, samples: int, shards: int = 0) -> None:
    (scratch / name).mkdir()
    source = {"path": name, "dtype": "uint16"} if shards else {"path": name}
    write_json(scratch / f"{name}.json", {"seq_len": SEQ_LEN, "batch": BATCH, "sources": [source]})
    for shard in range(shards):
        write_random_tokens(scratch / name / f"{shard}.bin", samples * SEQ_LEN // shards)
    if not shards:
        generate(scratch / name / "tokens.h5", samples * SEQ_LEN)


def _riffle_run(name: str, samples: int, **settings: object) -> list[object]:
    flags = ["--json", f"--samples={samples}", *as_flags(settings)]
    return [find("riffle"), "run", f"{name}.json", *flags]


def _slow(name: str, options: list[str]) -> list[str]:
    return [find("riffle-slowfs"), *options, name]


def _counts(errors: str) -> list[Record]:
    """What each riffle-slowfs printed as it ended."""
    return [json.loads(line) for line in errors.splitlines() if line.startswith('{"opens"')]


def _median(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]


def _wait_share(scratch: Path, engine: str, step_ms: int, seconds: float) -> float:
    ranks, warm_up, steps = 2, max(1, round(20 * seconds)), max(1, round(seconds * 1000 / step_ms))
    command = _riffle_run("one", (warm_up + steps) * BATCH * ranks, engine=engine)
    pace = [f"--step-ms={step_ms}", f"--warm-up={warm_up}"]
    done = run([*_slow("one", TWO_MS), *mpirun(ranks), *command, *pace], scratch)
    return float(report_of(done)["wait_share"])


def _blocks_share(scratch: Path, samples: int) -> float:
    """One epoch on one rank, opening included, against one reader that asks for 1 MiB at a time."""
    began = time.monotonic()
    run([*_slow("one", TWO_MS), "dd", "if=one/tokens.h5", "of=/dev/null", "bs=1M"], scratch)
    straight = time.monotonic() - began
    command = _riffle_run("one", samples, shuffle="blocks")
    report = report_of(run([*_slow("one", TWO_MS), *command], scratch))
    return straight / float(report["seconds"] + report["open_seconds"])


def _cache_against_none(scratch: Path, samples: int) -> dict[str, float]:
    """One pass on 4 ranks, opening included, with caches for all of the corpus and for half."""
    ranks, found = 4, []
    half = max(samples * SEQ_LEN // ranks, 1 << 20)
    for settings in {"cache": "none"}, {"cache": "memory"}, {"cache": "memory", "cache_size": half}:
        command = _riffle_run("one", samples, **settings)
        done = run([*_slow("one", CAPPED), *mpirun(ranks), *command], scratch)
        report = report_of(done)
        found.append((report["seconds"] + report["open_seconds"], _counts(done.stderr)[0]["reads"]))
    (seconds, reads), (cached_seconds, cached_reads), (_, half_reads) = found
    return {
        "rate": seconds / cached_seconds,
        "reads": 100 * cached_reads / reads,
        "half": 100 * half_reads / reads,
    }


def targets(scratch: Path, scale: float, repeats: int) -> list[Record]:
    """With 2 ms of latency and no page cache."""
    samples = max(1, round(32768 * scale))
    _prepare(scratch, "one", samples)
    rows = []
    for engine, step_ms, target in (
        ("direct", 20, "under 1"),
        ("collective", 20, "under 1"),
        ("direct", 5, "under 1"),
        ("collective", 5, "none"),
    ):
        figure = f"wait at {step_ms} ms steps, {engine}, 2 ranks, % of the run"
        say(figure)
        runs = [100 * _wait_share(scratch, engine, step_ms, 5 * scale) for _ in range(repeats)]
        rows.append((figure, runs, target))
    runs = [100 * _blocks_share(scratch, samples) for _ in range(repeats)]
    rows.append(("blocks, % of reading straight through", runs, "70 or more"))
    say("one pass with a cache and without")
    passes = [_cache_against_none(scratch, samples) for _ in range(repeats)]
    for key, figure, target in (
        ("rate", "4,000 requests a second, 4 ranks: a cache, times the rate of none", "10 or more"),
        ("reads", "the same, % of the requests", "2 or less"),
        ("half", "the same with caches for half of the corpus", "55 or less"),
    ):
        rows.append((figure, [each[key] for each in passes], target))
    return [
        {"figure": name, "median": _median(runs), "least": min(runs), "most": max(runs)}
        | {"target": target}
        for name, runs, target in rows
    ]


class Storage(NamedTuple):
    name: str
    data: str
    shared: list[str] | None = None  # options of one layer for all ranks
    own: list[str] | None = None  # or of one for each rank, as a node has its own cache


STORAGES = [
    Storage("local, cached", "one"),
    Storage("2 ms", "one", shared=TWO_MS),
    Storage("2 ms, 4,000 requests a second", "one", shared=CAPPED),
    Storage("2 ms, 128 shards, 10 ms opens", "shards", shared=["--read-ms=2", "--open-ms=10"]),
    Storage(
        "a cache and 1,000 requests a second for each rank, 8 epochs",
        "small",
        own=[*TWO_MS, "--per-second=1000", "--page-cache"],
    ),
]


def _compare_one(scratch: Path, storage: Storage, ranks: int, command: list[object]) -> Record:
    outer = _slow(storage.data, storage.shared) if storage.shared else []
    inner = _slow(storage.data, storage.own) if storage.own else []
    done = run([*outer, *mpirun(ranks), *inner, *command], scratch)
    counts = _counts(done.stderr)
    report = report_of(done)
    return {
        "Mtok/s": report["tokens_per_second"] / 1e6,
        "opens": sum(count["opens"] for count in counts) if counts else None,
        "reads": sum(count["reads"] for count in counts) if counts else None,
        "MB": sum(count["bytes"] for count in counts) / 1e6 if counts else None,
    }


def compare(scratch: Path, scale: float, ranks: int) -> list[Record]:
    """Both engines and shuffles, taking batches as fast as they come: two windows of `blocks`."""
    samples = max(512, round(16384 * scale))
    _prepare(scratch, "one", 4 * samples)
    _prepare(scratch, "shards", 4 * samples, shards=128)
    _prepare(scratch, "small", samples // 8)
    rows = []
    for storage in STORAGES:
        say(storage.name)
        for shuffle in "global", "blocks":
            for engine in "direct", "collective":
                command = _riffle_run(storage.data, samples, engine=engine, shuffle=shuffle)
                figures = _compare_one(scratch, storage, ranks, command)
                rows.append(
                    {"storage": storage.name, "shuffle": shuffle, "engine": engine} | figures
                )
    return rows
