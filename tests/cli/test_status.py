"""Seeing a job: `riffle status`, the status file, the journal's stamps, and naming a slow rank."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import formats
import numpy as np
import pytest
import xxhash
from driver import (
    RIFFLE,
    ROOT,
    dumped,
    environment,
    errors_in,
    fault,
    launch,
    refusal,
    riffle,
    settings,
    wait_for,
)

HOST = socket.gethostname()


@pytest.fixture
def job():
    """`code` has 100 samples and `web` 400. They are drawn 1 to 3, so `code` runs out at sample
    400, and `web`, with two epochs, at 900."""
    formats.npy("code.npy", [np.arange(1601)])
    formats.npy("web.npy", [np.arange(6401)])
    code = {"name": "code", "path": "code.npy", "weight": 1, "epochs": 1}
    web = {"name": "web", "path": "web.npy", "weight": 3, "epochs": 2}
    return settings([code, web], read_ahead=0)


def by_name(report):
    return {source["name"]: source for source in report["sources"]}


def journal(folder="c"):
    return [json.loads(line) for line in Path(folder, "journal.jsonl").read_text().splitlines()]


def edit_news(**changes):
    """Rewrites the status file, with the checksum that docs/checkpoints.md describes."""
    news = json.loads(Path("c/status.json").read_text())
    del news["checksum"]
    news |= changes
    canonical = json.dumps(news, sort_keys=True, separators=(",", ":"))
    Path("c/status.json").write_text(
        json.dumps(news | {"checksum": xxhash.xxh3_64_hexdigest(canonical.encode())})
    )


def slow_reads(seconds, rank=None):
    """By Riffle's clock, each read of the tokens takes that long."""
    return fault("slow", "read", ".npy", rank=rank) | {"FAULT_SECONDS": seconds}


def test_it_tells_where_an_ended_job_stands_without_its_tokens(job):
    riffle("run", job, "--ckpt", "c", "--samples", 200, "--set", "batch=2")
    os.remove("web.npy")
    before = {path: path.stat().st_mtime_ns for path in Path("c").rglob("*")}
    report = riffle("status", "c")
    assert before == {path: path.stat().st_mtime_ns for path in Path("c").rglob("*")}
    assert (report["state"], report["step"]) == ("closed", 100)
    assert (report["position"], report["tokens"]) == (200, 3200)
    assert report["last_save"]["step"] == 100 and report["job"]["host"] == HOST
    assert report["tokens_per_second"] > 0 and report["notices"] == []
    code, web = report["sources"]
    assert (code["share"], code["tokens_given"], code["epochs_given"]) == (0.25, 800, 0.5)
    assert (web["share"], web["tokens_given"], web["epochs_given"]) == (0.75, 2400, 0.375)
    assert code["runs_out_at_tokens"] == pytest.approx(400 * 16, abs=3 * 16)
    assert web["runs_out_at_tokens"] == report["ends_at_tokens"] == 900 * 16
    assert web["epoch_ends_at_tokens"] == pytest.approx(500 * 16, abs=16)
    assert web["runs_out_in_seconds"] is None
    text = launch("status", "c").stdout
    assert "at step 100: sample 200, after 3.2k tokens" in text
    assert re.search(r"^web +75% +75% +2.4k +0.38 +at 8k +at 14.4k$", text, re.MULTILINE), text


def test_the_end_of_the_stream_and_a_removed_source(job):
    riffle("run", job, "--ckpt", "c", "--samples", 40)
    only_web = json.loads(Path(job).read_text())["sources"][1]
    riffle("run", settings(only_web), "--ckpt", "c")
    report = riffle("status", "c")
    assert (report["state"], report["position"]) == ("ended", 810)
    assert by_name(report)["web"]["has_run_out"] and by_name(report)["code"]["removed"]
    assert by_name(report)["code"]["samples_given"] == 10
    assert [line["shares"] for line in report["changes"]] == [
        {"code": 0.25, "web": 0.75},
        {"web": 1},
    ]


@pytest.mark.parametrize("packing, error", [("concat", 0), ("best_fit", 0.03)])
def test_it_foresees_where_a_source_does_run_out(packing, error):
    """Through a schedule, which gives the source most of its samples only later."""
    lengths = np.random.default_rng(0).integers(2, 14, 3000)
    formats.hdf5("a.h5", [np.arange(1, length) for length in lengths])
    formats.npy("b.npy", [np.arange(9000)])
    sources = [
        {"name": "a", "path": "a.h5", "weight": 1, "epochs": 2, "packing": packing},
        {"name": "b", "path": "b.npy", "weight": 2},
    ]
    schedule = [{"at_tokens": 32000, "weights": {"a": 3, "b": 1}}]
    job = settings(sources, schedule=schedule, group_documents=100)
    riffle("run", job, "--ckpt", "c", "--samples", 1200)
    report = riffle("status", "c")
    riffle("run", job, "--samples", 6000, "--dump", "rows")
    last = max(row["sample"] for row in dumped("rows") if row["source"] == "a")
    assert 2000 < last < 5900
    a, b = report["sources"]
    assert a["runs_out_at_tokens"] == pytest.approx((last + 1) * 16, rel=error)
    assert a["is_estimate"] == (packing == "best_fit")
    assert b["runs_out_at_tokens"] is None and report["ends_at_tokens"] is None


@pytest.mark.unsanitized
def test_a_live_job_gives_news_between_saves(job):
    """Each read takes a second on the job's clock, and then it stops dead."""
    command = [RIFFLE, "run", job, "--ckpt", "c", "--step-ms", "20", "--set", "epochs=endless"]
    command += ["--set", "sources.web.epochs=endless", "--set", "timeout=1e6"]

    def has_a_rate():
        done = launch("status", "c", "--json")
        return done.returncode == 0 and json.loads(done.stdout)["tokens_per_second"]

    env = environment(slow_reads(1) | {"SLURM_JOB_ID": 4711})
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as running:
        try:
            wait_for(has_a_rate, running)
        finally:
            running.send_signal(signal.SIGKILL)
    report = riffle("status", "c")
    assert (report["state"], report["step"], report["last_save"]) == ("running", 0, None)
    assert report["position"] == report["batches_since_step"] > 0
    assert (report["job"]["slurm_job"], report["job"]["process"]) == (4711, running.pid)
    assert report["tokens_per_second"] < 32  # a sample takes a read
    code = by_name(report)["code"]
    left = (code["runs_out_at_tokens"] - report["tokens"]) / report["tokens_per_second"]
    assert code["runs_out_in_seconds"] == pytest.approx(left, rel=1e-4)


def test_old_news_of_a_running_job_is_called_so(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    then = (datetime.now(timezone.utc) - timedelta(hours=3)).strftime("%Y-%m-%dT%H:%M:%SZ")
    edit_news(state="running", time=then, interval_ns=10 * 10**9)
    report = riffle("status", "c")
    assert report["state"] == "silent" and report["age_seconds"] >= 3 * 3600
    assert re.search(r"no news for 3(\.\d)? h", launch("status", "c").stdout)
    edit_news(interval_ns=2 * 3600 * 10**9)  # such a job's steps are just slow
    assert riffle("status", "c")["state"] == "running"


def test_a_failure_is_in_the_news(job):
    done = launch("run", job, "--ckpt", "c", env=fault("eio", "read", "web.npy", after=150))
    report = riffle("status", "c")
    assert done.returncode == 1 and report["state"] == "failed" and report["position"] > 0
    assert "web.npy: cannot read" in report["error"]
    assert report["error"] in launch("status", "c").stdout


def test_the_journal_says_when_and_by_whom_but_its_ids_do_not(job):
    start = datetime.now(timezone.utc).replace(microsecond=0)
    riffle("run", job, "--ckpt", "c", "--samples", 12, ranks=2, env={"SLURM_JOB_ID": 7})
    riffle("run", job, "--ckpt", "c", "--samples", 24, "--set", "sources.web.weight=1")
    riffle("run", job, "--ckpt", "d", "--samples", 12, env={"SLURM_JOB_ID": 8})
    riffle("run", job, "--ckpt", "d", "--samples", 24, "--set", "sources.web.weight=1")
    assert [line["id"] for line in journal("c")] == [line["id"] for line in journal("d")]
    for lines in journal("c"), riffle("status", "c")["changes"]:
        stamps = [(it["event"], it["position"], it["slurm_job"], it["ranks"]) for it in lines]
        assert stamps == [("start", 0, 7, 2), ("resume", 12, None, 1)]
        for line in lines:
            written = datetime.strptime(line["time"], "%Y-%m-%dT%H:%M:%S%z")
            assert start - timedelta(seconds=1) <= written <= datetime.now(timezone.utc)
    assert "resume with changes: seq_len 16; code 50%, web 50%" in launch("status", "c").stdout


def test_a_named_journal_is_found(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8, "--set", "journal=elsewhere.jsonl")
    assert [line["event"] for line in riffle("status", "c")["changes"]] == ["start"]


def test_a_journal_that_is_not_found_does_not_pass_for_a_run_without_changes(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8, "--set", "journal=elsewhere.jsonl")
    assert riffle("status", "c")["notices"] == []
    os.rename("elsewhere.jsonl", "moved.jsonl")
    assert "elsewhere.jsonl: it is missing or empty" in riffle("status", "c")["notices"][0]
    os.remove("c/status.json")
    assert "c/journal.jsonl: it is missing or empty" in riffle("status", "c")["notices"][0]


def test_a_journal_that_is_older_than_the_checkpoint_gets_a_notice(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    shutil.copy("c/journal.jsonl", "old.jsonl")
    riffle("run", job, "--ckpt", "c", "--samples", 16, "--set", "seq_len=8")
    assert riffle("status", "c")["notices"] == []
    shutil.copy("old.jsonl", "c/journal.jsonl")
    report = riffle("status", "c")
    assert [line["event"] for line in report["changes"]] == ["start"]
    assert "c/journal.jsonl: it lacks the last change" in report["notices"][0]


def test_a_folder_of_an_older_release():
    folder = ROOT / "tests/fixtures/version-1/with-owner"
    state = json.loads((folder / "step-6/rank-0.json").read_text())["state"]
    report = riffle("status", folder)
    assert (report["state"], report["step"], report["job"]) == ("unknown", 6, None)
    assert (report["position"], report["tokens"]) == (state["position"], state["tokens"])
    shutil.copytree(folder, "c")
    shutil.copy(ROOT / "tests/fixtures/version-1-journal/journal.jsonl", "c")
    changes = riffle("status", "c")["changes"]
    assert len(changes) > 1 and {(it["time"], it["ranks"]) for it in changes} == {(None, None)}
    assert launch("status", "c").returncode == 0


def test_a_stored_status_file_still_opens():
    """Its job had taken 10 batches of 2 from the sources of `job`, and never closed."""
    report = riffle("status", ROOT / "tests/fixtures/version-1-status")
    assert (report["state"], report["position"], report["job"]["slurm_job"]) == ("exited", 20, 4711)
    assert by_name(report)["web"]["runs_out_at_tokens"] == 900 * 16


def test_news_of_an_earlier_job_is_not_taken_for_the_last_ones(job):
    riffle("run", job, "--ckpt", "c", "--samples", 40, "--save-every", 10)
    old = Path("c/status.json").read_bytes()
    riffle("run", job, "--ckpt", "c", "--step", 10, "--rollback", "--samples", 15)
    assert riffle("status", "c")["position"] == 15
    Path("c/status.json").write_bytes(old)
    report = riffle("status", "c")
    assert (report["state"], report["position"]) == ("unknown", 15)


def test_a_refused_job_and_a_reader_leave_the_news_alone(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    news = Path("c/status.json").read_bytes()
    riffle("run", job, "--from", "c", "--samples", 16)
    assert launch("run", job, "--ckpt", "c", "--set", "seed=1").returncode != 0
    assert Path("c/status.json").read_bytes() == news


@pytest.mark.parametrize("damage", ["empty", "cut", "edited", "other", "pipe"])
def test_a_damaged_status_file_is_named_and_the_checkpoint_used(job, damage):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    file = Path("c/status.json")
    text = file.read_text()
    file.unlink()
    if damage == "pipe":
        os.mkfifo(file)
    else:
        other = Path("c/owner.json").read_text()
        edited = text.replace('"position": 8', '"position": 9')
        file.write_text({"empty": "", "cut": text[:99], "edited": edited, "other": other}[damage])
    done = launch("status", "c", "--json")
    assert done.returncode == 0 and "c/status.json: it" in done.stderr
    report = json.loads(done.stdout)
    assert report["position"] == 8 and "newest checkpoint instead" in report["notices"][0]
    shutil.rmtree("c/step-8")
    assert "rank files are gone" in refusal("status", "c", status=1)
    os.remove("c/owner.json")
    os.remove("c/journal.jsonl")
    assert "c/status.json: it" in refusal("status", "c", status=1)


def test_a_damaged_journal_or_checkpoint_is_named(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    Path("c/journal.jsonl").write_text("{}\n")
    Path("c/step-8/rank-0.json").write_text("")
    report = riffle("status", "c")
    assert (report["position"], report["last_save"]) == (8, None)
    assert "rank-0.json" in report["notices"][0] and "journal.jsonl" in report["notices"][1]


def test_what_is_no_checkpoint_folder(job):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    assert ". is no checkpoint folder" in refusal("status", ".", status=1)
    assert "gone: cannot open" in refusal("status", "gone", status=1)
    assert "web.npy is a file" in refusal("status", "web.npy", status=2)
    assert "give the folder above it" in refusal("status", "c/step-8", status=2)


@pytest.mark.parametrize("path", ["c", "c/", "c/step-8", "c/step-8/rank-0.json", "c/journal.jsonl"])
def test_inspect_points_to_status(job, path):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    assert refusal("inspect", path, status=2).endswith("`riffle status c`")


def test_a_status_file_that_cannot_be_written_stops_nothing(job):
    flags = ["--ckpt", "c", "--samples", 40, "--save-every", 5]
    done = launch("run", job, *flags, env=fault("enospc", "write", "status.json"))
    assert done.returncode == 0 and done.stderr.count("the status file was not written") == 1
    assert not list(Path("c").glob("*status*")) and riffle("status", "c")["position"] == 40


@pytest.mark.slow
@pytest.mark.unsanitized
def test_nor_does_one_whose_write_never_ends(job):
    flags = ["--ckpt", "c", "--samples", 40, "--save-every", 5, "--set", "timeout=600"]
    env = fault("stall", "write", "status.json") | {"FAULT_CLOCK": ""}
    done = launch("run", job, *flags, env=env)
    assert done.returncode == 0 and done.stderr.count("its write has not ended") == 1
    assert Path(env["FAULT_MARK"]).exists() and Path("c/step-40/rank-0.json").exists()


@pytest.mark.parametrize("after", range(4))
def test_a_kill_while_it_is_written_leaves_the_old_file_whole(job, after):
    riffle("run", job, "--ckpt", "c", "--samples", 8)
    env = fault("kill", "write", "status.json", after)
    assert launch("run", job, "--ckpt", "c", "--samples", 16, env=env).returncode == -9
    assert json.loads(Path("c/status.json").read_text())["checkpoint"]["position"] in (8, 16)
    assert riffle("run", job, "--ckpt", "c", "--samples", 24)["position"] == 24
    assert not Path("c/.status.json.tmp").exists()


def test_only_rank_0_touches_the_status_file(job):
    env = fault("log", "open", "status.json")
    done = launch("run", job, "--ckpt", "c", "--samples", 300, ranks=3, env=env)
    assert set(re.findall(r"open by (\d): .*status.json", done.stderr)) == {"0"}


@pytest.mark.parametrize("engine", ["collective", "direct"])
def test_the_slow_reader_is_named(job, engine):
    flags = ["--ckpt", "c", "--samples", 120, "--sync-every", 1, "--set", f"engine={engine}"]
    flags += ["--set", "timeout=1e6", "--set", "writers=1"]
    # Time passes on that rank alone, and only while it reads.
    report = riffle("run", job, *flags, ranks=3, env=slow_reads(1000, rank=1))
    for readers in report["readers"], riffle("status", "c")["readers"]:
        slowest = readers["slowest"][0]
        assert (readers["count"], slowest["rank"], slowest["host"]) == (3, 1, HOST)
    line = rf"^slowest readers.*\nrank 1 .* {re.escape(HOST)}$"
    assert re.search(line, launch("status", "c").stdout, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "more",
    [
        ["--set", "engine=direct", "--sync-every", 1],  # the others wait in an agreement
        ["--sync-every", 10**6],  # for their exchange group
        ["--sync-every", 10**6, "--set", "layout.tp=2"],  # and for the first of their siblings
    ],
)
def test_a_timeout_names_the_rank_that_did_not_come(job, more):
    env = fault("stop", "read", "web.npy", after=150, rank=2)
    flags = ["--set", "sources.web.epochs=endless", "--set", "timeout=0.5", *more]
    done = launch("run", job, *flags, ranks=4, env=env)
    assert done.returncode != 0 and errors_in(done), done.stderr
    assert re.search(rf"rank 2 on {re.escape(HOST)}\b.* did not come within", errors_in(done)[0])
    # On a busy machine a healthy rank may answer too late, but hardly all of them.
    assert len(re.findall(r"rank \d on", errors_in(done)[0])) < 3


def test_a_stalled_read_names_its_host(job):
    env = fault("stall", "read", "web.npy", after=150)
    assert f"s on {HOST};" in refusal("run", job, "--set", "timeout=0.3", status=1, env=env)


def test_run_logs_its_progress_less_and_less_often(job):
    flags = ["--samples", 390, "--set", "timeout=1e6", "--json"]
    done = launch("run", job, *flags, env=slow_reads(1))
    line = r"riffle run: \S+Z step (\d+): sample \1, \S+ tokens; \S+ tokens/s, waiting .* left"
    steps = [int(re.fullmatch(line, text)[1]) for text in done.stderr.splitlines()]
    # About 400 s pass, and the lines come at 10, 30, 70, 150 and 310 s.
    assert 3 <= len(steps) <= 7 and steps == sorted(steps)
    assert json.loads(done.stdout)["position"] == 390


def test_runs_report_is_prose_with_units():
    formats.npy("a.npy", [np.arange(60_000)])
    done = launch("run", settings("a.npy", seq_len=4096, batch=2), "--samples", 1250)
    assert "Delivered 5.1M tokens in 1,250 samples" in done.stdout
    assert re.search(r"^default +100% +1,250 +5.1M +83.33 +independent$", done.stdout, re.M)
    assert "e+0" not in done.stdout and "_" not in done.stdout


def test_names_stay_text(job):
    name = 'a"%s<b>\x1b[2J\né'
    job = settings({"name": name, "path": "web.npy"})
    printed = launch("run", job, "--ckpt", "c", "--samples", 8).stdout
    assert list(by_name(riffle("status", "c"))) == [name]
    error = launch("run", job, "--set", "packing=best_fit").stderr
    for text in printed, error, launch("status", "c").stdout, launch("plan", job).stdout:
        assert 'a"%s<b>?[2J?é' in text and "\x1b" not in text
