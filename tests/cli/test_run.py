"""`riffle run`: its dump, its report, and stopping and resuming."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, RIFFLE, ROOT, dumped, launch, read_h5, refusal, riffle, settings, write_h5

NAME = 'we"b\\ü'


@pytest.fixture
def job():
    write_h5("web.h5", np.arange(3000))
    write_h5("code.h5", np.arange(5000, 6000), chunks=(64,))
    sources = [{"name": NAME, "path": "web.h5", "eos": 20}, {"name": "code", "path": "code.h5"}]
    return settings(sources, batch=2, epochs=2, seed=5)


def test_a_dump_has_a_line_for_each_row(job):
    report = riffle("run", job, "--dump", "rows", "--set", "shuffle=none", ranks=3)
    rows = dumped("rows")
    assert [row["sample"] for row in rows] == list(range(2 * (188 + 63)))
    assert (report["position"], report["labels"]) == (len(rows), 2 * (2999 + 999))
    assert report["ended"]
    second = [row for row in rows if row["source"] == NAME][1]
    assert second["input_ids"] == list(range(16, 32))
    assert second["labels"] == list(range(17, 33))
    assert second["position_ids"] == [*range(5), *range(11)]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["collective", "direct"])
def test_stopping_and_resuming_on_4_3_1_and_5_ranks(job, engine):
    whole = riffle("run", job, "--dump", "whole", "--digest")
    digests, step = 0, None
    for segment, (ranks, stop) in enumerate([(4, 100), (3, 200), (1, 300), (5, 10**6)]):
        flags = ["--set", f"engine={engine}", "--set", f"batch={segment + 1}", "--samples", stop]
        report = riffle(
            "run", job, *flags, "--ckpt", "c", "--dump", segment, "--digest", ranks=ranks
        )
        assert report["resumed_step"] == step
        assert report["step"] == (step or 0) + report["batches"]
        assert len(os.listdir(f"c/step-{report['step']}")) == ranks
        digests, step = digests + int(report["digest"], 16), report["step"]
    assert dumped(0, 1, 2, 3) == dumped("whole")
    assert digests % 2**64 == int(whole["digest"], 16)
    assert riffle("run", job, "--ckpt", "c")["samples"] == 0


def test_save_every_keep_and_a_rollback(job):
    riffle("run", job, "--ckpt", "c", "--save-every", 1, "--samples", 100, "--set", "keep=3")
    assert sorted(os.listdir("c")) == [
        "journal.jsonl",
        "owner.json",
        "status.json",
        "step-48",
        "step-49",
        "step-50",
    ]
    assert "no checkpoint of step 7" in refusal("run", job, "--ckpt", "c", "--step", 7, status=1)
    assert (
        riffle("run", job, "--ckpt", "c", "--step", 48, "--rollback", "--samples", 0)["position"]
        == 96
    )
    assert riffle("run", job, "--ckpt", "c", "--samples", 0)["position"] == 96


@pytest.mark.parametrize("ranks", [None, 3])
def test_damaged_checkpoints_are_passed_over_but_never_a_fresh_start(job, ranks):
    riffle("run", job, "--ckpt", "c", "--save-every", 5, "--samples", 20)
    newest, older = Path("c/step-10/rank-0.json"), Path("c/step-5/rank-0.json")
    newest.write_text(newest.read_text().replace('"position": 20', '"position": 22'))
    done = launch("run", job, "--ckpt", "c", "--samples", 0, "--json", ranks=ranks)
    assert '"position": 10' in done.stdout
    assert done.stderr.count("step-10/rank-0.json: its checksum") == 1
    older.write_text("")
    assert "damaged" in refusal("run", job, "--ckpt", "c", status=1, ranks=ranks)


def test_another_seed_on_resume_is_bad_settings(job):
    riffle("run", job, "--ckpt", "c", "--samples", 20)
    assert "`seed`" in refusal("run", job, "--ckpt", "c", "--set", "seed=6", status=2, ranks=2)


def test_places_that_cannot_be_written_fail_the_run(job):
    assert "gone/rows" in refusal("run", job, "--dump", "gone/rows", status=1, ranks=2)
    assert "web.h5" in refusal("run", job, "--ckpt", "web.h5", status=1, ranks=2)
    os.symlink("/dev/full", "rows.1.jsonl")
    assert "rows.1.jsonl" in refusal("run", job, "--dump", "rows", status=1, ranks=2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("launcher", [[], ["mpirun", "-n", "2"]])
def test_progress_shows_on_a_terminal_only(job, launcher):
    words = [*launcher, RIFFLE, "run", job, "--samples", "40", "--step-ms", "40"]
    screen, terminal = pty.openpty()
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.set_blocking(screen, False)
    assert b" of 40 samples" in os.read(screen, 4096)
    assert subprocess.run(words, capture_output=True).stderr == b""


@pytest.mark.slow
@pytest.mark.unsanitized
def test_memory_does_not_creep(job):
    def peak(samples):
        flags = ["--set", "epochs=endless", "--samples", samples, "--save-every", 500]
        report = riffle("run", job, *flags, "--ckpt", f"c{samples}", "--set", "keep=2", ranks=2)
        return report["peak_memory_bytes"]

    assert peak(600_000) - peak(100_000) < 2e6


def test_files_of_format_version_1_still_open():
    shutil.copytree(ROOT / "tests/fixtures/version-1", ".", dirs_exist_ok=True)
    assert read_h5("tokens.h5").tolist() == list(range(1000))
    assert riffle("inspect", "tokens.h5")["tokenizer"] == "counting"
    whole = riffle("run", "job.yaml", "--dump", "whole", "--digest")
    assert whole["digest"] == "8e7f5a9efd034d76"
    rest = riffle("run", "job.yaml", "--ckpt", "rolled-back", "--dump", "rest")
    assert rest["start_position"] == 40
    assert dumped("rest") == dumped("whole")[40:]


def test_the_folder_of_one_step_is_no_fresh_start(job):
    riffle("run", job, "--ckpt", "c", "--samples", 20)
    assert "folder above it" in refusal("run", job, "--ckpt", "c/step-10", status=2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("ranks", [None, 3])
def test_leaving_without_closing_neither_crashes_nor_loses_a_save(ranks):
    options = {} if ranks else {"compression": "gzip", "chunks": (20000,)}
    write_h5("big.h5", np.arange(4_000_000) % 50000, dtype="u2", **options)
    words = [settings("big.h5", seq_len=1024, batch=8), *(["mpi"] if ranks else [])]
    done = launch(*words, ranks=ranks, program=BUILD / "bin/careless_trainer")
    assert done.returncode == 0, done.stderr
    assert len(list(Path("ckpt/step-64").glob("*.json"))) == (ranks or 1)
