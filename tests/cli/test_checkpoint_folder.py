"""Ordinary mistakes around a checkpoint folder never repeat data or lose steps in silence."""

import json
import os
import re
import shutil
from pathlib import Path

import formats
import numpy as np
import pytest
from driver import (
    RIFFLE,
    ROOT,
    dumped,
    errors_in,
    fault,
    launch,
    refusal,
    riffle,
    settings,
    write_h5,
)


@pytest.fixture
def job():
    """A step is one sample."""
    write_h5("web.h5", np.arange(50_000, dtype="u2"))
    return settings("web.h5", batch=1)


def steps_in(folder="c"):
    return sorted({int(path.parent.name[5:]) for path in Path(folder).glob("step-*/rank-*.json")})


def content_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def train(job, samples, *flags, every=100, **options):
    flags = ["--ckpt", "c", "--save-every", every, "--samples", samples, *flags]
    return riffle("run", job, *flags, **options)


def restart_step(job):
    return riffle("run", job, "--ckpt", "c", "--samples", 0)["resumed_step"]


def meanwhile(command, step):
    """Runs the command when a job is about to write that step."""
    return fault("shell", "mkdir", f"/c/step-{step}", rank=None) | {"FAULT_COMMAND": command}


@pytest.mark.unsanitized
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_second_job_takes_the_folder_over_and_the_first_says_so(job, ranks):
    second = f"env -i SLURM_JOB_ID=4242 {RIFFLE} run {job} --ckpt c --samples 420 >second"
    # Rank 1 waits there too, or the second job could resume from a later step of that rank's.
    wait = "until [ -e ended ]; do sleep 0.01; done"
    env = meanwhile(f'[ "$OMPI_COMM_WORLD_RANK" = 1 ] || {{ {second}; touch ended; }}; {wait}', 200)
    flags = ["--ckpt", "c", "--save-every", 100, "--samples", 1800]
    done = launch("run", job, *flags, env=env, ranks=ranks)
    assert done.returncode == 1, done.stderr
    assert re.search(r"was not saved: .*taken this folder over \(Slurm job 4242, ", done.stderr)
    assert riffle("run", job, "--ckpt", "c", "--samples", 0)["position"] == 420


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "flags",
    ["--from c --samples 150", "--ckpt c --samples 0", "--ckpt c --dump no/rows || echo failed"],
)
def test_looking_at_a_running_jobs_folder_does_not_disturb_it(job, flags):
    train(job, 600, env=meanwhile(f"{RIFFLE} run {job} {flags} >second", 200))
    assert Path("second").read_text() and restart_step(job) == 600


@pytest.mark.unsanitized
def test_a_takeover_during_the_last_save_fails_it_and_prunes_nothing(job):
    env = meanwhile(f"{RIFFLE} run {job} --ckpt c --samples 520 >second", 600)
    flags = ["--ckpt", "c", "--save-every", 100, "--samples", 600, "--set", "keep=1"]
    assert "taken this folder over" in refusal("run", job, *flags, env=env, status=1)
    assert restart_step(job) == 520


def test_a_requeued_job_does_not_roll_back_again(job):
    train(job, 500)
    starts = []
    for attempt, (number, restarts) in enumerate([(7, 1), (7, 2), (7, 3), (8, 1)]):
        env = {"SLURM_JOB_ID": number, "SLURM_RESTART_COUNT": restarts}
        starts += [
            train(job, 150 + 300 * attempt, "--step", 100, "--rollback", env=env)["resumed_step"]
        ]
    assert starts == [100, 150, 450, 100]


def test_keep_prefers_the_new_runs_steps_to_many_that_a_rollback_left(job):
    train(job, 3000, every=50)
    train(job, 3001, "--step", 100, "--rollback", "--set", "keep=4", every=1000)
    assert steps_in() == [1000, 2000, 3000, 3001]


def test_a_model_from_before_the_first_save_is_no_purge(job):
    Path("c/step-100").mkdir(parents=True)
    Path("c/step-100/model.pt").write_text("weights")
    assert train(job, 10)["start_position"] == 0


def test_higher_steps_with_no_rank_file_get_a_notice(job):
    train(job, 300)
    os.remove("c/step-300/rank-0.json")
    assert "c/step-300 has no rank file" in launch("run", job, "--from", "c", "--samples", 0).stderr


def test_a_released_folder_that_has_lost_its_rollback_is_refused():
    shutil.copytree(ROOT / "tests/fixtures/version-1", ".", dirs_exist_ok=True)
    shutil.rmtree("rolled-back/step-6")
    message = refusal("run", "job.yaml", "--ckpt", "rolled-back", status=1)
    assert "step 4 keeps the rollback, and step 12 undoes it" in message


def test_from_writes_nothing_and_going_back_needs_rollback(job):
    train(job, 500, "--dump", "whole")
    before = content_of("c")
    old = ["--step", 100, "--samples", 120, "--set", "keep=5"]
    assert "--rollback" in refusal("run", job, "--ckpt", "c", *old, status=2, ranks=2)
    done = launch("run", job, "--from", "c", *old, "--dump", "old")
    assert "step 100, though c holds steps up to 500" in done.stderr
    assert dumped("old") == dumped("whole")[100:120]
    assert "one folder" in refusal("run", job, "--from", "c", "--ckpt", "./c/", status=2)
    assert "no checkpoint" in refusal("run", job, "--from", "typo", status=1)
    assert content_of("c") == before
    assert train(job, 510, "--step", 500)["resumed_step"] == 500


def test_from_only_starts_a_run_that_has_no_checkpoint_of_its_own(job):
    train(job, 300)
    fork = ["run", job, "--from", "c", "--step", 100, "--ckpt", "fork", "--samples"]
    assert [riffle(*fork, end)["start_position"] for end in (150, 170)] == [100, 150]
    assert steps_in("fork") == [150, 170] and steps_in("c") == [100, 200, 300]


def test_a_rollback_prunes_a_later_step_only_once_it_has_passed_it(job):
    train(job, 500)
    train(job, 150, "--step", 100, "--rollback", "--set", "keep=2", every=25)
    assert steps_in() == [125, 150, 200, 300, 400, 500]
    done = launch("run", job, "--ckpt", "c", "--samples", 250, "--set", "keep=2")
    assert "step 150, though c holds steps up to 500; they are left" in done.stderr
    assert steps_in() == [150, 250, 300, 400, 500]
    train(job, 650, "--set", "keep=2", every=130)
    assert steps_in() == [520, 650] and restart_step(job) == 650


@pytest.mark.slow
def test_a_kill_at_each_write_of_a_rollback_leaves_one_of_the_two_runs(job):
    train(job, 500)
    shutil.copytree("c", "clean")
    found = []
    for after in range(28):
        shutil.rmtree("c")
        shutil.copytree("clean", "c")
        flags = ["--ckpt", "c", "--step", 100, "--rollback", "--save-every", 60, "--samples", 2000]
        assert launch("run", job, *flags, env=fault("kill", "write", "/c", after)).returncode == -9
        found.append(restart_step(job))
        if found[-1] == 500:
            assert "--rollback" in refusal("run", job, "--ckpt", "c", "--step", 100, status=2)
        # A second kill, in the first save of the restart.
        killed = fault("kill", "mkdir", "/c/step-")
        assert launch("run", job, "--ckpt", "c", "--save-every", 1, env=killed).returncode == -9
        assert train(job, found[-1] + 1)["step"] == restart_step(job) == found[-1] + 1
    rolled_back = found[found.count(500) :]
    assert found[0] == 500 and rolled_back == sorted(rolled_back) and {100, 120} <= set(found)


@pytest.mark.parametrize("lost", ["", "owner.json", "journal.jsonl"])
def test_a_rollback_with_no_intact_checkpoint_names_the_steps_to_choose_from(job, lost):
    train(job, 500)
    train(job, 240, "--step", 200, "--rollback", every=20)
    for step in 200, 220, 240:
        Path(f"c/step-{step}/rank-0.json").write_text("")
    if lost:
        os.remove(f"c/{lost}")
    message = refusal("run", job, "--ckpt", "c", status=1)
    assert "step 100 keeps the rollback, and step 500 undoes it" in message
    train(job, 0, "--step", 100, "--rollback")
    assert restart_step(job) == 100


def test_damage_with_no_rollback_falls_back_to_the_step_before(job):
    train(job, 300)
    train(job, 400)
    Path("c/step-400/rank-0.json").write_text("")
    assert train(job, 350)["resumed_step"] == 300
    assert restart_step(job) == 350


@pytest.mark.parametrize("purged", ["step-*/rank-*", "**/*.json", "**/*.json*", "step-*", "[os]*"])
def test_a_purge_is_no_fresh_start(job, purged):
    train(job, 200)
    for path in list(Path("c").glob(purged)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert "rank files are gone" in refusal("run", job, "--ckpt", "c", "--samples", 1, status=1)


@pytest.mark.parametrize("damage", ["", "{}", "\0" * 100])
def test_the_owner_file_is_not_needed(job, damage):
    train(job, 300)
    train(job, 120, "--step", 100, "--rollback")
    Path("c/owner.json").write_text(damage)
    assert train(job, 130)["resumed_step"] == 120
    assert restart_step(job) == 130


def opened_by(job, *flags):
    done = launch("run", job, *flags, env=fault("log", "open", ".json"))
    assert done.returncode == 0, done.stderr
    return re.findall(r"open by : \S*?(step-\d+)/rank-\d+.json$", done.stderr, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("rolls_back", [False, True])
def test_the_files_read_do_not_grow_with_the_steps(job, rolls_back):
    def counts(steps):
        shutil.rmtree("c", ignore_errors=True)
        train(job, steps, every=1)
        at = steps // 2 if rolls_back else steps
        train(job, at, "--step", at, "--rollback")
        assert set(opened_by(job, "--from", "c", "--step", 7, "--samples", 0)) == {"step-7"}
        saving = ["--save-every", 1, "--samples", at + 10, "--set", f"keep={at - 3}"]
        found = [len(opened_by(job, "--ckpt", "c", *more)) for more in (["--samples", 0], saving)]
        assert steps_in() == list(range(14, max(at + 10, steps) + 1))
        return found

    few, many = counts(60), counts(600)
    assert few == many and 0 < few[0] < 5


def write_shards(folder, write=formats.npy, order=range(200), dtype="u4", **options):
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder)
    for index, shard in enumerate(order):
        write(f"{folder}/{index:03}", [np.arange(300) + 300 * shard], dtype, **options)
    return settings({"name": "web", "path": folder}, seq_len=8, batch=1)


def swapped(a, b):
    order = list(range(200))
    order[a], order[b] = b, a
    return order


# The fingerprint's runs of 1,024 tokens begin every 6.3 shards, and miss these.
@pytest.mark.parametrize("a, b", [(5, 11), (100, 189)])
def test_shards_that_change_places_are_refused(a, b):
    job = write_shards("web")
    train(job, 50, ranks=2)
    write_shards("web", order=swapped(a, b))
    for flags in ["--ckpt", "c"], ["--replay", "c"]:
        message = refusal("run", job, *flags, "--samples", 60, status=1, ranks=3)
        first, last = map(int, re.findall(r"web/(\d+)", message))
        assert "has other tokens than the file in its place" in message and first <= a <= last
    assert train(job, 60, "--set", "sources.web.restart=1")["start_position"] == 50


def test_a_source_that_was_away_is_compared_when_it_comes_back():
    write_h5("other.h5", np.arange(1000))
    train(write_shards("web"), 10)
    train(settings({"name": "other", "path": "other.h5"}, seq_len=8), 20)
    job = write_shards("web", order=swapped(5, 11))
    assert "in its place" in refusal("run", job, "--ckpt", "c", "--samples", 30, status=1)


def test_a_moved_converted_or_resharded_copy_resumes():
    job = write_shards("web")
    riffle("run", job, "--samples", 50, "--dump", "whole")
    train(job, 10, "--dump", "a")
    train(write_shards("moved", formats.hdf5, dtype=">i8", compression="gzip"), 20, "--dump", "b")
    train(write_shards("converted", formats.megatron, dtype="u2"), 30, "--dump", "d")
    os.mkdir("cut")
    for number, part in enumerate(np.array_split(np.arange(60_000), 7)):
        formats.npy(f"cut/{number}.npy", [part])
    train(settings({"name": "web", "path": "cut"}, seq_len=8, batch=1), 50, "--dump", "e")
    assert dumped(*"abde") == dumped("whole")


@pytest.mark.parametrize("folder", ["rolled-back", "with-owner"])
def test_a_released_folder_restores_and_takes_new_saves(folder):
    shutil.copytree(ROOT / "tests/fixtures/version-1", ".", dirs_exist_ok=True)
    riffle("run", "job.yaml", "--dump", "whole")
    flags = ["--ckpt", folder, "--save-every", 1, "--set", "keep=2"]
    first = riffle("run", "job.yaml", *flags, "--samples", 48, "--dump", "a", ranks=2)
    assert first["start_position"] == 40
    last = riffle("run", "job.yaml", *flags, "--dump", "b")
    assert dumped("a", "b") == dumped("whole")[40:]
    assert steps_in(folder) == [last["step"] - 1, last["step"]]


@pytest.mark.parametrize("engine, ranks", [("direct", None), ("direct", 3), ("collective", 3)])
@pytest.mark.parametrize("kind", ["eio", pytest.param("stall", marks=pytest.mark.unsanitized)])
def test_run_saves_before_it_ends_on_a_read_fault(job, engine, ranks, kind):
    flags = ["--set", f"engine={engine}", "--set", "read_ahead=0", "--set", "writers=1"]
    flags += ["--ckpt", "c", "--dump", "before", "--samples", 3000]
    flags += ["--set", "timeout=2"] if kind == "stall" else []
    env = fault(kind, "read", "web.h5", after=150, rank=ranks and 1)
    done = launch("run", job, *flags, ranks=ranks, env=env)
    assert done.returncode == 1 and "web.h5" in errors_in(done)[0], done.stderr
    failed_at = len(Path(f"before.{1 if ranks else 0}.jsonl").read_text().splitlines())
    assert failed_at > 50 and restart_step(job) == failed_at
    saved = next(Path(f"c/step-{failed_at}").glob("*.json"))
    assert json.loads(saved.read_text())["state"]["position"] == failed_at * (ranks or 1)
