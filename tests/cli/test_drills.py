"""Every allocation and file operation fails in turn, and a short soak.

The default run tries every few calls. With DRILL_ALL=1 it tries them all.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import formats
import numpy as np
import pytest
from driver import BUILD, HANG_SECONDS, RIFFLE, ROOT, launch, settings


def fail_in_turn(kind, stride, engine="direct", rank=None):
    documents = np.split(np.arange(400), np.arange(7, 400, 23))
    os.mkdir("b")
    formats.megatron("b/0", documents[:9])
    formats.hdf5("b/1.h5", documents[9:], compression="gzip", chunks=True)
    sources = [
        {"name": "a", "path": formats.hdf5("a.h5", documents)},
        {"name": "b", "path": ["b/0", "b/*.h5"], "packing": "best_fit"},
    ]
    sources[1]["exclude"] = "list.jsonl"
    Path("list.jsonl").write_text('{"document": 2}\n{"tokens": [100, 250]}')
    Path("control.yaml").write_text("weights: {a: 3, b: 2}")
    plan = [{"at_tokens": 1000, "weights": {"a": 1, "b": 1}}]
    more = {"keep": 1, "read_ahead": 0, "control": "control.yaml", "schedule": plan, "timeout": 90}
    job = settings(sources, batch=2, engine=engine, **more)
    firsts = range(stride) if "DRILL_ALL" in os.environ else [int(os.environ.get("TEST_SEED", 0))]
    for first in firsts:
        words = [job, kind, 1 + first % stride, stride, *([] if rank is None else [rank])]
        done = launch(*words, program=BUILD / "bin/fail_in_turn", ranks=None if rank is None else 3)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        print(report)
        assert report["faults"] * stride > 200 and report["failures"] > report["faults"] / 3


@pytest.mark.parametrize("kind, stride", [("own", 13), ("jansson", 151)])
def test_each_call_fails_in_turn(kind, stride):
    fail_in_turn(kind, stride)


@pytest.mark.parametrize(
    "engine, rank",
    [
        ("collective", 1),
        pytest.param("collective", 0, marks=[pytest.mark.slow, pytest.mark.unsanitized]),
        pytest.param("direct", 0, marks=[pytest.mark.slow, pytest.mark.unsanitized]),
    ],
)
def test_each_call_fails_in_turn_on_one_of_3_ranks(engine, rank):
    fail_in_turn("own", 29, engine, rank)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_short_soak():
    words = [sys.executable, ROOT / "tests/drills/soak.py", RIFFLE, "12"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0 and "all is well" in done.stdout, done.stderr
