"""`riffle run` gives the CPU's stream under `device: cuda`: on a GPU, or else on the double."""

import functools
import json
from pathlib import Path

import pytest
from driver import dumped, riffle
from machine import BUILD, GPUS
from ranks import with_nccl

PROGRAM = BUILD / ("bin/riffle" if GPUS else "bin/riffle_on_double")
CUDA = ["--set", "device=cuda"]
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="there is no GPU, and no double")


def outcome(report):
    return report["digest"], report["labels"], report["position"]


@functools.cache
def on_the_cpu(job):
    report = riffle("run", job, "--digest")
    assert report["device"] == "cpu" and report["labels"] > 50_000
    return outcome(report)


def assert_same_stream(job, report):
    assert report["device"] == "cuda" and outcome(report) == on_the_cpu(job)


@pytest.mark.parametrize("engine", ["collective", "direct"])
@pytest.mark.parametrize(
    "ranks, layout",
    [(1, {}), (2, {}), (3, {}), (4, {}), (4, {"tp": 2, "cp": 2})],
    ids=["1", "2", "3", "4", "tp2-cp2"],
)
def test_the_digest_is_the_cpus(job, engine, ranks, layout):
    flags = ["--set", f"engine={engine}", "--set", f"layout={json.dumps(layout)}", "--digest"]
    report = riffle("run", job, *CUDA, *flags, ranks=ranks, program=PROGRAM)
    assert (report["engine"], report["ranks"]) == (engine, ranks)
    assert_same_stream(job, report)


@pytest.mark.skipif(
    not GPUS and not (BUILD / "bin/example_cuda").exists(), reason="built without NCCL"
)
@pytest.mark.parametrize("layout", [{"tp": 2}, {"tp": 2, "cp": 2}], ids=["dp2-tp2", "tp2-cp2"])
def test_the_digest_is_the_cpus_with_nccl(job, layout):
    flags = ["--set", "fanout=nccl", "--set", f"layout={json.dumps(layout)}", "--digest"]
    # Ranks that share a GPU take turns on it for each broadcast, so there are few of those.
    words, options = with_nccl(PROGRAM, "run", job, *CUDA, *flags, "--set", "batch=25", ranks=4)
    assert_same_stream(job, riffle(*words, **options))


def test_a_run_that_moves_from_the_gpu_to_the_cpu_and_back_has_the_same_rows(job):
    riffle("run", job, "--dump", "whole")
    for name, stop, device in ("a", 200, "cuda"), ("b", 400, "cpu"), ("c", 10**6, "cuda"):
        flags = ["--set", f"device={device}", "--samples", stop, "--ckpt", "ckpt", "--dump", name]
        riffle("run", job, *flags, program=PROGRAM)
    assert dumped("a", "b", "c") == dumped("whole")


@pytest.mark.parametrize("carry_over", ["join", "mask"])
def test_exclusions_and_new_lengths_give_the_cpus_rows(job, carry_over):
    """Under `concat`, some rounds then have marks beside their rows, and others have none."""
    Path("gaps.jsonl").write_text('{"tokens": [500, 3000]}\n{"document": 900}\n')
    edited = job.read_text().replace("path: ", f"path: {job.parent}/")
    Path("job.yaml").write_text(edited.replace("web.h5", "web.h5, exclude: gaps.jsonl"))
    for device in "cpu", "cuda":
        for stage, (seq_len, stop) in enumerate([(96, 200), (160, 300), (92, 10**6)]):
            settings = f"device={device}", f"seq_len={seq_len}", f"carry_over={carry_over}"
            flags = [word for setting in settings for word in ("--set", setting)]
            flags += ["--samples", stop, "--ckpt", f"ckpt-{device}", "--dump", f"{device}-{stage}"]
            riffle("run", "job.yaml", *flags, program=PROGRAM)
    rows = dumped("cuda-0", "cuda-1", "cuda-2")
    assert {len(row["input_ids"]) for row in rows} == {96, 160, 92}
    assert rows == dumped("cpu-0", "cpu-1", "cpu-2")
