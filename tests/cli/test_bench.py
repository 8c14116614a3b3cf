"""`riffle bench` runs. Its figures are only looked for here, and never judged by their size."""

import os
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, RIFFLE, launch, refusal, riffle, settings, write_h5

pytestmark = pytest.mark.unsanitized

BRIEFLY = ["--seconds", 0.005, "--repeats", 1, "--dir", "."]
ON_DOUBLE = BUILD / "bin/riffle_on_double"


@pytest.mark.slow
def test_every_part_gives_its_figures_and_cleans_up():
    sizes = ["--tokens", "1Mi", "--shards", 100, "--saved-steps", 20, "--set", "read_ahead=64Ki"]
    sizes += ["--sources", 50]
    report = riffle("bench", "--parts", "all", *sizes, *BRIEFLY, "--set", "batch=1", ranks=2)
    assert os.listdir() == []
    trials = [(row["engine"], row["ranks"]) for row in report["throughput"]]
    assert trials == [("direct", 1), ("direct", 2), ("collective", 2)]
    assert [size["tokens"] for size in report["startup"]] == [10**9, 10**14]
    assert all(size["peak_memory_bytes"] < 150e6 for size in report["startup"])
    probes = [(row["shards"], row["probes_per_file"]) for row in report["shards"]]
    assert probes == [(10, 1), (100, 1)]
    assert report["save_stalled"]["p99_seconds"] > 0 and report["padding"]["best_fit"] > 0
    assert "named journal" in [row["case"] for row in report["weights"]]
    for part, figure in [
        ("throughput", "of_ceiling"),
        ("mixing", "of_baseline"),
        ("cache", "of_baseline"),
        ("bare", "of_ceiling"),
        ("far", "far_seconds"),
        ("steps", "many_seconds"),
        ("planning", "seconds_per_call"),
        ("metadata", "streaming_calls_per_sample"),
        ("forecast", "seconds"),
        ("checks", "of_baseline"),
        ("formats", "of_baseline"),
        ("exclusions", "of_baseline"),
        ("weights", "ratio"),
        ("changed_resume", "large_seconds"),
        ("stages", "of_baseline"),
        ("long_padding", "padding_share"),
    ]:
        assert min(row[figure] for row in report[part]) > 0, part


def test_it_takes_the_users_settings_and_leaves_their_journal_alone():
    device, program = ("cuda", ON_DOUBLE) if ON_DOUBLE.exists() else ("cpu", RIFFLE)
    write_h5("web.h5", np.arange(4000, dtype="u2"))
    job = settings("web.h5", batch=2, read_ahead="1Ki", device=device, journal="run.jsonl")
    done = launch("bench", job, "--parts", "throughput", *BRIEFLY, program=program)
    assert done.returncode == 0, done.stderr
    assert f"2 x 16 tokens a batch to {device}" in done.stdout and not Path("run.jsonl").exists()


def test_an_unknown_part_is_refused_with_the_known_ones():
    assert "formats" in refusal("bench", "--parts", "format", status=2)
