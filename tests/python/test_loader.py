"""Batches, settings, errors and checkpoints, in one process."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from programs import BUILD, run
from tokens import open_loader, samples_of, write_counting

import riffle

pytestmark = pytest.mark.usefixtures("counting")


def test_it_gives_the_commands_stream():
    Path("job.yaml").write_text("{seq_len: 8, seed: 5, epochs: 2, sources: [{path: counting.h5}]}")
    run(BUILD / "bin/riffle", "run", "job.yaml", "--dump", "rows")
    rows = [json.loads(line) for line in Path("rows.0.jsonl").read_text().splitlines()]
    batches = list(riffle.Loader("job.yaml", batch=8))  # all kept, so none may be written over
    assert len(batches) == 250 and batches[0].keys() == {"input_ids", "labels"}
    for name in "input_ids", "labels":
        joined = np.concatenate([batch[name] for batch in batches])
        assert joined.dtype == np.int64 and joined.tolist() == [row[name] for row in rows]


@pytest.mark.parametrize(
    "tensors, kind", [("numpy", "ndarray"), pytest.param("torch", "Tensor", marks=pytest.mark.slow)]
)
def test_every_field(tensors, kind):
    expected = {
        "input_ids": ("int32", [[0, 1, 2, 3], [4, 5, 6, 0], [0] * 4]),
        "labels": ("int32", [[1, 2, 3, 4], [5, 6, -100, -100], [-100] * 4]),
        "position_ids": ("int32", [[0, 1, 2, 0], [0, 1, 2, 3], [0, 1, 2, 3]]),
        "loss_mask": ("bool", [[True] * 4, [True, True, False, False], [False] * 4]),
        "cu_seqlens": ("int32", [0, 3, 4, 8, 12]),
        "samples": ("int64", [0, 1, -1]),
        "sources": ("int32", [0, 0, -1]),
    }
    counts = {"label_count": 6, "row_count": 2, "max_seqlen": 4}
    source = {"path": write_counting("short.h5", 7), "eos": 2}
    job = {"seq_len": 4, "batch": 3, "shuffle": "none", "epochs": 1, "sources": [source]}
    (batch,) = riffle.Loader(job, fields=[*expected, *counts], id_type=np.int32, tensors=tensors)
    assert {name: batch.pop(name) for name in counts} == counts
    assert all(type(array).__name__ == kind for array in batch.values())
    assert {n: (str(a.dtype).split(".")[-1], a.tolist()) for n, a in batch.items()} == expected


def test_settings_may_be_of_any_ordinary_type():
    odd = write_counting(Path('it\'s [a], "b": #ü🙂.h5'), 17, first=100)
    loader = riffle.Loader(
        {"seq_len": np.int64(4), "batch": 9, "seed": 7},
        **{"sources.b.range": (0, Decimal("0.5"))},
        sources=(
            {"name": "null", "path": odd, "weight": 1e-7},
            {"name": "b", "path": [b"counting.h5"], "weight": np.float32(0.5)},
        ),
        batch=2.0,
        aggregate=False,
        epochs=None,
        layout={"tp": 1},
    )
    assert (loader.info.seq_len, loader.info.batch, loader.info.engine) == (4, 2, "direct")
    assert [(source.name, source.tokens) for source in loader.sources] == [
        ("b", 4000),
        ("null", 17),
    ]


@pytest.mark.parametrize(
    "arguments, kind, message",
    [
        ({"bach": 2}, riffle.SettingsError, "did you mean `batch`"),
        ({"batch": 0}, ValueError, "batch: `0` is out of range"),
        ({"seed": object()}, riffle.SettingsError, "seed: a object is no setting"),
        ({"sources": [{"path": {"a", "b"}}]}, riffle.SettingsError, "a set has no order"),
        ({"shuffle": "none\0x"}, riffle.UsageError, "NUL"),
        ({"sources": [{"path": "absent.h5"}]}, OSError, "absent.h5"),
        ({"fields": ["input_ids", "label"]}, riffle.UsageError, "`label` is not one of"),
        ({"fields": ["labels"]}, riffle.UsageError, "`input_ids` is always written"),
        ({"fields": ["input_ids", "max_seqlen"]}, riffle.UsageError, "comes with `cu_seqlens`"),
        ({"id_type": np.float32}, riffle.UsageError, "`float32` is not one of"),
        ({"rank": 1}, riffle.UsageError, "give both"),
        ({"rank": 2, "world_size": 2}, riffle.UsageError, "no rank 2 of 2"),
        ({"rank": 0, "world_size": 2**32 + 1}, riffle.UsageError, "`world_size` is 4294967297"),
        ({"comm": "world"}, riffle.UsageError, "a communicator of mpi4py"),
    ],
)
def test_a_bad_argument_is_named(arguments, kind, message):
    with pytest.raises(kind, match=message) as caught:
        open_loader(**arguments)
    assert isinstance(caught.value, riffle.Error)


def test_a_fault_in_the_data_has_riffles_message_status_and_rank():
    np.array([1, 2, -3] * 100, "<i4").tofile("bad.bin")
    with pytest.raises(riffle.DataError, match=r"rank 1: .*bad.bin") as caught:
        next(open_loader(sources=[{"path": "bad.bin", "dtype": "int32"}], rank=1, world_size=2))
    assert (caught.value.status, caught.value.rank) == (4, 1)


def test_notices_go_to_the_log(caplog):
    sources = [{"name": "a", "path": "counting.h5"}, {"name": "b", "path": "short.h5", "weight": 1}]
    sources[0]["weight"] = 1
    write_counting("short.h5", 17)
    assert len(list(open_loader(sources=sources, epochs=1))) == 1002
    assert [record.name for record in caplog.records] == ["riffle"]
    assert "source `b` has given its 1 epoch" in caplog.text


def test_a_second_loop_goes_on_and_says_so_once_the_stream_has_ended(caplog):
    loader = open_loader(batch=400, epochs=1)
    assert samples_of(loader, 1) + samples_of(loader, 2) == [*range(1000), *[-1] * 200]
    assert not list(loader) and not caplog.text
    assert not list(loader) and "already ended" in caplog.text
    caplog.clear()
    loader.seek(600)
    assert samples_of(loader, 9) == list(range(600, 1000)) and not caplog.text


def test_a_state_survives_json_and_any_rank_count():
    first = open_loader(batch=2, rank=2, world_size=3)
    samples_of(first, 5)
    state = json.loads(json.dumps(first.state_dict()))
    second = open_loader(batch=7)
    second.load_state_dict(state)
    assert samples_of(second, 1) == list(range(30, 37))
    with pytest.raises(riffle.SettingsError, match="seed"):
        open_loader(seed=1).load_state_dict(state)
    with pytest.raises(riffle.CheckpointError, match="no state of a Riffle loader"):
        second.load_state_dict({"loader": state})


def test_a_middle_stage_gets_counts_and_no_tensors():
    at = riffle.Coordinates(stage=1, stages=3)
    fields = ["input_ids", "row_count"]
    loader = open_loader(coordinates=at, rank=1, world_size=3, batch=600, epochs=1, fields=fields)
    assert list(loader) == [{"row_count": 600}, {"row_count": 400}]


def test_riffles_own_checkpoints():
    with open_loader(batch=10) as loader:
        with pytest.raises(riffle.NoCheckpointError):
            loader.restore("ckpt")
        for step in 1, 2:
            next(loader)
            loader.save(Path("ckpt"), step)
        loader.save_wait()
        assert Path("ckpt/step-2/rank-0.json").exists()
        loader.quiesce()
        assert (loader.restore("ckpt", 1), loader.position) == (1, 10)
        assert (loader.restore("ckpt"), loader.position) == (2, 20)
        with pytest.raises(riffle.CheckpointError):
            loader.restore("ckpt", 3)
        with pytest.raises(riffle.UsageError, match="`step` is -1"):
            loader.restore("ckpt", -1)  # which C would read as "the newest"
        assert (loader.stats().batches, loader.sources[0].samples_given) == (2, 20)
    with pytest.raises(riffle.UsageError, match="closed"):
        next(loader)
    loader.close()


def test_a_save_that_failed_is_raised_by_close():
    Path("file").touch()
    loader = open_loader()
    loader.save("file/ckpt", 1)
    with pytest.raises(riffle.FileError, match="file/ckpt"):
        loader.close()
