"""Damage is not streamed, and not given fresh checksums."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import (
    HANG_SECONDS,
    RIFFLE,
    dumped,
    launch,
    refusal,
    riffle,
    run_refusal,
    settings,
    write_h5,
)
from formats import datatrove, hdf5, megatron, patch

TOKENS = np.arange(2_500_000) % 60000 + 1
DOCUMENTS = np.split(TOKENS, 2500)


def native(tokens=TOKENS, **arrays):
    for name, values in {"tokens": tokens, **arrays}.items():
        write_h5("in.h5", values, name)
    riffle("pack", "a.h5", "in.h5")


def zero(name, first, count, path="a.h5"):
    with h5py.File(path) as file:
        start, width = file[name].id.get_offset(), file[name].dtype.itemsize
    patch(path, start + first * width, bytes(count * width))


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("name", ["tokens", "loss_mask", "doc_offsets"])
def test_pack_checks_its_inputs_checksums(name, ranks):
    native(loss_mask=TOKENS > 0, doc_offsets=np.arange(2501) * 1000)
    zero(name, 1, 1)
    assert f"/{name} 0 to" in refusal("pack", "b.h5", "a.h5", status=1, ranks=ranks)
    assert not list(Path().glob("b.h5")) + list(Path().glob(".riffle*"))


def test_pack_checks_megatrons_lengths():
    megatron("a", DOCUMENTS[:50])
    patch("a.idx", 34 + 4 * 30, b"\1")
    assert "sequence 30" in refusal("pack", "b.h5", "a", status=1)


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("seq_len, shuffle", [(100, "none"), (100, "global"), (9000, "blocks")])
def test_no_zeroed_token_of_a_native_file_is_streamed(seq_len, shuffle, ranks):
    native(TOKENS[:400_000])
    zero("tokens", 200_100, 2048)  # a page, which opening does not look at
    job = settings("a.h5", epochs=1, seq_len=seq_len, shuffle=shuffle, read_ahead=0)
    assert "checksum is wrong" in refusal("run", job, "--dump", "d", status=1, ranks=ranks)
    assert not any(0 in row["labels"] for row in dumped("d"))


def test_a_zeroed_mask_is_found_too():
    native(loss_mask=TOKENS > 0)
    zero("loss_mask", 1_200_000, 10000)
    assert "/loss_mask 1048576 to" in run_refusal("a.h5", 1, seq_len=500)


def test_zeros_that_were_written_are_read_on_and_checked_once():
    tokens = np.where(np.arange(len(TOKENS)) % 8000 < 3000, TOKENS, 0)
    native(tokens)
    env = {"FAULT": "log", "FAULT_CALLS": "open", "FAULT_PATH": "/a.h5"}
    env["LD_PRELOAD"] = RIFFLE.parents[1] / "lib/libfaults.so"
    done = launch("run", settings("a.h5", epochs=2, seq_len=4000), env=env)
    assert done.returncode == 0 and "notice" not in done.stderr
    assert 3 < done.stderr.count("open by") < 20


@pytest.mark.parametrize("command", ["run", "verify", "pack"])
def test_zeros_in_a_file_without_checksums_get_one_notice(command):
    megatron("a", DOCUMENTS)
    words = {"run": [settings("a", epochs=2, seq_len=300)], "pack": ["b.h5", "a", "--force"]}
    words = [command, *words.get(command, ["a"])]
    patch("a.bin", 100_000, bytes(4000))
    assert launch(*words).stderr == ""
    patch("a.bin", 1_000_000, bytes(4096))
    patch("a.bin", 3_000_000, bytes(500_000))
    done = launch(*words)
    assert (done.returncode, done.stderr.count("a.bin: it has a long run of zero bytes")) == (0, 1)


def test_padded_rows_get_no_notice():
    write_h5("a.h5", np.where(np.arange(4000) < 9, TOKENS[:400_000].reshape(100, 4000), 0))
    assert launch("run", settings("a.h5", epochs=1, seq_len=4000, packing="rows")).stderr == ""


def test_a_zeroed_start_of_a_native_index_is_found():
    native(doc_offsets=np.arange(2501) * 1000)
    zero("doc_offsets", 0, 1024)
    assert "/doc_offsets 0 to" in run_refusal("a.h5", 1, packing="best_fit")


def test_zeros_in_an_index_are_no_empty_documents():
    datatrove("a", DOCUMENTS)
    patch("a.ds.index", 8 * 1000, bytes(4096))
    source = {"path": "a.ds", "range": [0.45, 0.7]}
    assert "its index is damaged" in run_refusal(source, 1, packing="documents")


@pytest.mark.parametrize(
    "file_options, options",
    [
        ({}, {}),
        ({}, {"compression": "gzip"}),
        ({}, {"scaleoffset": 0}),
        ({"libver": ("v110", "v110")}, {}),
        ({"libver": ("v110", "v110")}, {"fill_time": "never"}),
        ({"libver": ("v110", "v110")}, {"compression": "gzip"}),
    ],
)
@pytest.mark.parametrize("name", ["tokens", "loss_mask"])
def test_reading_a_chunk_that_was_never_written_is_an_error(file_options, options, name):
    with h5py.File("a.h5", "w", **file_options) as file:
        for each in "tokens", "loss_mask":
            data = file.create_dataset(each, (300_000,), "i4", chunks=(100,), **options)
            data[:5000], data[5100:] = 7, 7
            if each != name:
                data[5000:5100] = 7
    message = "5000 to 5099: their chunk was never written"
    assert message in run_refusal("a.h5", 1, seq_len=250)
    assert message in refusal("pack", "b.h5", "a.h5", status=1)
    riffle("run", settings({"path": "a.h5", "range": [0.1, 1]}, epochs=1, seq_len=250))


def verify_on_nodes(*folders):
    """Each rank's working folder stands for the disk of its node."""
    ranks = [[":", "-n", "1", "-wdir", Path(name).resolve()] for name in folders]
    words = [word for rank in ranks for word in [*rank, RIFFLE, "verify", "a.h5"]]
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0", "OMPI_MCA_mpi_yield_when_idle": "1"}
    command = ["mpirun", "--bind-to", "none", *words[1:]]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=HANG_SECONDS)


@pytest.mark.parametrize("has_checksums", [True, False])
def test_verify_checks_each_nodes_own_copy(has_checksums):
    native() if has_checksums else hdf5("a.h5", DOCUMENTS)
    assert riffle("verify", "a.h5", "--every-node", ranks=3)["copies"] == 1
    os.mkdir("node")
    shutil.copy2("a.h5", "node")
    done = verify_on_nodes(".", "node", ".")
    assert done.returncode == 0 and done.stdout.split("copies:")[1].split()[0] == "2"
    zero("tokens", 300_000, 1, "node/a.h5")
    done = verify_on_nodes(".", "node", ".")
    assert done.returncode == 1 and "rank 1: " in done.stderr and "node/a.h5" in done.stderr
