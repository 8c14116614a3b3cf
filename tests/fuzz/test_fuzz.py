"""Runs each libFuzzer target from seeds that h5py, NumPy and `riffle run` write.

RIFFLE_BUILD is the plain build, and its folder `fuzz` one by clang with fuzzer-no-link. A run is
seeded and short, unless FUZZ_SECONDS gives each target that long.
"""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import formats  # noqa: E402
from driver import BUILD, riffle  # noqa: E402

DOCUMENTS = np.split(np.arange(150), [3, 3, 4, 50, 61, 90, 99, 120])
SCHEDULE = [{"at_tokens": 200, "weights": {"a": 1, "b": 2}}]


def write_job(name, sources, **more):
    job = {"seq_len": 16, "batch": 4, "read_ahead": 0, "sources": sources, **more}
    Path(name).write_text(json.dumps(job))


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = {"name": "a", "path": formats.npy("a.npy", DOCUMENTS)}
    b = {"name": "b", "path": formats.megatron("m", DOCUMENTS, sentences=2), "packing": "best_fit"}
    d = {"path": formats.datatrove("d", DOCUMENTS), "packing": "documents"}
    write_job("megatron.json", [b])
    write_job("datatrove.json", [d])
    write_job("exclude.json", [{**b, "bos": 200, "exclude": "list.jsonl"}])
    write_job("first.json", [a, b, {**a, "name": "gone"}], schedule=SCHEDULE)
    write_job("job.json", [a, {**b, "epochs": 4}], schedule=SCHEDULE, control="control.yaml")
    write_job("replay.json", [a, b], journal="journal.jsonl", replay=True)


def read(*paths):
    return [Path(path).read_bytes() for path in paths]


def header():
    np.save("rows.npy", np.ones((3, 4), ">i4"))
    new = formats.npy("new.npy", DOCUMENTS, "u1", (3, 0))
    return read("a.npy", "rows.npy", new, formats.llmc("llmc.bin", DOCUMENTS[:1]))


def tree():
    """Each file's object header is copied to its start. The last tree has two levels."""
    for shape, chunks in [((160,), (16,)), ((32, 4), (16, 2)), ((140,), (2,))]:
        with h5py.File("t.h5", "w") as file:
            data = file.create_dataset("t", data=np.ones(shape, "u1"), chunks=chunks)
            at = h5py.h5o.get_info(data.id).addr
        (whole,) = read("t.h5")
        yield whole[at : at + 256] + whole[256:]


def filters():
    gzip = {"compression": "gzip", "shuffle": True, "fletcher32": True}
    for codes, options in [([2, 1, 3, 0], gzip), ([4, 0, 0, 0], {"compression": "lzf"})]:
        with h5py.File("t.h5", "w") as file:
            data = file.create_dataset("t", data=np.arange(99, dtype="u2") % 5, **options)
            yield struct.pack("<6BH", *codes, 0, 1, 198) + data.id.read_direct_chunk((0,))[1]


def settings():
    typed = b"""seq_len: 4Ki\nlayout: {tp: 2}\nmpi_hints: {a: b}\nsources:
  - &a {name: a, path: [x, ~/y], weight: 1e-3, range: [0, 0.5], dtype: uint16, eos: 1_0}
  - {<<: *a, name: b, packing: documents, bos: 3}\n"""
    return [typed, *read("job.json", "replay.json")]


def value():
    return [
        b"seed=1e3\nsources.a.weight=0.5\nsources.b.weight=2\nread_ahead=64 MiB\ntimeout=0.5",
        b"layout={tp: 2}\nlayout.cp=2\nmpi_hints.a=b\nsources.0.range=[0, .5]\nshuffle=Blocks",
        b"schedule=[{at_tokens: 2T, weights: {a: 1}}]\nsources=[{name: a, path: x}]",
    ]


def run_with_changes():
    riffle("run", "first.json", "--ckpt", "c", "--samples", 8)
    Path("control.yaml").write_text("weights: {a: 2, b: 7}")
    riffle("run", "job.json", "--ckpt", "c", "--samples", 12)
    riffle("run", "job.json", "--ckpt", "c", "--samples", 16)


def checkpoint():
    run_with_changes()
    for text in read(*sorted(Path("c").glob("step-*/rank-0.json"))):
        saved = json.loads(text)
        saved["state"]["skips"] = [{"first": 20, "count": 2}]
        yield from (text, json.dumps(saved).encode())


def journal():
    run_with_changes()
    lines = [json.loads(line) for line in Path("c/journal.jsonl").read_text().splitlines()]
    skip = {"event": "skip", "position": 16, "first": 18, "count": 2, "id": "1"}
    lines.append({**skip, "parent": lines[-1]["id"]})
    return [json.dumps(part).encode() for part in (lines, lines[:1], lines[3:])]


# Each target's seeds, and how many inputs the short run tries.
TARGETS = {
    "header": (header, 30000),
    "megatron": (lambda: read("m.idx"), 1000),
    "datatrove": (lambda: read("d.ds.index"), 1000),
    "tree": (tree, 500),
    "filters": (filters, 10000),
    "settings": (settings, 3000),
    "value": (value, 3000),
    "control": (lambda: [b"weights: {a: 0.25, b: 1e3}", b"# why\nweights:\n  b: 1\n"], 200),
    "exclude": (lambda: [b'{"document": 3}\r\n\n{"tokens": [58, 92]}\n{"document":1}'], 1000),
    "checkpoint": (checkpoint, 300),
    "journal": (journal, 150),
}


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_crashes_leaks_or_hangs(target):
    seeds, runs = TARGETS[target]
    os.mkdir("corpus")
    for number, seed in enumerate(seeds()):
        Path(f"corpus/{number}").write_bytes(seed)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    done = subprocess.run(
        [BUILD / "fuzz/bin/fuzz", *length, "-timeout=120", "-max_len=16384", "corpus"],
        env={**os.environ, "FUZZ_TARGET": target, "FUZZ_FOLDER": os.getcwd()},
        capture_output=True,
        errors="replace",
    )
    assert done.returncode == 0, f"the input is in {os.getcwd()}\n{done.stderr[-5000:]}"
    print(target, *[line for line in done.stderr.splitlines() if "DONE" in line])
