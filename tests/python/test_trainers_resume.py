"""transformers, Lightning, Fabric and Accelerate: 3 steps on 2 processes, then 4 more on 1."""

import itertools
import json
import sys

import pytest
import torch
import torch.nn.functional as F
import trainers
from programs import run
from trainers import STEP_SAMPLES, plain_batches, rows_in, write_job

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trainers")]

PACKED = {"packing": "best_fit"}  # so that batches differ in their number of labels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trainers")


@pytest.fixture(scope="module")
def on_1_at_first(folder):
    """Only this run grows on its resume. Lightning's count of batches then runs ahead of it."""
    with pytest.MonkeyPatch.context() as patch:
        (folder / "lightning to the end").mkdir()
        patch.chdir(folder / "lightning to the end")
        write_job(batch=2, epochs=1, **PACKED)
        return trainers.in_lightning(3, 2, None)


@pytest.fixture(scope="module")
def on_2(folder, on_1_at_first):
    """For each run, what each rank reports."""
    for name in trainers.RUNS:
        with pytest.MonkeyPatch.context() as patch:
            (folder / name).mkdir()
            patch.chdir(folder / name)
            write_job(batch=2, **PACKED)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    on_loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    on_loopback += ["--local-addr", "127.0.0.1"]
    run(*launcher, *on_loopback, trainers.__file__, cwd=folder, env={"GLOO_SOCKET_IFNAME": "lo"})
    ranks = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def steps_of(ranks, accumulation):
    """The batches that the model saw in each step, on all ranks."""
    starts = range(0, len(ranks[0]["seen"]), accumulation)
    return [[b for rank in ranks for b in rank["seen"][n : n + accumulation]] for n in starts]


def assert_same_steps(steps, plain):
    assert [sorted(rows_in(step)) for step in steps] == [sorted(step["rows"]) for step in plain]


def test_transformers(folder, on_2, monkeypatch):
    monkeypatch.chdir(folder / "transformers")
    resumed = trainers.in_transformers(7, 4, "out/checkpoint-3")

    model, plain, evaluations = trainers.llama(), [], {}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    (held_out,) = plain_batches(100, split="validation")
    for step, batch in enumerate(itertools.islice(plain_batches(), 7), start=1):
        loss = trainers.losses_by_document(model, batch)[batch["labels"] != -100].mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        plain.append({"rows": batch["input_ids"].tolist(), "loss": loss.item()})
        with torch.no_grad():
            losses = trainers.losses_by_document(model, held_out)
        labels = held_out["labels"]
        parts = {"": labels > 0, "code_": (labels > 0) & (labels < 501), "web_": labels >= 501}
        evaluations[step] = {f"eval_{n}loss": losses[at].mean().item() for n, at in parts.items()}

    assert_same_steps(steps_of(on_2["transformers"], 2) + steps_of([resumed], 4), plain)
    log = resumed["log"]  # it begins with that of the checkpoint
    losses = [line["loss"] for line in log if "loss" in line]
    assert losses == pytest.approx([step["loss"] for step in plain], abs=1e-4)
    reported = [line for line in log if "eval_loss" in line]
    assert [line["step"] for line in reported] == [2, 3, 4, 6, 7]
    for line in reported:
        expected = evaluations[line["step"]]
        assert {name: line[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def train_plainly(steps):
    """What the model sees in each step, and the validation loss after each."""
    model, evaluations = trainers.small_model(), []
    seen = trainers.watch(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    (held_out,) = plain_batches(100, split="validation")
    for batch in itertools.islice(plain_batches(), steps):
        logits = model(batch["input_ids"])
        F.cross_entropy(logits.mT, batch["labels"], reduction="none").mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        with torch.no_grad():
            logits = model(held_out["input_ids"])
            evaluations.append(F.cross_entropy(logits.mT, held_out["labels"]).item())
    return seen, evaluations


@pytest.mark.parametrize(
    "name, checkpoint",
    [("lightning", "step=3.ckpt"), ("fabric", "checkpoint"), ("accelerate", "checkpoint")],
)
def test_a_bare_loader(folder, on_2, monkeypatch, name, checkpoint):
    monkeypatch.chdir(folder / name)
    write_job(batch=STEP_SAMPLES // 2, **PACKED)
    resumed = trainers.RUNS[name](7, 2, checkpoint)
    plain, evaluations = train_plainly(7)
    steps = steps_of(on_2[name], 2) + steps_of([resumed], 2)
    assert_same_steps(steps, plain)
    losses = [sum(batch["loss"] for batch in step) for step in steps]
    assert losses == pytest.approx([step["loss"] for step in plain], rel=1e-5)
    reported = [rank["val_loss"] for rank in [*on_2[name], resumed]]
    assert reported == pytest.approx([evaluations[n] for n in (2, 2, 6)], abs=1e-5)


def real_rows(seen):
    return sorted(row for row in rows_in(seen) if any(row))


def test_lightning_reaches_the_end_on_more_processes(folder, on_1_at_first, on_2, monkeypatch):
    monkeypatch.chdir(folder / "lightning to the end")
    seen = [b for rank in [on_1_at_first, *on_2["lightning to the end"]] for b in rank["seen"]]
    assert real_rows(seen) == sorted(
        row for b in plain_batches(1) for row in b["input_ids"].tolist()
    )


@pytest.mark.parametrize("name", ["fabric", "accelerate"])
def test_a_recipe_steps_on_the_last_batches_of_a_stream(name):
    write_job(batch=4, epochs=1)
    assert len(plain_batches(4)) % 2 == 1
    result = trainers.RUNS[name](1000, 2, None)
    plain, evaluations = train_plainly(1000)
    assert real_rows(result["seen"]) == real_rows(plain)
    assert result["val_loss"] == pytest.approx(evaluations[-1], abs=1e-5)


@pytest.mark.parametrize(
    "way, words",
    [
        ("adapter", "to 1 replicas, but the Trainer has 2"),
        ("stock", "riffle.integrations.transformers.Trainer"),
        ("lightning", "to 1 replicas, but Lightning has 2"),
        ("accelerate", "register_for_checkpointing"),
    ],
)
def test_a_loader_that_is_rank_0_of_1_on_every_rank_is_refused(on_2, way, words):
    assert words in on_2["refusals"][0][way]


@pytest.mark.parametrize("way", ["accelerate", "accelerate, resumed", "fabric", "fabric, resumed"])
def test_such_a_loader_is_refused_in_a_checkpoint_that_all_ranks_share(on_2, way):
    first, second = (rank[way] for rank in on_2["shared"])
    assert first is None and "without rank= and world_size=" in second
