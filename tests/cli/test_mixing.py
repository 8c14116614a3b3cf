"""Changing a running job, replaying it, and the commands that look at the stream."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import (
    HANG_SECONDS,
    RIFFLE,
    dumped,
    launch,
    refusal,
    riffle,
    settings,
    wait_for,
    write_h5,
)

WEB = {"name": "web", "path": "web.h5", "weight": 0.75}
CODE = {"name": "code", "path": "code.h5", "weight": 0.25}
MATH = {"name": "math", "path": "math.h5", "weight": 1}


@pytest.fixture
def job():
    """Tokens count their offsets: web from 0, code from 20,000 and math from 40,000."""
    write_h5("web.h5", np.arange(8001, dtype="u2"))
    write_h5("code.h5", np.arange(20000, 21601, dtype="u2"))
    write_h5("math.h5", np.arange(40000, 43000, dtype="u2"))
    return settings([WEB, CODE], batch=2, seed=3)


def shares(rows):
    return Counter(row["source"] for row in rows)


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_hundred_sources_run_out_one_by_one(ranks):
    """So many are prefetched, by a guess at their turns that fails when the weights change."""
    sources, labels = [], []
    for s in range(100):
        tokens = np.arange(500 * s, 500 * s + 16 * (1 + s % 23) + 1, dtype="u2")
        np.save(f"s{s}.npy", tokens)
        sources.append({"name": f"s{s}", "path": f"s{s}.npy", "weight": 1 + s % 7})
        labels += tokens[1:].tolist()
    riffle("run", settings(sources, epochs=1, batch=4), "--dump", "rows", ranks=ranks)
    rows = dumped("rows")
    assert sorted(label for row in rows for label in row["labels"]) == labels
    assert all(row["source"] == f"s{row['input_ids'][0] // 500}" for row in rows)


def test_a_schedule_acts_at_its_exact_sample(job):
    schedule = (
        "schedule=[{at_tokens: 1601, weights: {code: 1}}, {at_tokens: 2.4k, weights: {web: 1}}]"
    )
    riffle("run", job, "--samples", 198, "--dump", "rows", "--set", schedule, ranks=3)
    rows = dumped("rows")
    assert shares(rows[:101]) == {"web": 76, "code": 25}
    assert (shares(rows[101:150]), shares(rows[150:])) == ({"code": 49}, {"web": 48})


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("[{at_tokens: 9, weights: {wbe: 1}}]", "at 9 tokens: there is no source `wbe`"),
        ("[{at_tokens: 9, weights: {web: -1}}]", "web: `-1` is not a number"),
        ("[{at_tokens: 9, weights: {web: 0}}]", "every weight is 0"),
        ("[{at_tokens: 9, weights: {web: 1, web: 2}}]", "`web` has two weights"),
        (
            "[{at_tokens: 9, weights: {web: 1}}, {at_tokens: 8, weights: {web: 1}}]",
            "8 comes after 9",
        ),
        ("[{weights: {web: 1}}]", "needs both"),
        ("[{at_tokens: null, weights: {web: 1}}]", "needs both"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(job, value, words):
    assert words in refusal("run", job, "--set", f"schedule={value}", status=2)


@pytest.mark.parametrize("engine", ["collective", "direct"])
def test_an_operator_edits_a_running_job_and_a_replay_gives_the_same(job, engine):
    flags = ["--ckpt", "c", "--control", "mix.yaml", "--step-ms", "2", "--dump", "rows", "--json"]
    command = ["mpirun", "-n", "2", "--bind-to", "none", RIFFLE, "run", job, *flags]
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    journal, log = Path("c/journal.jsonl"), Path("log")
    with log.open("w") as errors:
        running = subprocess.Popen(
            [*command, "--set", f"engine={engine}"], stdout=subprocess.PIPE, stderr=errors, env=env
        )
        try:
            wait_for(journal.exists, running)
            Path("mix.yaml").write_text("weights: {cod: 1}")
            wait_for(lambda: "did you mean `code`" in log.read_text(), running)
            Path("mix.yaml").write_text("weights: {code: 1}")
            wait_for(lambda: journal.read_text().count("\n") == 2, running)
            running.send_signal(signal.SIGUSR1)
            report = json.loads(running.communicate(timeout=HANG_SECONDS)[0])
        finally:
            running.kill()
    assert (running.returncode, report["signalled"]) == (75, True)
    changed = json.loads(journal.read_text().splitlines()[1])["position"]
    end = report["position"] + 30
    riffle("run", job, "--ckpt", "c", "--samples", end, "--dump", "more", ranks=3)
    rows = dumped("rows", "more")
    assert [row["sample"] for row in rows] == list(range(end))
    assert abs(shares(rows[:changed])["web"] - 0.75 * changed) < 1
    assert set(shares(rows[changed:])) == {"code"}
    riffle("run", job, "--replay", "c", "--samples", end, "--dump", "again", "--set", "batch=1")
    assert dumped("again") == rows


def test_sources_come_and_go_and_a_rollback_is_not_replayed(job):
    def run_segment(sources, end, *flags):
        riffle("run", settings(sources, seed=3), "--ckpt", "c", "--samples", end, *flags)

    run_segment([WEB, CODE], 50, "--dump", "a")
    run_segment([WEB], 70)
    run_segment([WEB, MATH], 100, "--dump", "b", "--step", 50, "--rollback")
    run_segment([CODE, MATH], 150, "--dump", "c")
    rows = dumped("a", "b", "c")
    riffle("run", job, "--replay", "c/journal.jsonl", "--samples", 150, "--dump", "all", ranks=2)
    assert dumped("all") == rows
    web = next(row for row in rows[50:] if row["source"] == "web")
    shown = riffle("show", job, "--sample", web["sample"], "--ckpt", "c")
    assert {key: shown[key] for key in web} == web
    token = web["input_ids"][3]
    found = riffle("locate", job, "--source", "web", "--token", token, "--ckpt", "c")
    assert found["samples"] == [
        {"sample": web["sample"], "epoch": 0, "column": 3, "skipped": False, "excluded": 0}
    ]

    os.remove("web.h5")
    assert riffle("show", job, "--sample", 149, "--ckpt", "c")["labels"] == rows[149]["labels"]
    assert "needs source `web`" in refusal("show", job, "--sample", 60, "--ckpt", "c", status=2)


def test_a_run_that_must_not_repeat_stops_with_all_saved(job):
    flags = ["--ckpt", "c", "--set", "on_exhausted=error", "--set", "sources.code.epochs=1"]
    error = refusal("run", job, *flags, status=1, ranks=3)
    assert "`code` has given its 1 epoch at sample 398" in error
    assert riffle("run", job, "--ckpt", "c", "--samples", 0)["position"] == 398


@pytest.mark.parametrize("comes_back", [False, True])
def test_locate_ends_for_a_source_that_has_lost_its_weight(job, comes_back):
    write_h5("web.h5", [*range(0, 8000, 100), 8001], "doc_offsets")
    write_h5("code.h5", [0, 800, 1601], "doc_offsets")
    changes = [(16000, {"web": 1}), (10**15, {"web": 2})]
    changes[1:1] = [(32000, {"code": 1}), (33600, {"web": 1})] if comes_back else []
    schedule = [{"at_tokens": at, "weights": weights} for at, weights in changes]
    job = settings([WEB, CODE], packing="documents", schedule=schedule)
    found = riffle("locate", job, "--source", "code", "--token", 5)
    riffle("run", job, "--samples", 3000, "--dump", "rows")
    holders = [row["sample"] for row in dumped("rows") if 20005 in row["input_ids"]]
    assert [hit["sample"] for hit in found["samples"]] == holders and found["complete"]


def test_locate_is_sure_that_no_epoch_holds_a_filtered_document():
    """Of so many documents, it searches only one epoch."""
    offsets = np.arange(0, 2**24 + 8, 2, dtype="u4")
    offsets[1] = 1
    write_h5("many.h5", np.ones(offsets[-1], "u1"))
    write_h5("many.h5", offsets, "doc_offsets")
    job = settings({"path": "many.h5", "min_length": 2}, packing="documents", shuffle="none")
    found = riffle("locate", job, "--document", 0)
    assert (found["samples"], found["complete"]) == ([], True)


def test_show_names_files_and_documents_and_locate_finds_them(job):
    for number in 0, 1:
        with h5py.File(f"part-{number}.h5", "w") as file:
            file["tokens"] = np.arange(100 * number, 100 * number + 100)
            file["doc_offsets"] = [0, 3, 3, 40, 100]
    job = settings({"path": "part-*.h5"}, shuffle="none", epochs=2)
    pieces = riffle("show", job, "--sample", 6)["pieces"]
    keys = "column", "count", "document", "token", "file_token", "document_token"
    assert [(Path(p["file"]).name, *(p[key] for key in keys)) for p in pieces] == [
        ("part-0.h5", 0, 4, 3, 96, 96, 56),
        ("part-1.h5", 4, 3, 4, 100, 0, 0),
        ("part-1.h5", 7, 10, 6, 103, 3, 0),
    ]
    found = riffle("locate", job, "--document", 6)
    assert [hit["sample"] for hit in found["samples"]] == [6, 7, 8, 19, 20, 21] and found[
        "complete"
    ]
    assert "of document 6" in launch("show", job, "--sample", 6).stdout
    assert "No sample" in launch("locate", job, "--document", 1).stdout
    assert "were not searched" in launch("locate", job, "--token", 5, "--set", "epochs=99").stdout
    assert "ends at 26" in refusal("show", job, "--sample", 26, status=2)
    assert "has 200 tokens" in refusal("locate", job, "--token", 200, status=2)
    assert "no source `x`" in refusal("locate", job, "--token", 1, "--source", "x", status=2)


def test_plan_foresees_what_run_does(job):
    schedule = [{"at_tokens": 8000, "weights": {"code": 2, "math": 1, "web": 1}}]
    job = settings([WEB, CODE, {**MATH, "epochs": 1, "weight": 0}], schedule=schedule)
    plan = riffle("plan", job, "--tokens", "32k")
    report = riffle("run", job, "--samples", 2000, "--dump", "rows")
    for key in "name", "samples", "tokens_given", "epochs_given":
        assert [s[key] for s in plan["sources"]] == [s[key] for s in report["sources"]]
    rows = dumped("rows")
    assert {s["name"]: s["samples_given"] for s in plan["sources"]} == shares(rows)
    last_math = max(row["sample"] for row in rows if row["source"] == "math")
    assert [s["runs_out_at_tokens"] for s in plan["sources"]] == [None, 16 * (last_math + 1), None]
    assert plan["padding_share"] == pytest.approx(8 / 32000) == report["padding_share"]
    assert len(plan["warnings"]) == 1 and "`code` would repeat" in plan["warnings"][0]
    assert {s["read_by"] for s in plan["sources"]} == {"collective"}
    assert 8e6 < plan["memory_bytes"] < 1e8
    assert (
        "short of the budget" in launch("plan", job, "--tokens", "1T", "--set", "epochs=3").stdout
    )
