"""The checks and measures of `./dev bench peers`, and a small run of it with no peer installed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from programs import BUILD, ROOT

sys.path.append(str(ROOT / "tests/peers"))
import corpus  # noqa: E402

SAMPLES = 2**17


def batch_of(numbers):
    """By the rule, written another way: a pair's number lies in the low 15 bits of its tokens."""
    pairs = np.array(numbers)[:, None] * 2048 + np.arange(2049)
    rows = np.stack([pairs % 32768, pairs // 32768 + 32768], axis=2).reshape(len(numbers), -1)
    return rows[:, :4096].copy(), rows[:, 1:4097].copy()


def test_real_tokens_tell_their_samples():
    numbers = [0, 1, 15, 16, 17, 70_000, SAMPLES - 1, 5]
    assert corpus.sample_numbers(*batch_of(numbers), SAMPLES) == numbers


def test_other_tokens_are_refused():
    inputs, labels = batch_of(range(8))
    one_wrong = labels.copy()
    one_wrong[7, -1] += 1
    for bad in [
        (inputs, inputs),
        (inputs, one_wrong),
        (np.roll(inputs, 1, axis=0), labels),
        (0 * inputs, 0 * labels),
        (inputs.astype(np.int32), labels),
        (inputs[:4], labels[:4]),
        batch_of(range(SAMPLES - 7, SAMPLES + 1)),
    ]:
        with pytest.raises(ValueError):
            corpus.sample_numbers(*bad, SAMPLES)


def test_shuffle_quality_of_known_orders():
    random = np.random.default_rng(1)
    in_sixteenths = random.permuted(np.arange(SAMPLES).reshape(16, -1), axis=1).ravel()
    by_chance = 1024 * (1 - (1 - 1 / 128) ** 128)  # nearly 1 - 1/e of the regions
    for order, expected in [
        (random.permutation(SAMPLES), 1),
        (np.arange(SAMPLES), 8 / by_chance),
        (in_sixteenths, 64 / by_chance),
    ]:
        assert corpus.shuffle_quality(order, SAMPLES) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_a_small_comparison():
    flags = "loaders --mib 16 --seconds 0.02 --repeats 1 --sizes 1e9 --data data --out out"
    names = ["riffle_python", "numpy_gather", "h5py_rows"]
    command = [sys.executable, ROOT / "tests/peers/bench.py", *flags.split(), "--build", BUILD]
    done = subprocess.run(
        [*command, "--loaders", *names], capture_output=True, text=True, timeout=900
    )
    if "stays cached; put --data on a disk" in done.stderr:
        pytest.skip("the temporary folder is in memory, so nothing can be read cold")
    assert done.returncode == 0, done.stderr
    results = json.loads(Path("out/results.json").read_text())["loaders"]
    rates = {name: results["each"][name]["warm"]["tokens_per_second"]["median"] for name in names}
    fastest = max(rates["numpy_gather"], rates["h5py_rows"])
    assert results["ratios"]["fastest"]["median"] == rates["riffle_python"] / fastest
    for loader in results["each"].values():
        assert loader["resumes_exactly"]
        assert loader["shuffle_quality"] == pytest.approx(1, abs=0.15)
    assert "| Riffle | NumPy memmap | h5py |" in Path("out/results.md").read_text()
    assert "NumPy memmap" in ElementTree.parse("out/peers.svg").getroot().itertext()
