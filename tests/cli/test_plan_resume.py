"""`riffle plan --ckpt` against the job that then resumes, and what `plan` says an epoch drops."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import (
    HANG_SECONDS,
    RIFFLE,
    dumped,
    errors_in,
    fault,
    launch,
    refusal,
    riffle,
    settings,
    wait_for,
    write_h5,
)

WEB = {"name": "web", "path": "web", "grows": True}
CODE = {"name": "code", "path": "code.h5"}
LENGTHS = [5, 40, 11, 3, 90, 17, 34] * 20  # 4,000 tokens


def write_counting(path, first):
    write_h5(path, np.arange(first, first + sum(LENGTHS), dtype="u2"))
    write_h5(path, np.cumsum([0, *LENGTHS]), "doc_offsets")


@pytest.fixture(autouse=True)
def files():
    """Tokens count their offsets: web from 0, and code from 20,000."""
    Path("web").mkdir()
    write_counting("web/0.h5", 0)
    write_counting("code.h5", 20000)


def labels_in(rows):
    return [label for row in rows for label in row["labels"] if label != -100]


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_dir() or path.read_bytes())
        for path in [Path(folder), *Path(folder).rglob("*")]
    }


@pytest.mark.parametrize(
    ("job", "edits"),
    [
        ({}, {}),
        ({}, {"seq_len": 64, "carry_over": "join"}),
        ({}, {"seq_len": 64, "carry_over": "mask"}),
        ({"shuffle": "blocks", "block_samples": 5, "window_blocks": 2}, {"seq_len": 64}),
        ({"packing": "best_fit", "group_documents": 32}, {"seq_len": 48}),
        ({"packing": "rows", "seq_len": 96}, {"seq_len": 128}),
    ],
    ids=["same", "join", "mask", "blocks", "best_fit", "rows"],
)
def test_it_foresees_the_rest_of_a_run_with_a_new_length_and_shard(job, edits):
    job = {"epochs": 1, "seq_len": 16, **job}
    first = riffle("run", settings([WEB, CODE], **job), "--ckpt", "c", "--samples", 110)
    write_counting("web/1.h5", 4000)
    path, before = settings([WEB, CODE], **job | edits), contents("c")
    plan = riffle("plan", path, "--ckpt", "c")
    assert contents("c") == before
    done = launch("run", path, "--ckpt", "c", "--dump", "rest", "--json")
    report, rows = json.loads(done.stdout), dumped("rest")

    resume = plan["resume"]
    assert (resume["step"], resume["samples"], resume["refusals"]) == (110, 110, [])
    assert (resume["tokens"], resume["seq_len"]) == (110 * job["seq_len"], job["seq_len"])
    assert "`web` has grown" in resume["notices"][-1]
    assert all(notice in done.stderr for notice in resume["notices"])
    assert (plan["samples"], plan["tokens"]) == (report["position"], report["run_tokens"])
    assert plan["ends_at_tokens"] == report["run_tokens"]
    assert plan["padding_share"] == pytest.approx(report["padding_share"], abs=0.015)
    seq_len = len(rows[0]["labels"])
    for planned, actual in zip(plan["sources"], report["sources"], strict=True):
        for key in "name", "samples_given", "tokens_given", "epochs_given":
            assert planned[key] == actual[key], key
        own = [row for row in rows if row["source"] == planned["name"]]
        assert planned["tokens_left"] == planned["tokens_left_in_epoch"] == len(own) * seq_len
        last = own[-1]["sample"] - 110
        assert planned["runs_out_at_tokens"] == resume["tokens"] + (last + 1) * seq_len
        assert (planned["join"] is not None) == ("carry_over" in edits)
        if "packing" not in job:
            unused = planned["padding_share_in_epoch"] + planned["masked_share_in_epoch"]
            assert unused == pytest.approx(1 - len(labels_in(own)) / len(own) / seq_len, abs=0.02)
    assert plan["sources"][0]["epochs_at_start"] == first["sources"][0]["epochs_given"]
    assert any("divides a block" in text for text in plan["warnings"]) == ("shuffle" in job)


def test_both_costs_are_those_of_the_runs_that_follow():
    riffle("run", settings(CODE, epochs=1), "--ckpt", "c", "--samples", 100)
    job = settings(CODE, epochs=1, seq_len=64)
    done = launch("plan", job, "--ckpt", "c", "--json")
    assert done.returncode == 2 and "would be refused" in errors_in(done)[0]
    plan = json.loads(done.stdout)
    assert "carry_over" in plan["resume"]["refusals"][0] and "tokens" not in plan
    for choice in "join", "mask":
        cost = plan["sources"][0][choice]
        riffle("run", job, "--from", "c", "--set", f"carry_over={choice}", "--dump", choice)
        rows = dumped(choice)
        assert cost["tokens"] == pytest.approx(64 * len(rows), abs=64)
        longest = 1 + max(max(row["position_ids"][:-1]) for row in rows[:-1])
        assert cost["longest_context"] == pytest.approx(longest, abs=1)
        masked = 1 - len(labels_in(rows)) / (64 * len(rows))
        assert cost["masked_share"] == pytest.approx(masked, abs=0.005)
    text = launch("plan", job, "--ckpt", "c").stdout
    assert "longest context" in text and "refused: source `code`" in text


def test_every_refused_source_is_named():
    math = {"name": "math", "path": "code.h5", "range": [0, 0.5]}
    riffle("run", settings([WEB, CODE, math]), "--ckpt", "c", "--samples", 20)
    write_counting("web/1.h5", 4000)
    job = settings([WEB | {"grows": False}, CODE | {"packing": "documents"}, math])
    done = launch("plan", job, "--ckpt", "c", "--json", ranks=2)
    code, web = json.loads(done.stdout)["resume"]["refusals"]
    assert done.returncode == 2 and "because of 2 sources" in errors_in(done)[0]
    assert "`code`: `packing` is documents" in code and "`grows: true`" in web
    error = refusal("run", job, "--ckpt", "c", status=2)
    assert code in error and "2 sources are refused" in error


def test_the_budget_and_the_schedule_count_the_whole_run_through_restarts():
    schedule = [{"at_tokens": 4000, "weights": {"code": 3, "web": 1}}]
    job = settings([WEB, CODE], schedule=schedule)
    riffle("run", job, "--ckpt", "c", "--samples", 100, "--save-every", 60)
    job = settings([WEB, CODE | {"restart": 1}], schedule=schedule, seq_len=8)
    plan = riffle("plan", job, "--ckpt", "c", "--step", 60, "--tokens", "16k")
    assert (plan["tokens"], plan["samples"]) == (16000, 60 + (16000 - 960) // 8)
    report = riffle("run", job, "--from", "c", "--step", 60, "--samples", plan["samples"])
    for key in "samples_given", "tokens_given", "epochs_given":
        assert [s[key] for s in plan["sources"]] == [s[key] for s in report["sources"]], key
    assert [source["tokens_left"] for source in plan["sources"]] == [None, None]
    spent = riffle("plan", job, "--ckpt", "c", "--tokens", 1000)
    assert spent["tokens"] == 1600 and "counts from the start" in spent["warnings"][0]


def test_a_source_that_has_run_out_has_nothing_left():
    job = settings([WEB, CODE | {"epochs": 1}], packing="documents")
    riffle("run", job, "--ckpt", "c", "--samples", 600)
    code, web = riffle("plan", job, "--ckpt", "c")["sources"]
    assert (code["tokens_left"], code["tokens_left_in_epoch"], code["share"]) == (0, 0, 0)
    assert (code["epochs_given"], code["runs_out_at_tokens"], web["share"]) == (1, 9600, 1)


def test_a_missing_checkpoint_is_an_error():
    job = settings(CODE)
    assert "--step needs --ckpt" in refusal("plan", job, "--step", 3, status=2)
    assert "nowhere" in refusal("plan", job, "--ckpt", "nowhere", status=1)
    assert not Path("nowhere").exists()
    riffle("run", job, "--ckpt", "c", "--samples", 5)
    assert "newest is of step 5" in refusal("plan", job, "--ckpt", "c", "--step", 3, status=1)


def test_a_job_that_runs_in_the_folder_goes_on():
    job = settings(CODE, keep=1, journal="run.jsonl")
    command = [RIFFLE, "run", job, "--ckpt", "c", "--save-every", "1", "--step-ms", "5"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as running:
        try:
            wait_for(lambda: list(Path().glob("c/step-*/rank-0.json")), running)
            plans = [riffle("plan", job, "--ckpt", "c", "--set", "seq_len=8") for _ in range(3)]
            newest = plans[-1]["resume"]["step"]
            wait_for(lambda: riffle("plan", job, "--ckpt", "c")["resume"]["step"] > newest, running)
            running.send_signal(signal.SIGUSR1)
            assert running.wait(HANG_SECONDS) == 75
        finally:
            running.kill()
    assert Path("run.jsonl").read_text().count("\n") == 1


def test_a_step_that_the_job_removes_while_it_is_read_gives_way_to_the_next():
    job = settings(CODE, keep=1)
    riffle("run", job, "--ckpt", "c", "--samples", 5)
    goes_on = f"env -i {RIFFLE} run {job} --ckpt c --samples 9 >/dev/null"
    env = fault("shell", "open", "step-5/rank-0.json") | {"FAULT_COMMAND": goes_on}
    assert riffle("plan", job, "--ckpt", "c", env=env)["resume"]["step"] == 9


@pytest.mark.parametrize("packing", ["concat", "documents"])
def test_repeat_counts_in_the_shares_and_in_where_a_source_runs_out(packing):
    job = settings([WEB, CODE | {"repeat": 2.5}], packing=packing)
    assert [s["epochs_given"] for s in riffle("plan", job)["sources"]] == pytest.approx(
        [2.5, 1], abs=0.01
    )
    plan, report = (riffle(command, job, "--set", "epochs=1") for command in ("plan", "run"))
    for key in "samples_given", "epochs_given":
        assert [s[key] for s in plan["sources"]] == [s[key] for s in report["sources"]]


@pytest.mark.parametrize(
    ("source", "job", "cause"),
    [
        ({}, {"seq_len": 1500, "tail": "drop"}, "`tail: drop`"),
        (
            {"group_documents": 10},
            {"packing": "documents", "tail": "drop", "seq_len": 200},
            "`group_documents`",
        ),
        (
            {"min_length": 12, "max_length": 40},
            {"packing": "best_fit"},
            "`min_length`, `max_length`",
        ),
        ({"overlong": "drop", "bos": 1}, {"packing": "documents", "seq_len": 64}, "`overlong`"),
        ({"overlong": "truncate"}, {"packing": "rows", "seq_len": 32}, "`overlong`"),
        ({}, {"packing": "documents", "tail": "drop"}, None),
    ],
)
def test_it_gives_the_share_that_an_epoch_drops(source, job, cause):
    path = settings(CODE | source, epochs=1, **job)
    plan = riffle("plan", path)
    riffle("run", path, "--dump", "rows")
    seen = {token for row in dumped("rows") for token in row["input_ids"] + row["labels"]}
    lost = len(set(range(20000, 24000)) - seen) / 4000
    assert plan["sources"][0]["dropped_share"] == pytest.approx(lost, abs=0.001)
    if cause:
        (warning,) = plan["warnings"]
        assert lost > 0.05 and "each epoch drops" in warning and cause in warning
    else:
        assert plan["warnings"] == []


@pytest.mark.parametrize("packing", ["concat", "best_fit"])
def test_a_source_that_is_renamed_as_it_grows_is_refused(packing):
    riffle("run", settings([WEB], packing=packing), "--ckpt", "ckpt", "--samples", 10)
    write_counting("web/1.h5", 4000)
    job = settings([{**WEB, "name": "web-2"}], packing=packing)
    words = "source `web-2` holds the tokens that were `web` at the save"
    assert words in refusal("run", job, "--ckpt", "ckpt", "--samples", 20, status=2)
    # Files of the same sizes with other tokens are a new source.
    job = settings([{"name": "web-2", "path": ["code.h5", "web/1.h5"]}], packing=packing)
    assert riffle("run", job, "--ckpt", "ckpt", "--samples", 20)["start_position"] > 0
