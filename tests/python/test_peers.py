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
import comparison  # noqa: E402
import corpus  # noqa: E402
from figures import Figure  # noqa: E402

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


def test_ratios_pair_the_runs_of_a_round():
    def warm(rates, cpu):
        return {"warm": {"runs": rates, "cpu_runs": cpu, "tokens_per_second": {"median": rates[0]}}}

    loaders = {
        "riffle_python": warm([30, 10, 80], [4, 9, 1]),
        "riffle_cached": warm([90, 90, 90], [1, 1, 1]),
        "numpy_gather": warm([20, 5, 20], [2, 3, 4]),
        "h5py_rows": warm([10, 10, 10], [1, 1, 1]),
    }
    ratios = {(r["ours"], r["measure"]): r for r in comparison.ratios(loaders)}
    assert {ratio["peer"] for ratio in ratios.values()} == {"numpy_gather"}
    for measure, expected in [("speed", [1.5, 2, 4]), ("cpu", [0.25, 2, 3])]:
        ratio = ratios["riffle_python", measure]
        assert [ratio["min"], ratio["median"], ratio["max"]] == expected


def test_only_better_peers_win():
    medians = {"riffle_python": 5, "riffle_cached": 9, "numpy_gather": 6, "lit_data": 8}
    results = {name: {"median": value} for name, value in medians.items()}
    results |= {"h5py_rows": {"median": 1}, "megatron_core": {"over": "20 s"}}

    def winners(ours, more_is_better, noise=0):
        return Figure("", "", 1, more_is_better, results, noise).winners(ours)

    assert winners("riffle_python", True) == ["lit_data", "numpy_gather"]
    assert winners("riffle_python", True, noise=2) == ["lit_data"]
    assert winners("riffle_python", False) == ["h5py_rows"]
    assert winners("riffle_cached", True) == winners("riffle_blocks", True) == []


def bench(part, *loaders):
    flags = f"{part} --mib 16 --seconds 0.02 --repeats 1 --sizes 1e9 --data data --out out"
    command = [sys.executable, ROOT / "tests/peers/bench.py", *flags.split(), "--build", BUILD]
    done = subprocess.run(
        [*command, "--loaders", *loaders], capture_output=True, text=True, timeout=900
    )
    if "stays cached; put --data on a disk" in done.stderr:
        pytest.skip("the temporary folder is in memory, so nothing can be read cold")
    if "riffle-slowfs is missing" in done.stderr or "riffle-slowfs cannot mount" in done.stderr:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    assert "NumPy memmap" in ElementTree.parse("out/peers.svg").getroot().itertext()
    return json.loads(Path("out/results.json").read_text())[part]


@pytest.mark.slow
def test_a_small_comparison():
    names = ["riffle_python", "riffle_cached", "numpy_gather", "h5py_rows"]
    results = bench("loaders", *names)
    rates = {name: results["each"][name]["warm"]["tokens_per_second"]["median"] for name in names}
    fastest = max(rates["numpy_gather"], rates["h5py_rows"])
    assert results["ratios"][0]["median"] == rates["riffle_python"] / fastest
    for loader in results["each"].values():
        assert loader["resumes_exactly"]
        assert loader["shuffle_quality"] == pytest.approx(1, abs=0.15)
    report = Path("out/results.md").read_text()
    assert "| Checkpoint | NumPy memmap, h5py | NumPy memmap, h5py |" in report


@pytest.mark.slow
def test_a_small_pass_on_capped_storage():
    results = bench("capped", "riffle_python", "riffle_cached", "numpy_gather")
    samples, size = 2047, 16 * 2**20
    assert results["riffle_python"]["requests"]["median"] > samples / 2
    for name in "riffle_cached", "numpy_gather":
        assert results[name]["requests"]["median"] < samples / 2
        assert results[name]["bytes_read"]["median"] == pytest.approx(size, rel=0.1)
    for loader in results.values():
        assert loader["shuffle_quality"] == pytest.approx(1, abs=0.15)
