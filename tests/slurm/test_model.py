"""Jobs larger than this machine: 64 real ranks, and riffle-scale's model against real runs."""

import json
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, dumped, launch, riffle, settings, write_h5

pytestmark = pytest.mark.alone


def project(*flags):
    done = launch("project", "--json", *flags, program=BUILD / "bin/riffle-scale")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_64_ranks_give_the_stream_of_one():
    """In groups of unequal size, with a last call that is not full, between two other sizes."""
    write_h5("a.h5", np.arange(16 * 1000 + 1, dtype="<u4"))
    write_h5("b.h5", np.arange(10**6, 10**6 + 16 * 500 + 1, dtype="<u4"))
    sources = [{"name": name, "path": f"{name}.h5"} for name in "ab"]
    job = settings(sources, batch=3, epochs=2, group_size=24)
    riffle("run", job, "--ckpt", "ckpt", "--samples", 100, "--dump", "before")
    report = riffle("run", job, "--ckpt", "ckpt", "--dump", "after", ranks=64)
    assert (report["ranks"], report["engine"], report["ended"]) == (64, "collective", True)
    riffle("run", job, "--dump", "whole")
    rows = dumped("before", "after")
    assert rows == dumped("whole")
    starts = [*range(0, 16_000, 16), *range(10**6, 10**6 + 8000, 16)]
    assert sorted(row["input_ids"][0] for row in rows) == sorted(2 * starts)


@pytest.mark.parametrize(
    ("engine", "shuffle", "ranks"),
    [("collective", "global", 4), ("collective", "blocks", 4), ("direct", "blocks", 9)],
)
def test_the_model_agrees_with_a_real_run(engine, shuffle, ranks):
    """The run is long enough that what is read ahead at its end counts little."""
    with open("sparse.bin", "wb") as file:
        file.truncate(1 << 36)
    job = {"engine": engine, "shuffle": shuffle, "group_size": 2, "block_samples": 16}
    job = settings({"path": "sparse.bin", "dtype": "uint16"}, seq_len=4096, batch=8, **job)
    report = riffle("run", job, "--samples", 12_000, "--set", "read_ahead=256Ki", ranks=ranks)

    flags = [f"--gpus={ranks}", "--group-size=2", "--block-samples=16", "--token-bytes=2"]
    loads = project(*flags, "--tokens-per-gpu-second=4096")["load"]  # a sample a second on each
    (load,) = (row for row in loads if (row["engine"], row["shuffle"]) == (engine, shuffle))
    seconds = report["samples"] / ranks
    assert report["bytes_read"] == pytest.approx(load["MB/s read"] * 1e6 * seconds, rel=0.1)
    each = report["per_rank"]["ranges_read"]
    expected = load["requests a second"] * seconds / ranks
    assert (each["min"] + each["max"]) / 2 == pytest.approx(expected, rel=0.15)


def test_the_projection_by_hand():
    times = {"concat": [0.001, 0.001, 0.0011], "best_fit": [0.01, 1, 16]}
    rows = [
        {"packing": packing, "ranks": ranks, "seconds_per_call": time}
        for packing in times
        for ranks, time in zip([256, 4096, 65536], times[packing], strict=True)
    ]
    Path("planning.json").write_text(json.dumps({"planning": rows}))
    found = project("--tokens=100T", "--tokens-per-gpu-second=8192", "--planning=planning.json")
    assert found["projection"] and found["days"] == pytest.approx(8.62, abs=0.01)
    assert found["load"][1]["requests a second"] == 2 * 16384
    assert found["load"][1]["MB/s exchanged"] == pytest.approx(537 * 255 / 256, abs=0.1)
    concat, best_fit = found["planning"]
    assert concat["replicas that fill the core"] is None
    assert best_fit["% of a core"] == pytest.approx(100)  # 4 s of planning in a step of 4 s
    assert best_fit["replicas that fill the core"] == 16000


def test_the_metadata_load_by_hand():
    found = project("--files=200K", "--gpus=4096", "--tokens-per-gpu-second=4096")
    assert found["start_up"][0]["metadata calls to open"] == 5 * 200_000 + 4096
    direct, collective = found["metadata"]
    assert direct["files held open in all"] == 4096 * 65536
    assert direct["later calls a sample"] == pytest.approx(0.02 + 3 * (1 - 65536 / 200_000))
    assert collective["files a rank reads"] == 782  # a group has 256 ranks
    assert collective["later calls a second"] == pytest.approx(4096 / 50)


def test_the_metadata_model_agrees_with_the_benchmark():
    flags = ["--shards", 600, "--set", "seq_len=64", "--set", "read_ahead=16Ki", "--dir", "."]
    rows = riffle("bench", "--parts", "metadata", *flags, ranks=2)["metadata"]
    assert len(rows) == 4
    for row in rows:
        found = project("--files=600", "--gpus=2", f"--descriptor-limit={row['descriptor_limit']}")
        (load,) = (each for each in found["metadata"] if each["engine"] == row["engine"])
        expected = load["later calls a sample"] + load["calls for first opens"] / row["samples"]
        assert row["streaming_calls_per_sample"] == pytest.approx(expected, rel=0.25)
