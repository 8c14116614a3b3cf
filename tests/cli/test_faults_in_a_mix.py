"""The drills of test_faults.py on a job with document packings, a journal and a control file."""

import json
import os
import shutil
from pathlib import Path

import formats
import numpy as np
import pytest
from driver import dumped, errors_in, fault, launch, riffle, settings, slow_clock

pytestmark = pytest.mark.unsanitized  # test_drills.py takes these paths under the sanitizers
ENGINES = ["direct", "collective"]
DOCUMENTS = np.split(np.arange(6000), np.arange(5, 6000, 23))


@pytest.fixture
def job():
    sources = [
        {"name": "web", "path": formats.hdf5("web.h5", DOCUMENTS, "u2")},
        {"name": "books", "path": formats.megatron("books", DOCUMENTS), "packing": "best_fit"},
        {"name": "chat", "path": formats.hdf5("chat.h5", DOCUMENTS, "u2"), "packing": "documents"},
    ]
    Path("control.yaml").write_text("weights: {web: 1, books: 2, chat: 3}")
    more = {"control": "control.yaml", "read_ahead": 0, "keep": 2}
    name = settings(sources, batch=2, epochs=1, **more)
    riffle("run", name, "--dump", "whole")
    return name


def run(job, engine, env, *flags):
    saving = ["--ckpt", "c", "--dump", "before", "--save-every", 3]
    return launch("run", job, *saving, "--set", f"engine={engine}", *flags, ranks=3, env=env)


def check_restart(job, replays=True):
    whole, before = dumped("whole"), dumped("before")
    start = riffle("run", job, "--ckpt", "c", "--dump", "after")["start_position"]
    assert all(row == whole[row["sample"]] for row in before)
    assert before[:start] + dumped("after") == whole
    if replays:
        riffle("run", job, "--replay", "c", "--dump", "replayed")
        assert dumped("replayed") == whole
    return start


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "kind, name, message",
    [
        ("eio", "chat.h5", "rank 1: "),
        pytest.param("stop", "books.bin", "timeout", marks=pytest.mark.slow),
    ],
)
def test_a_read_fails_or_a_rank_stops(job, engine, kind, name, message):
    flags = ["--set", "timeout=3"] if kind == "stop" else []
    done = run(job, engine, fault(kind, "read", name, 60, rank=1), *flags)
    assert done.returncode != 0 and message in errors_in(done)[0], done.stderr
    assert kind == "stop" or name in errors_in(done)[0]
    assert check_restart(job) > 0


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["chat.h5", "books.bin"])
@pytest.mark.parametrize(
    "change", ["truncate -s 3000 $f", "cp other $f.new; mv $f.new $f", "rm $f"]
)
def test_a_file_changes_in_mid_run(job, engine, name, change):
    whole = Path(name).read_bytes()
    Path("other").write_bytes(whole[:3000] + b"\1" * (len(whole) - 3000))
    env = fault("shell", "read", name, 60, rank=1) | {"FAULT_COMMAND": f"f={name}; {change}"}
    done = run(job, engine, env)
    assert not os.path.exists(name) or Path(name).read_bytes() != whole
    # A file that is open keeps its content when its name goes.
    if "truncate" in change or done.returncode != 0:
        assert done.returncode == 1, done.stderr
        assert "rank " in errors_in(done)[0] and name in errors_in(done)[0]
    Path(name).write_bytes(whole)
    assert check_restart(job) > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_passing_read_faults_are_retried_and_counted(job, engine):
    env = fault("estale", "read", "books.bin", 60, rank=1) | {"FAULT_TIMES": 2}
    done = run(job, engine, env, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["read_retries"] > 0
    assert dumped("before") == dumped("whole")


@pytest.mark.parametrize("name, calls", [("books.bin", "read"), ("control.yaml", "open")])
def test_a_stall_while_opening_or_in_the_control_file_is_a_timeout(job, name, calls):
    done = run(job, "collective", fault("stall", calls, name, rank=0), "--set", "timeout=1")
    assert done.returncode != 0 and "timeout" in errors_in(done)[0], done.stderr
    check_restart(job)


@pytest.mark.parametrize(
    "engine, kind, calls, path, after, rank, message",
    [
        ("direct", "enospc", "write", "rank-", 12, None, "No space left"),
        ("collective", "enospc", "write", "rank-0", 12, 0, "No space left"),
        ("collective", "erofs", "mkdir", "/c/step", 4, None, "Read-only"),
        ("direct", "erofs", "open", ".json.tmp", 4, 2, "Read-only"),
        ("direct", "eio", "fsync", "rank-", 4, 0, "cannot flush"),
        ("collective", "eio", "fsync", "rank-", 4, None, "cannot flush"),
    ],
)
def test_saves_fail_and_the_last_good_one_stays(
    job, engine, kind, calls, path, after, rank, message
):
    done = run(job, engine, fault(kind, calls, path, after, rank))
    assert done.returncode == 1, done.stderr
    assert message in errors_in(done)[0] and "was not saved" in errors_in(done)[0]
    assert check_restart(job) > 0


@pytest.mark.parametrize("engine, calls", [("direct", "write"), ("collective", "fsync")])
def test_a_journal_that_cannot_be_written_fails_the_run_but_no_checkpoint(job, engine, calls):
    done = run(job, engine, fault("enospc", calls, "journal.jsonl"))
    assert done.returncode == 1 and "the journal was not written" in errors_in(done)[0]
    assert check_restart(job, replays=False) > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_the_folder_goes_missing_and_is_made_again(job, engine):
    env = fault("shell", "mkdir", "/c/step-12", rank=0) | {"FAULT_COMMAND": "mv c gone"}
    done = run(job, engine, env, "--samples", 200)
    assert os.path.isdir("gone") and done.returncode == 0, done.stderr
    assert check_restart(job, replays=False) >= 200


@pytest.mark.parametrize("calls", ["mkdir", "open", "write"])
def test_the_folder_goes_missing_before_each_file_operation(job, calls):
    flags = ["--ckpt", "kept", "--save-every", 1, "--samples", 4]
    count = launch("run", job, *flags, env=fault("log", calls, "/kept")).stderr.count(f"{calls} by")
    assert count >= 3
    failures = []
    for after in range(count):
        for folder in ("kept", "gone"):
            shutil.rmtree(folder, ignore_errors=True)
        env = fault("shell", calls, "/kept", after) | {"FAULT_COMMAND": "mv kept gone || true"}
        done = launch("run", job, *flags, env=env)
        saved = [path for path in Path().glob("*/step-2/rank-0.json") if path.stat().st_size]
        if done.returncode != 0 or not saved or not list(Path().glob("*/journal.jsonl")):
            failures.append((after, errors_in(done)))
    assert failures == []


@pytest.mark.parametrize("name", ["journal.jsonl", ".json.tmp"])
def test_a_write_whose_folder_vanishes_is_tried_again_but_not_for_ever(job, name):
    env = fault("enoent", "open", name)
    flags = ["--ckpt", "c", "--dump", "before", "--samples", 2]
    riffle("run", job, *flags, env=env | {"FAULT_TIMES": 3})
    assert check_restart(job) == 2
    done = launch("run", job, "--ckpt", "other", "--samples", 2, env=env)
    assert done.returncode == 1 and f"{name}: cannot create" in errors_in(done)[0]


def test_a_control_file_that_cannot_be_read_gets_one_notice_and_acts_later(job):
    env = fault("eacces", "open", "control.yaml") | {"FAULT_TIMES": 3}
    done = run(job, "collective", env, "--sync-every", 1, "--samples", 60)
    assert done.returncode == 0 and done.stderr.count("control file is ignored") == 1
    assert "the weights change at sample 18" in done.stderr
    riffle("run", job, "--replay", "c", "--dump", "replayed", "--samples", 60)
    assert dumped("replayed") == dumped("before")


def test_a_kill_at_each_write_of_the_journal(job):
    for after in range(4):
        shutil.rmtree("c", ignore_errors=True)
        flags = ["--ckpt", "c", "--dump", "before", "--save-every", 1, "--samples", 10]
        done = launch("run", job, *flags, env=fault("kill", "write", "journal.jsonl", after))
        # The two lines may share one write and one flush, so the later kills may not strike.
        assert done.returncode == -9 or after >= 2
        check_restart(job)


@pytest.mark.parametrize("engine", ENGINES)
def test_no_ranks_checkpoint_gets_ahead_of_a_slow_journal(job, engine):
    riffle("run", job, "--ckpt", "c", "--dump", "first", "--samples", 30)
    Path("control.yaml").write_text("weights: {web: 5, books: 1}")
    # Ranks give up waiting for the journal after some seconds, so the clock is held back. The sleep
    # gives a rank that wrongly does not wait the time to save. A barrier cannot do that, since a
    # correct rank would never reach it.
    env = fault("shell", "write", "journal.jsonl", rank=0) | slow_clock()
    env["FAULT_COMMAND"] = "sleep 0.5; kill -9 $PPID"
    assert run(job, engine, env).returncode != 0
    start = riffle("run", job, "--ckpt", "c", "--dump", "after")["start_position"]
    riffle("run", job, "--replay", "c", "--dump", "replayed")
    assert dumped("replayed") == dumped("first", "before")[:start] + dumped("after")


def test_every_file_of_the_newest_step_is_cut_short_or_flipped(job):
    assert run(job, "collective", {}, "--samples", 72).returncode == 0
    for rank, path in enumerate(sorted(Path("c/step-12").iterdir())):
        text = bytearray(path.read_bytes())
        text[text.index(b'"cursor": ') + 10] ^= 1
        path.write_bytes(text[: len(text) * rank // 2])
    assert "passed over a damaged" in launch("run", job, "--ckpt", "c", "--samples", 0).stderr
    assert check_restart(job) == 54


def test_a_passing_fault_does_not_make_an_older_checkpoint_pass_for_newest(job):
    riffle("run", job, "--ckpt", "c", "--save-every", 5, "--samples", 20)
    env = fault("estale", "open", "step-10/rank-0.json") | {"FAULT_TIMES": 2}
    assert riffle("run", job, "--ckpt", "c", "--samples", 0, env=env)["start_position"] == 20


def test_a_step_that_cannot_be_read_just_now_is_not_pruned(job):
    riffle("run", job, "--ckpt", "c", "--save-every", 5, "--samples", 20)
    log = fault("log", "open", "step-10/rank-0.json")
    to_restore = launch("run", job, "--from", "c", "--samples", 0, env=log).stderr.count("open by")
    env = fault("eacces", "open", "step-10/rank-0.json", after=to_restore)
    riffle("run", job, "--ckpt", "c", "--samples", 30, env=env)
    assert sorted(path.name for path in Path("c").glob("step-*")) == [
        "step-10",
        "step-15",
        "step-5",
    ]
