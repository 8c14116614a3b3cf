"""The imitated parallel file system. Times are only ever checked from below."""

import json
import os
import random
import sys
import time
from pathlib import Path

import pytest
from driver import BUILD, launch

SLOWFS = BUILD / "bin/riffle-slowfs"
CONTENT = random.Random(1).randbytes(3_000_000)


@pytest.fixture(autouse=True)
def data(in_own_folder):
    if not SLOWFS.exists():
        pytest.skip("riffle-slowfs is not built, for want of libfuse 3")
    Path("data/deep").mkdir(parents=True)
    Path("data/deep/file").write_bytes(CONTENT)
    done = launch("data", "true", program=SLOWFS)
    if done.returncode == 125:
        pytest.skip(done.stderr.strip())


def slowly(*options, code):
    """Returns the counts, and how long it took."""
    began = time.monotonic()
    done = launch(*options, "--counts=counts", "data", sys.executable, "-c", code, program=SLOWFS)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("counts").read_text()), time.monotonic() - began


def reading(times, threads=1):
    return f"""
import os, threading, concurrent.futures as futures
fd, all_ready = os.open("data/deep/file", os.O_RDONLY), threading.Barrier({threads})
def read(_):
    all_ready.wait()
    os.pread(fd, 100, 5)
list(futures.ThreadPoolExecutor({threads}).map(read, range({times})))"""


def test_it_shows_the_folder_as_it_is_and_read_only():
    Path("data/link").symlink_to(Path("data/deep/file").resolve())
    for number in range(500):
        Path(f"data/shard-{number}").touch()
    script = (
        "cat data/link > copy; ls data > names; ! touch data/new && ! cat data/absent && exit 3"
    )
    assert launch("data", "sh", "-c", script, program=SLOWFS).returncode == 3
    assert Path("copy").read_bytes() == CONTENT
    assert sorted(Path("names").read_text().split()) == sorted(os.listdir("data"))
    assert str(Path("data").resolve()) not in Path("/proc/mounts").read_text()


def test_each_read_and_open_waits():
    counts, seconds = slowly("--read-ms=50", "--open-ms=1000", code=reading(20))
    assert counts == {"opens": 1, "reads": 20, "bytes": 2000, "most_in_flight": 1}
    assert seconds >= 2


def test_requests_wait_side_by_side_up_to_the_cap():
    assert slowly("--read-ms=3000", code=reading(40, threads=40))[0]["most_in_flight"] == 40
    assert slowly("--read-ms=0", "--per-second=100", code=reading(160, threads=40))[1] >= 1.5


def test_the_page_cache_takes_repeated_reads():
    assert slowly("--page-cache", code=reading(20))[0]["reads"] <= 2


def test_bad_usage():
    for words in ["--read-ms=soon", "data", "true"], ["absent", "true"], ["data"]:
        assert launch(*words, program=SLOWFS).returncode == 2
    assert launch("data", "./absent", program=SLOWFS).returncode == 127


def measured(*words):
    done = launch(*words, "--json", program=BUILD / "bin/riffle-scale")
    assert done.returncode == 0 and os.listdir() == ["data"], done.stderr
    return json.loads(done.stdout)["figures"]


def test_the_comparison_counts_what_the_engines_ask_for():
    rows = measured("compare", "--scale=0.01", "--ranks=2")
    opens = {row["engine"]: row["opens"] for row in rows[12:14]}
    assert len(rows) == 20 and "shards" in rows[12]["storage"]
    assert opens["collective"] < opens["direct"]
    assert all(row["reads"] > 0 for row in rows[4:])


def test_the_targets_are_measured():
    *waits, blocks, rate, reads, half = measured("targets", "--scale=0.01", "--runs=1")
    assert len(waits) == 4 and all(0 <= row["median"] <= 100 for row in waits)
    assert blocks["median"] > 0 and rate["median"] > 0
    assert 0 < reads["median"] < half["median"]
