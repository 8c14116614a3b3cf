"""Watching a Python trainer: its flat statistics, and its news in the checkpoint folder."""

import json
import sys
from types import SimpleNamespace

import pytest
from programs import BUILD, run
from tokens import open_loader, write_counting

import riffle

pytestmark = pytest.mark.usefixtures("counting")


def take(loader, count):
    for _ in range(count):
        next(loader)


def test_metrics_are_flat_numbers_with_rates_since_the_last_call(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("riffle._metrics.time", SimpleNamespace(monotonic=lambda: now[0]))
    write_counting("b.h5", 801)
    sources = [{"name": "a", "path": "counting.h5", "weight": 3}]
    sources.append({"name": "b", "path": "b.h5", "weight": 1})
    loader = open_loader(sources=sources, batch=2, rank=0, world_size=2)
    now[0] = 100  # the model is built
    take(loader, 10)
    now[0] = 104
    first = loader.metrics()
    assert {type(value) for value in first.values()} == {int, float}
    assert (first["data/position"], first["data/tokens"], first["data/batches"]) == (40, 320, 10)
    assert first["data/tokens_per_second"] == 80
    assert (first["data/sources/b/tokens"], first["data/sources/b/share"]) == (80, 0.25)
    assert first["data/sources/b/epochs"] == pytest.approx(0.1)
    assert first["data/wait_share"] == pytest.approx(first["data/wait_seconds"] / 4)
    take(loader, 5)
    now[0] = 105
    second = loader.metrics(prefix="")
    assert (second["tokens"], second["tokens_per_second"]) == (480, 160)
    assert {f"data/{key}" for key in second} == set(first)


def test_a_trainer_that_keeps_its_own_state_claims_a_folder_for_its_news():
    loader = open_loader()
    loader.claim_folder("news", 0)
    take(loader, 7)
    loader.skip(first=20, count=5)
    loader.save_wait()
    report = riffle.status("news")
    assert (report["state"], report["position"], report["last_save"]) == ("running", 7, None)
    assert (report["changes"][-1]["event"], report["changes"][-1]["count"]) == ("skip", 5)
    state = loader.state_dict()
    loader.close()
    with open_loader() as resumed:
        resumed.claim_folder("news", 7)
        resumed.load_state_dict(state)
        take(resumed, 3)
    report = riffle.status("news")
    assert (report["state"], report["position"], report["step"]) == ("closed", 10, 7)
    assert report["batches_since_step"] == 3
    assert [line["event"] for line in report["changes"]] == ["start", "skip", "resume"]


def test_the_function_and_the_command_agree():
    with open_loader() as loader:
        take(loader, 3)
        loader.save("ckpt", 1)
    reports = (
        riffle.status("ckpt"),
        json.loads(run(BUILD / "bin/riffle", "status", "ckpt", "--json")),
    )
    for report in reports:
        del report["age_seconds"], report["last_save"]["age_seconds"]
    assert reports[0] == reports[1] and reports[0]["position"] == 3
    with pytest.raises(riffle.NoCheckpointError, match="no checkpoint folder"):
        riffle.status(".")


def test_ranks_that_never_meet_are_compared_by_their_checkpoints():
    loaders = [open_loader(rank=rank, world_size=3) for rank in range(3)]
    for loader in loaders:
        take(loader, 5)
        loader.save("ckpt", 5)
        loader.save_wait()
    readers = riffle.status("ckpt")["readers"]
    assert sorted(reader["rank"] for reader in readers["slowest"]) == [0, 1, 2]


def test_a_job_that_has_lost_its_folder_writes_no_more_news():
    old, new = open_loader(), open_loader()
    old.save("ckpt", 0)
    old.save_wait()
    new.restore("ckpt")
    take(new, 2)
    new.claim_folder("ckpt", 0)
    take(old, 9)
    old.close()
    report = riffle.status("ckpt")
    assert (report["state"], report["position"]) == ("running", 2)


def test_an_error_that_the_trainer_gets_past_is_no_failure():
    write_counting("b.h5", 17)
    sources = [{"name": "a", "path": "counting.h5", "weight": 1}]
    sources.append({"name": "b", "path": "b.h5", "weight": 1, "epochs": 1})
    with open_loader(sources=sources, on_exhausted="error") as loader:
        loader.claim_folder("ckpt", 0)
        with pytest.raises(riffle.ExhaustedError):
            take(loader, 9)
        loader.save_wait()
        assert "source `b`" in riffle.status("ckpt")["error"]
        loader.set_weights({"a": 1})
        take(loader, 1)
    assert riffle.status("ckpt")["state"] == "closed"


def test_an_exit_without_a_close_is_noted():
    code = """
import sys
sys.modules["torch"] = None
import riffle
loader = riffle.Loader({"seq_len": 8, "sources": [{"path": "counting.h5"}]})
loader.save("ckpt", 0)
for _ in range(4):
    next(loader)
"""
    run(sys.executable, "-c", code)
    report = riffle.status("ckpt")
    assert (report["state"], report["position"]) == ("exited", 4)
