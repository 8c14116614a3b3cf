"""The trainers of docs/examples/parallel learn, and learn the same under every layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, ROOT, launch, riffle, settings, write_h5

TRAINER, CUDA_TRAINER = BUILD / "bin/example_parallel", BUILD / "bin/example_cuda"
TEXT = (ROOT / "LICENSE").read_bytes()
SEQ_LEN, WIDTH, GLOBAL_BATCH = 12, 16, 24
LAYER_SHAPES = [(256, WIDTH), *3 * [(48, 2, WIDTH)], (256, WIDTH)]
STEPS = 60  # past the end of the first epoch, whose last sample is padded


@dataclass
class Way:
    recipe: str
    ranks: int
    overrides: str

    def words(self, job, folder, steps):
        return self.recipe, job, folder, steps, *self.overrides.split()


ALONE = Way("data-parallel", 1, "batch=24")
ASYNCHRONOUS = Way("asynchronous", 3, "batch=4")
WAYS = {
    "dp": Way("data-parallel", 3, "batch=2"),
    "fsdp": Way("fully-sharded", 3, "batch=4"),
    "tp": Way("tensor-parallel", 3, "batch=12 layout.tp=3"),
    "cp": Way("data-parallel", 3, "batch=8 layout.cp=3"),
    "pp": Way("pipelined", 3, "batch=4 layout.pp=3"),
    "dp-tp-pp": Way("hybrid", 8, "batch=6 layout.tp=2 layout.pp=2"),
    "tp-cp-pp": Way("hybrid", 8, "batch=12 layout.tp=2 layout.cp=2 layout.pp=2"),
}


def cases(ways):
    return [
        pytest.param(way, id=name, marks=[pytest.mark.slow] if way.ranks > 4 else [])
        for name, way in ways.items()
    ]


def train(way, job, folder, steps):
    """The loss at each step that printed one."""
    done = launch(*way.words(job, folder, steps), ranks=way.ranks, program=TRAINER)
    assert done.returncode == 0, done.stderr
    return {int(line.split()[1]): float(line.split()[3]) for line in done.stdout.splitlines()}


def read_model(folder):
    """[weights, Adam's means, its mean squares][all layers' numbers]"""
    numbers = np.fromfile(Path(folder, "model.bin"))[1:]
    ends = np.cumsum([3 * np.prod(shape) for shape in LAYER_SHAPES])
    return np.hstack([layer.reshape(3, -1) for layer in np.split(numbers, ends[:-1])])


def assert_same_model(folder, expected):
    np.testing.assert_allclose(read_model(folder), expected, rtol=0, atol=1e-10, equal_nan=False)


def assert_learns(losses):
    """A model that ignored its input could do no better than the entropy of the text's bytes."""
    shares = np.unique(list(TEXT), return_counts=True)[1] / len(TEXT)
    assert losses[STEPS] < -shares @ np.log(shares) - 0.4
    assert losses[STEPS] < losses[10] - 0.4


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """The settings, and the losses and model that one rank reaches with them."""
    folder = tmp_path_factory.mktemp("text")
    riffle("pack", folder / "text.h5", ROOT / "LICENSE")
    job = folder / "job.yaml"
    job.write_text(f"seq_len: {SEQ_LEN}\nsources: [{{path: text.h5}}]\n")
    return job, train(ALONE, job, folder, STEPS), read_model(folder)


def short_job(samples):
    """One epoch, whose last sample has 5 labels."""
    Path("short.txt").write_bytes(TEXT[1000:][: (samples - 1) * SEQ_LEN + 6])
    riffle("pack", "short.h5", "short.txt")
    return settings("short.h5", seq_len=SEQ_LEN, epochs=1)


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("way", cases(WAYS))
def test_each_synchronous_way_learns_what_one_rank_does(way, uninterrupted):
    job, losses, model = uninterrupted
    own_losses = train(way, job, "ckpt", STEPS)
    assert_learns(own_losses)
    assert own_losses == pytest.approx(losses, abs=1e-8)
    assert_same_model("ckpt", model)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_run_that_changes_its_layout_at_each_stop_follows_the_same_curve(uninterrupted):
    job, losses, model = uninterrupted
    own_losses = {}
    for number, way in enumerate([*WAYS.values(), ALONE], start=1):
        segment = train(way, job, "ckpt", min(8 * number, STEPS))
        assert min(segment) > 8 * (number - 1), "it started again"
        own_losses |= segment
    assert {step: own_losses[step] for step in losses} == pytest.approx(losses, abs=1e-8)
    assert_same_model("ckpt", model)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_asynchronous_replicas_learn_and_resume_where_they_met(uninterrupted):
    job, synchronous_losses, _ = uninterrupted
    losses = train(ASYNCHRONOUS, job, "whole", STEPS)
    assert_learns(losses)
    assert losses != pytest.approx(synchronous_losses, abs=1e-3)
    resumed = train(ASYNCHRONOUS, job, "cut", 20) | train(ASYNCHRONOUS, job, "cut", STEPS)
    assert resumed == pytest.approx(losses, abs=1e-8)


def test_asynchronous_replicas_average_what_each_learned_from_its_own_rows():
    job = short_job(samples=80)
    for way in ALONE, ASYNCHRONOUS:
        train(way, job, way.recipe, 1)
    # After one step, Adam's mean is a tenth of the gradient, which is linear in the rows.
    means = [read_model(way.recipe)[1] for way in (ALONE, ASYNCHRONOUS)]
    np.testing.assert_allclose(*means, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "way",
    cases({name: WAYS[name] for name in ("fsdp", "tp", "cp")})
    + cases({"dp-pp": Way("hybrid", 6, "batch=3 layout.pp=3")}),
)
def test_the_stream_may_end_inside_a_step_and_leave_a_replica_no_rows(way):
    job = short_job(samples=GLOBAL_BATCH + 2)
    losses = train(ALONE, job, "alone", 100)
    assert list(losses) == [2]
    assert train(way, job, "ckpt", 100) == pytest.approx(losses, abs=1e-8)
    assert_same_model("ckpt", read_model("alone"))


def test_an_asynchronous_replica_with_no_rows_takes_no_step():
    assert list(train(ASYNCHRONOUS, short_job(samples=2), "ckpt", 100)) == [1]
    assert np.isfinite(read_model("ckpt")).all()


def split_layers(numbers):
    ends = np.cumsum([np.prod(shape) for shape in LAYER_SHAPES])
    return list(map(np.reshape, np.split(numbers, ends[:-1]), LAYER_SHAPES))


def numpy_loss(weights, inputs, labels):
    embedding, *blocks, head = split_layers(weights)
    x = embedding[inputs]
    for block in blocks:
        x = x + np.maximum(x @ block[:, 0].T, 0) @ block[:, 1]
    logits = x @ head.T
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(x)), labels])


def test_the_gradients_match_finite_differences_of_a_numpy_model():
    job = short_job(samples=10)
    text = np.frombuffer(Path("short.txt").read_bytes(), np.uint8)
    pairs = text[:-1], text[1:]
    train(ALONE, job, "ckpt", 0)
    weights = read_model("ckpt")[0]
    assert train(ALONE, job, "ckpt", 1)[1] == pytest.approx(numpy_loss(weights, *pairs), abs=1e-8)

    gradients = 10 * read_model("ckpt")[1]
    random = np.random.default_rng(0)
    for layer in 3 * list(range(len(LAYER_SHAPES))):
        direction = np.zeros_like(weights)
        split_layers(direction)[layer][:] = random.normal(size=LAYER_SHAPES[layer])
        ahead, behind = (numpy_loss(weights + h * direction, *pairs) for h in (1e-7, -1e-7))
        assert gradients @ direction == pytest.approx((ahead - behind) / 2e-7, abs=1e-7)


@pytest.mark.parametrize(
    ("way", "message"),
    [
        (Way("sideways", 1, ""), "usage: example_parallel RECIPE"),
        (Way("data-parallel", 1, "batch=5"), "does not divide the global batch of 24"),
        (Way("fully-sharded", 2, "layout.tp=2"), "cannot train with tp 2 and pp 1"),
        (Way("data-parallel", 1, ""), "this model takes bytes"),
    ],
    ids=["way", "batch", "layout", "tokens"],
)
def test_refusals(way, message):
    write_h5("wide.h5", np.arange(1000, dtype=np.uint16))
    done = launch(*way.words(settings("wide.h5"), "ckpt", 1), ranks=way.ranks, program=TRAINER)
    assert done.returncode == 1 and message in done.stderr, done.stderr


@pytest.mark.unsanitized
@pytest.mark.skipif(not CUDA_TRAINER.exists(), reason="built without CUDA or NCCL")
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this node has an NVIDIA driver")
def test_the_cuda_trainer_says_that_there_is_no_driver():
    done = launch(short_job(samples=10), 2, 10, ranks=2, program=CUDA_TRAINER)
    assert done.returncode == 1 and "this node has no NVIDIA driver" in done.stderr, done.stderr
