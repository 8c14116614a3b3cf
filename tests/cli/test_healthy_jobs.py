"""A harmless change to a file ends no job, and a stall outside the stream does."""

import os
import resource
from pathlib import Path

import formats
import numpy as np
import pytest
from driver import dumped, errors_in, fault, launch, read_h5, riffle, settings

pytestmark = pytest.mark.unsanitized


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))


@pytest.fixture
def job():
    os.mkdir("web")
    for number, part in enumerate(np.split(np.arange(240_000), 12)):
        formats.hdf5(f"web/{number}.h5", [part])
        os.utime(f"web/{number}.h5", (0, 0))  # so that any later change gives another time
    name = settings("web", read_ahead=0, batch=4)
    riffle("run", name, "--samples", 400, "--dump", "whole")
    return name


def meanwhile(command, rank=None):
    return fault("shell", "read", "web/", after=400, rank=rank) | {"FAULT_COMMAND": command}


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_touch_gets_a_notice(job, ranks):
    env = meanwhile("touch -d '1 minute' web/* ran", ranks and 1) | {"FAULT_AFTER": 200}
    done = launch("run", job, "--samples", 400, "--dump", "rows", env=env, ranks=ranks)
    assert done.returncode == 0 and Path("ran").exists(), done.stderr
    assert 1 <= done.stderr.count(".h5: its time of change is new") <= (ranks or 1)
    assert dumped("rows") == dumped("whole")


def test_a_touch_while_packing_gets_one_too(job):
    env = fault("shell", "read", "web/0.h5") | {"FAULT_BYTES": 40_000}  # not the probe's reads
    env["FAULT_COMMAND"] = "touch -d '1 minute' web/11.h5"
    done = launch("pack", "all.h5", "web", env=env)
    assert done.returncode == 0 and "web/11.h5: its time of change is new" in done.stderr
    assert np.array_equal(read_h5("all.h5"), np.arange(240_000))


def test_a_new_inode_number_gets_none(job):
    """As on FUSE. With few descriptors, each file is opened again and again."""
    env = meanwhile("cp -a web new; for f in $(ls new); do mv new/$f web; done; touch ran")
    flags = ["--samples", 400, "--dump", "rows"]
    done = launch("run", job, *flags, env=env, preexec_fn=few_descriptors)
    assert done.returncode == 0 and Path("ran").exists()
    assert done.stderr.count("\n") == 1 and "`ulimit -n`" in done.stderr
    assert dumped("rows") == dumped("whole")


@pytest.mark.parametrize("share", [0.01, 0.25, 0.5, 0.75, 0.99])
def test_other_content_of_the_same_size_still_fails(job, share):
    offset = int(share * os.path.getsize("web/3.h5"))
    env = meanwhile(f"printf xy | dd of=web/3.h5 bs=1 seek={offset} conv=notrunc")
    done = launch("run", job, "--samples", 400, env=env)
    assert done.returncode == 1 and "web/3.h5: the file was changed" in errors_in(done)[0]


@pytest.mark.parametrize(
    "calls, name, after",
    [
        ("open", "web/5.h5", 0),
        ("read", "web/5.h5", 0),
        ("open", "web/5.h5", 2),  # for the fingerprint
        ("open", "owner.json", 0),
        ("open", "step-2/rank-0.json", 0),
        ("open", "named.jsonl", 0),
        ("open", "control.yaml", 0),
    ],
)
def test_a_lone_rank_times_out_while_opening_or_restoring(job, calls, name, after):
    Path("control.yaml").write_text("")
    flags = ["--ckpt", "c", "--set", "journal=named.jsonl", "--control", "control.yaml"]
    riffle("run", job, *flags, "--samples", 8)
    flags += ["--set", "timeout=0.5", "--samples", 16]
    done = launch("run", job, *flags, env=fault("stall", calls, name, after))
    assert done.returncode == 1 and f"{name}: timeout" in errors_in(done)[0], done.stderr


@pytest.mark.parametrize("io", ["ompio", "romio321"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_stall_in_mpi_ios_open_times_out(io, ranks):
    job = settings(formats.hdf5("one.h5", [np.arange(9000)]))

    def run(env, *flags):
        env |= {"OMPI_MCA_io": io}
        return launch("run", job, "--samples", 0, *flags, env=env, ranks=ranks)

    log = fault("log", "open", "one.h5", rank=ranks - 1)
    alone = run(log, "--set", "mpi_io=never").stderr.count("open by")
    assert run(log).stderr.count("open by") > alone + 1
    done = run(
        fault("stall", "open", "one.h5", after=alone + 1, rank=ranks - 1), "--set", "timeout=1"
    )
    assert done.returncode != 0 and "one.h5: timeout" in errors_in(done)[0], done.stderr


def test_slow_storage_is_no_stall_while_each_file_answers():
    """By Riffle's clock each read takes a second, and all of them take longer than the timeout."""
    os.mkdir("web")
    for number in range(60):
        formats.npy(f"web/{number}.npy", [np.arange(30_000)])
    env = fault("slow", "read", "web/") | {"FAULT_SECONDS": 1}
    report = riffle("run", settings("web", timeout=100, read_ahead=0), "--samples", 1, env=env)
    assert report["open_seconds"] > 200
