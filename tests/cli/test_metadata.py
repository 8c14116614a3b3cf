"""How many calls a job makes on its files, as strace counts them, and that making so few still
lets no changed file pass."""

import functools
import os
import re
import resource
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import formats
import h5py
import numpy as np
import pytest
from driver import RIFFLE, dumped, errors_in, fault, launch, riffle, settings, tokens_in

pytestmark = pytest.mark.unsanitized

METADATA = "open,openat,stat,lstat,fstat,newfstatat,statx,getdents64,readlink,access"
READS = "read,pread64,preadv,preadv2"
FILES = 120


@functools.cache
def can_trace():
    tried = shutil.which("strace") and subprocess.run(["strace", "true"], capture_output=True)
    return bool(tried) and tried.returncode == 0


def traced(calls, *words, **options):
    """Runs the command, and counts the calls of all its ranks by path, below the folder `data`."""
    if not can_trace():
        pytest.skip("strace is missing, or may not trace here")
    shutil.rmtree("trace", ignore_errors=True)
    os.mkdir("trace")
    flags = ["-ff", "--seccomp-bpf", "-y", "-s0", "-o", "trace/of"]
    flags += ["-e", "trace=" + ",".join(f"?{call}" for call in calls.split(","))]
    done = launch(*flags, RIFFLE, *words, program="strace", **options)
    assert done.returncode == 0, done.stderr
    lines = [line for path in Path("trace").iterdir() for line in path.read_text().splitlines()]
    found = (re.search(re.escape(f"{Path.cwd()}/") + r'(data\b[^">]*)', line) for line in lines)
    return Counter(match[1] for match in found if match)


def shards(write=formats.npy, ending=".npy", count=FILES, tokens=640, folder="data/files"):
    """Each token is its own offset in the source, modulo 60,000."""
    os.makedirs(folder)
    for number in range(count):
        ids = np.arange(number * tokens, (number + 1) * tokens) % 60_000
        write(f"{folder}/part-{number}{ending}", np.split(ids, 8))
    for path in Path(folder).iterdir():
        os.utime(path, (0, 0))  # so that any later change gives another time
    return folder


def limited(soft, hard):
    return functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def gzip(path, documents):
    return formats.hdf5(path, documents, chunks=True, compression="gzip")


def bare(path, documents):
    np.concatenate(documents).astype("u2").tofile(path)


# Opening


@pytest.mark.parametrize(
    "write, ending, path",
    [
        (formats.npy, ".npy", "data/files/*.npy"),
        slow(formats.npy, ".npy", "data/links"),
        slow(formats.hdf5, ".h5", "data/links/*"),
        slow(gzip, ".h5", "da[t]a/links/*.h5"),
        slow(formats.megatron, "", "data/links"),
    ],
    ids=["glob", "links", "HDF5 through links", "a glob of folders", "pairs"],
)
def test_opening_makes_few_calls_at_any_rank_count(write, ending, path):
    shards(write, ending)
    os.mkdir("data/links")
    for name in os.listdir("data/files"):
        os.symlink(f"../files/{name}", f"data/links/{name}")
    job = settings(path, read_ahead=0, batch=1)
    alone, together = (
        traced(METADATA, "run", job, "--samples", 0, ranks=ranks).total() for ranks in (None, 4)
    )
    assert alone >= 2 * FILES and together <= 10 * FILES
    assert together - alone < FILES


@pytest.mark.parametrize(
    "write, ending",
    [(formats.npy, ".npy"), (formats.llmc, ".bin"), (bare, ".bin"), (formats.datatrove, "")],
)
def test_a_flat_file_is_probed_in_three_reads(write, ending):
    """The fingerprint reads 32 places of the source, which leaves most files to the probe alone."""
    shards(write, ending, count=80, tokens=40_000)
    job = settings({"path": "data/files", "dtype": "uint16"}, read_ahead=0, batch=1)
    reads = traced(READS, "run", job, "--samples", 0)
    counts = sorted(count for path, count in reads.items() if path.endswith(ending or ".ds"))
    assert len(counts) == 80 and counts[40] == 3 and counts[-1] <= 5


@pytest.mark.parametrize("name, user_block", [("a.bin", 512), ("a.bin", 8192), ("a", 65536)])
def test_hdf5_behind_a_user_block_is_not_taken_for_bare_tokens(name, user_block):
    ids = np.arange(100_000) % 60_000
    formats.hdf5(name, [ids], "u2", file_options={"userblock_size": user_block})
    assert tokens_in({"path": name, "dtype": "uint16"}, seq_len=10_000) == list(ids)


def test_nor_is_one_whose_user_block_is_most_of_the_file():
    formats.hdf5("a.bin", [np.arange(10_001)], "u2", file_options={"userblock_size": 65536})
    assert tokens_in({"path": "a.bin", "dtype": "uint16"}, seq_len=1000) == list(range(10_001))


def test_an_external_link_is_followed_from_beside_the_symbolic_link():
    for folder, first in ("blobs", 500), ("snapshot", 0):
        os.mkdir(folder)
        formats.hdf5(f"{folder}/other.h5", [np.arange(first, first + 100)])
    with h5py.File("blobs/a.h5", "w") as file:
        file["tokens"] = h5py.ExternalLink("other.h5", "tokens")
    os.symlink("../blobs/a.h5", "snapshot/a.h5")
    assert tokens_in("snapshot/a.h5") == list(range(100))


@pytest.mark.slow
def test_ranks_get_the_layouts_of_unlike_files_in_several_exchanges():
    """Sizes, kinds and companions vary, and the layouts take more than one exchange of packets."""
    os.mkdir("data")
    for number in range(2500):
        ids = np.arange(number, number + 3 + number % 7, dtype=["u2", "i4", ">u2"][number % 3])
        np.save(f"data/part-{number}.npy", ids)
        np.save(f"data/part-{number}_loss_mask.npy", ids % 5 > 0)
    job = settings("data", epochs=1, seq_len=256, batch=4)
    riffle("run", job, "--dump", "one")
    riffle("run", job, "--dump", "three", ranks=3)
    assert dumped("three") == dumped("one") and len(dumped("one")) == 59


def on_own_disks(job, ranks, *flags):
    """Ranks 0 and 1 are on one node, and the others on a second, with a disk of its own."""
    script = f'cd node-$((OMPI_COMM_WORLD_RANK / 2)) && exec {RIFFLE} run {job} "$@"'
    return launch("-c", script, "-", *flags, program="sh", ranks=ranks)


@pytest.mark.parametrize(
    "change, message",
    [
        slow("true", None),
        ("cp node-1/d/part-0.npy node-1/d/part-6.npy", r"rank 2: .* is 7 files .* but 6 files"),
        slow("rm node-1/d/part-5.npy", r"rank 2: .* is 5 files .* but 6 files"),
        slow("mv node-1/d/part-5.npy node-1/d/part-9.npy", "rank 2: .* must see the same files"),
        slow("rm -r node-1/d", "rank 2: .*cwd/d: cannot open"),
        slow("cp node-1/d/part-0.npy node-1/d/part-1.npy", "part-1.npy: .* differs between nodes"),
    ],
    ids=["a copy", "one more", "one less", "another name", "no folder", "other content"],
)
def test_a_node_that_sees_other_files_is_refused(change, message):
    shards(count=6, folder="node-0/d")
    subprocess.run(f"cp -a node-0 node-1 && {change}", shell=True, check=True)
    job = Path(settings("/proc/self/cwd/d", engine="direct", epochs=1)).absolute()
    done = on_own_disks(job, 4)
    if message:
        assert done.returncode != 0 and re.search(message, errors_in(done)[0]), done.stderr
    else:
        assert (done.returncode, done.stderr) == (0, "")


def test_a_rank_that_lists_for_long_stays_in_step_with_the_others():
    """Pairing opens each HDF5 file that is named like a mask. By the clock of rank 0, each such
    open takes a second, so it tells rank 1 several times that it is still at work."""
    os.mkdir("data")
    for number in range(60):
        for name in "", "_mask":
            formats.hdf5(f"data/part-{number}{name}.h5", [np.arange(50)])
    env = fault("slow", "open", "_mask.h5", rank=0) | {"FAULT_SECONDS": 1}
    job = settings("data/*[0-9].h5", timeout=100)
    assert riffle("run", job, "--samples", 0, env=env, ranks=2)["open_seconds"] > 100


# Streaming


@pytest.mark.parametrize(
    "write, ending, packing, ranks",
    [
        (formats.npy, ".npy", "concat", None),
        slow(formats.megatron, "", "best_fit", None),
        slow(formats.hdf5, ".h5", "documents", 2),
    ],
)
def test_streaming_makes_few_calls_though_the_soft_limit_was_low(write, ending, packing, ranks):
    job = settings(shards(write, ending), packing=packing, seq_len=128, read_ahead="16Ki", batch=8)
    low = limited(100, 1024)
    opening, running = (
        traced(METADATA, "run", job, "--samples", samples, ranks=ranks, preexec_fn=low).total()
        for samples in (0, 48_000)
    )
    assert 0 < running - opening < 0.05 * 48_000


def test_a_limit_that_cannot_be_raised_gets_a_notice_and_a_warning():
    job, low = settings(shards()), limited(64, 100)
    advice = "needs about 120 open files, but keeps at most 50 with `ulimit -n` at 100"
    done = launch("run", job, "--samples", 8, preexec_fn=low)
    assert done.returncode == 0 and advice in done.stderr and "limit to 240" in done.stderr
    assert advice in riffle("plan", job, "--replicas", 1, preexec_fn=low)["warnings"][0]
    # Three replicas share the files, and the stored order reads one after another.
    assert riffle("plan", job, "--replicas", 3, preexec_fn=low)["warnings"] == []
    assert launch("run", job, "--samples", 8, "--set", "shuffle=none", preexec_fn=low).stderr == ""
    assert launch("run", job, "--samples", 8, preexec_fn=limited(64, 240)).stderr == ""


def test_files_that_a_library_must_keep_open_get_a_notice():
    done = launch("run", settings(shards(formats.ragged, ".h5", count=60)), "--samples", 8)
    assert "reads 60 files through a library" in done.stderr and "about 48" in done.stderr


def test_a_program_with_many_descriptors_of_its_own_does_not_run_out():
    held = [os.open("/dev/null", os.O_RDONLY) for _ in range(150)]
    try:
        flags = ["--samples", 5000]
        riffle("run", settings(shards()), *flags, pass_fds=held, preexec_fn=limited(240, 240))
    finally:
        for fd in held:
            os.close(fd)


def changed_run(command, *flags, write=formats.npy, ending=".npy", job=None, after=1500, **options):
    """Runs `command` once the stream has all files open. Returns the outcome, the number of the
    first sample with a wrong token, or None, and the number of samples that were handed out."""
    shards(write, ending, count=40, tokens=1280)
    write(f"other{ending}", np.split(np.full(1280, 65_000), 8))
    job = settings("data/files", read_ahead=0, batch=4, **(job or {}))
    env = fault("shell", "read", "data/files", after=after) | {"FAULT_COMMAND": command}
    done = launch("run", job, "--dump", "rows", *flags, env=env, **options)
    rows = dumped("rows")
    wrong = (r["sample"] for r in rows if len(set(np.diff(r["input_ids"])) - {1}) > 0)
    return done, next(wrong, None), len(rows)


OVERWRITE = "dd if=other.npy of=data/files/part-7.npy conv=notrunc"


@pytest.mark.parametrize("limit", [1024, 40], ids=["open", "closed to make room"])
def test_a_file_that_is_written_over_stops_the_job_soon(limit):
    low = limited(limit, limit)
    done, first_wrong, given = changed_run(OVERWRITE, "--samples", 50_000, preexec_fn=low)
    assert done.returncode == 1 and "part-7.npy: the file was changed" in errors_in(done)[0]
    assert given - (first_wrong or given) <= 100 * 40


def test_closing_finds_a_change_that_was_not_checked_yet():
    done, first_wrong, given = changed_run(OVERWRITE, "--samples", 1400)
    assert first_wrong is not None and given == 1400
    assert done.returncode == 1 and "part-7.npy: the file was changed" in errors_in(done)[0]


def test_a_stream_does_not_end_before_its_files_are_checked():
    one_epoch = {"epochs": 1, "seq_len": 36, "tail": "drop"}
    done, first_wrong, given = changed_run(OVERWRITE, job=one_epoch, after=1300)
    samples = 40 * 1280 // 36
    assert first_wrong is not None and samples - 4 <= given < samples  # all but the last batch
    assert done.returncode == 1 and "part-7.npy: the file was changed" in errors_in(done)[0]


def by_the_library(path, documents):
    """Riffle leaves the chunks of a file with a user block to HDF5."""
    return formats.hdf5(path, documents, file_options={"userblock_size": 512}, chunks=(8,))


@pytest.mark.parametrize("write, ending", [(formats.npy, ".npy"), (by_the_library, ".h5")])
def test_a_file_that_is_cut_short_gives_no_wrong_token(write, ending):
    command = f"truncate -s -2000 data/files/part-7{ending}"
    done, first_wrong, _ = changed_run(command, "--samples", 50_000, write=write, ending=ending)
    assert done.returncode == 1 and f"part-7{ending}: the file was cut short" in errors_in(done)[0]
    assert first_wrong is None


def test_the_benchmark_counts_what_strace_does():
    os.mkdir("data")
    words = ["bench", "--parts", "metadata", "--shards", 40, "--dir", Path("data").absolute()]
    words += ["--set", "seq_len=64", "--set", "read_ahead=16Ki"]
    rows = riffle(*words)["metadata"]
    counted = sum(
        row["opening_calls_per_file"] * 40 + row["streaming_calls_per_sample"] * row["samples"]
        for row in rows
    )
    calls = traced(METADATA, *words)
    # It also creates and removes each file, which takes an open and a stat.
    assert calls.total() - 2 * 40 == pytest.approx(counted, rel=0.03)
    assert [row["streaming_opens"] for row in rows] == [40, 40]
