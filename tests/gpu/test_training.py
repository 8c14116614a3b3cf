"""Models learn from batches on the GPU."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from driver import launch, settings
from machine import BUILD, ROOT
from ranks import with_nccl
from training import MemmapSamples, Transformer, memmap_batches, trainer

import riffle

SEQ_LEN, BATCH, STEPS = 32, 16, 100
TEXT = np.frombuffer((ROOT / "LICENSE").read_bytes(), np.uint8)[: 350 * SEQ_LEN + 1]
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpus(1))]
)


@pytest.fixture
def text_job():
    TEXT.astype("<u2").tofile("text.bin")
    return settings({"path": "text.bin", "dtype": "uint16"}, seq_len=SEQ_LEN, batch=BATCH)


def assert_learns(losses):
    """A model that ignored its input could do no better than the entropy of the text's bytes."""
    shares = np.unique(TEXT, return_counts=True)[1] / len(TEXT)
    assert losses[-1] < -shares @ np.log(shares) - 0.4 and losses[-1] < losses[0] - 0.4


def example_losses(job, ranks, tp):
    batch = f"batch={BATCH * tp // ranks}"
    words, options = with_nccl(BUILD / "bin/example_cuda", job, tp, STEPS, batch, ranks=ranks)
    done = launch(*words, **options)
    assert done.returncode == 0, done.stderr
    return [float(line.split()[3]) for line in done.stdout.splitlines() if line.startswith("step")]


@pytest.mark.gpus(1)
def test_the_cuda_example_learns_the_same_alone_and_under_tensor_and_data_parallelism(text_job):
    alone = example_losses(text_job, ranks=1, tp=1)
    assert_learns(alone)
    assert example_losses(text_job, ranks=4, tp=2) == pytest.approx(alone, abs=0.01)


@on_each_device
def test_a_transformer_learns_the_same_from_riffle_and_from_a_data_loader(text_job, device):
    def losses(batches):
        step = trainer(Transformer(256, SEQ_LEN, width=64, layers=2).to(device))
        return [loss.item() for loss in list(map(step, itertools.islice(batches, STEPS)))]

    loader = riffle.Loader(text_job, device=device)
    order = [loader.show(sample).pieces[0].token // SEQ_LEN for sample in range(STEPS * BATCH)]
    samples = MemmapSamples("text.bin", SEQ_LEN)
    from_riffle = losses(loader)
    assert_learns(from_riffle)
    from_memmap = losses(memmap_batches(samples, device, batch_size=BATCH, sampler=order))
    assert from_riffle == pytest.approx(from_memmap, abs=0.01)


def test_the_benchmark_runs_in_small_on_the_cpu():
    done = launch(Path(__file__).with_name("bench.py"), "--smoke", program=sys.executable)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("target") == 4
