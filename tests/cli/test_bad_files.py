"""Damaged files, files that change under a job, and reads that fail for a moment."""

import os
import resource
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import BUILD, fault, launch, read_h5, refusal, riffle, write_h5
from formats import datatrove, hdf5, llmc, megatron, npy, patch, ragged

TOKENS = np.arange(6000)
DOCUMENTS = np.split(TOKENS, 60)
BLOCK = 1 << 20
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12000\n"
U64 = struct.Struct("<Q").pack


def capped():
    """Sanitizers need more address space than any cap."""
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    if BUILD.name == "build":
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def cut(path, count):
    os.truncate(path, os.path.getsize(path) - count)


def declare(shape, dtype="u2", **options):
    with h5py.File("a", "w") as file:
        file.create_dataset("tokens", shape, dtype, **options)


def save(array):
    with open("a", "wb") as file:
        np.save(file, array)


def break_the_tree():
    patch("a", Path("a").read_bytes().index(b"TREE\1\0"), b"X")


def bomb():
    with h5py.File("a", "a") as file:
        write_h5("zeros.h5", np.zeros(10**7, "u1"), chunks=(10**7,), compression="gzip")
        with h5py.File("zeros.h5") as zeros:
            file["tokens"].id.write_direct_chunk(
                (0,), zeros["tokens"].id.read_direct_chunk((0,))[1]
            )


def gzip(path, documents):
    options = {"chunks": (1000,), "compression": "gzip"}
    write_h5(path, np.concatenate(documents), **options)
    write_h5(path, np.concatenate(documents) % 3, "loss_mask", **options)
    write_h5(path, [0, 7, 6000], "doc_offsets")
    return path


def tiny_chunks(path, documents):
    return hdf5(path, documents, chunks=(10,))


BAD = [
    (megatron, lambda: cut("a.bin", 2), "a.idx: it disagrees with the .bin file: sequence 59"),
    (megatron, lambda: patch("a.bin", 12000, b"xx"), "ends at byte 12002"),
    (megatron, lambda: cut("a.idx", 8), "a.idx: it has 1234 bytes"),
    (megatron, lambda: patch("a.idx", 18, U64(2**62)), "its header means"),
    (megatron, lambda: patch("a.idx", 17, b"\7"), "floating-point"),
    (megatron, lambda: patch("a.idx", 17, b"\4"), "disagrees"),
    (megatron, lambda: Path("a.idx").write_text(LFS), "a.idx: this is a Git LFS pointer"),
    (megatron, lambda: Path("a.bin").write_text(LFS), "a.bin: this is a Git LFS pointer"),
    (datatrove, lambda: cut("a.ds", 2), "disagrees with the .ds file"),
    (datatrove, lambda: Path("a.ds.loss").write_text("1"), "1 bytes for 6000 tokens"),
    (llmc, lambda: cut("a", 2), "cut short"),
    (llmc, lambda: patch("a", 0, struct.pack("<i", 20240522)), "evaluation"),
    (llmc, lambda: patch("a", 4, b"\2"), "version 2"),
    (npy, lambda: cut("a", 2), "cut short"),
    (npy, lambda: os.truncate("a", 30), "header is damaged"),
    (npy, lambda: patch("a", 12128, b"more"), "something was added"),
    (npy, lambda: save(np.ones((3, 4), "u2").T), "Fortran order"),
    (npy, lambda: save(np.array([[1], [2, 3]], object)), "pickled"),
    (npy, lambda: save(np.array([1, -7, 2], "i1")), "token 1 is -7"),
    (npy, lambda: save(np.array([], "u2")), "empty"),
    (hdf5, lambda: declare((2**31,), chunks=(2**30,), compression="gzip"), "limit is 1024 MiB"),
    (hdf5, lambda: declare((9,), compression=399, allow_unknown_filter=True), "filter 399"),
    (hdf5, lambda: declare((10**9,), h5py.vlen_dtype("u2"), chunks=(9,)), "never written"),
    (hdf5, lambda: declare((4, 2, 5), chunks=True), "2 planes"),
    (ragged, lambda: ragged("a", [[1]] * 60, name="loss_mask"), "1 values of mask"),
    (tiny_chunks, break_the_tree, "list of chunks is damaged"),
    (gzip, bomb, "tokens 0 to 999: the chunk is damaged"),
]


@pytest.mark.parametrize("write, damage, message", BAD, ids=[row[2] for row in BAD])
def test_a_bad_file_gets_a_quick_error(write, damage, message):
    path = write("a", DOCUMENTS)
    damage()
    error = refusal("pack", "out.h5", path, "--dataset", "tokens", status=1, preexec_fn=capped)
    assert f"/{path}: " in error and message in error


@pytest.mark.parametrize("ranks", [None, 3])
def test_verify_names_the_damaged_range_of_a_native_file(ranks):
    tokens = np.arange(2 * BLOCK + 10, dtype="u2") % 1000
    write_h5("in.h5", tokens)
    write_h5("in.h5", tokens > 5, "loss_mask")
    riffle("pack", "a.h5", "in.h5", "--eos", 999)
    assert riffle("verify", "a.h5", ranks=ranks)["checksums"] == 7
    for name, at, message in [
        ("tokens", 2 * BLOCK, "/tokens 2097152 to 2097161"),
        ("loss_mask", BLOCK + 9, "/loss_mask 1048576 to 2097151"),
        ("doc_offsets", 5, f"/doc_offsets 0 to {np.sum(tokens == 999) + 1}"),
    ][: 1 if ranks else 3]:
        with h5py.File("a.h5", "a") as file:
            file[name][at] ^= 1
        assert message in refusal("verify", "a.h5", status=1, ranks=ranks)


def flip_in_chunk(number):
    with h5py.File("a") as file:
        patch("a", file["tokens"].id.get_chunk_info(number).byte_offset + 20, b"\xff\xfe")


def one_hole(path, documents):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("tokens", (6000,), "u2", chunks=(10,))
        data[:20], data[30:] = 1, 1
    return path


def with_vocabulary():
    with h5py.File("a", "a") as file:
        file.attrs["vocab_size"] = 5999


@pytest.mark.parametrize(
    "write, damage, message",
    [
        (gzip, lambda: flip_in_chunk(2), "tokens 2000 to 2999: the chunk is damaged: gzip"),
        (
            lambda path, ids: hdf5(path, ids, chunks=(50,), fletcher32=True),
            lambda: flip_in_chunk(1),
            "tokens 50 to 99: the chunk is damaged: its Fletcher32",
        ),
        (one_hole, lambda: None, "/tokens 20 to 29 were never written"),
        (hdf5, with_vocabulary, "token 5999 is 5999, but the vocabulary size is 5999"),
        (megatron, lambda: patch("a.idx", 34 + 4 * 30, b"\1"), "sequence 30 has 1 tokens"),
        (megatron, lambda: patch("a.idx", -8 * 31, U64(99)), "document 29 runs"),
        (datatrove, lambda: patch("a.ds.index", 8 * 7, U64(1)), "document 7 runs"),
    ],
)
def test_verify_finds_what_opening_does_not(write, damage, message):
    path = write("a", DOCUMENTS)
    damage()
    riffle("inspect", path)
    assert message in refusal("verify", path, status=1)


CHANGES = {
    "cut short": "truncate -s 9000 d/$name",
    "written over": "cp other/$name d/$name",
    "replaced": "mv other/$name d/$name",
    "deleted": "rm d/$name",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("write", [npy, ragged])
@pytest.mark.parametrize("name", ["0", "2"], ids=["being read", "only probed"])
def test_a_file_that_changes_is_never_wrong_data(change, write, name):
    tokens = np.arange(3 * BLOCK) % 60000
    for folder, shift in ("other", 1), ("d", 0):
        os.mkdir(folder)
        for number, part in enumerate(np.split(tokens + shift, [2 * BLOCK, 2 * BLOCK + 9])):
            write(f"{folder}/{number}", [part], "u2")
    # Strikes in the read of block 0, the first of the file to be this long.
    env = fault("shell", "read", "/d/0") | {"FAULT_BYTES": BLOCK}
    env["FAULT_COMMAND"] = f"name={name}; {CHANGES[change]}"
    done = launch("pack", "out.h5", "d", "--force", env=env)
    if (write, name) == (npy, "0") and change in ("replaced", "deleted"):  # it stays open
        assert done.returncode == 0, done.stderr
        assert np.array_equal(read_h5("out.h5"), tokens)
    else:
        assert done.returncode == 1 and f"/d/{name}: " in done.stderr


@pytest.mark.parametrize("kind", ["eio", "estale", "eintr"])
@pytest.mark.parametrize("calls", ["read", "open"])
def test_a_passing_fault_at_any_call_is_retried_and_a_lasting_one_is_not(kind, calls):
    write = {"eio": gzip, "estale": ragged, "eintr": megatron}[kind]
    path = write("shard", DOCUMENTS)
    logged = launch("pack", "whole.h5", path, env=fault("log", calls, "/shard"))
    count = logged.stderr.count(f"{calls} by")
    assert count > 3
    for after in range(0, count, 1 if kind == "eio" else 3):
        env = fault(kind, calls, "/shard", after) | {"FAULT_TIMES": 1 + after % 2}
        done = launch("pack", "out.h5", path, "--force", env=env)
        assert (done.returncode, done.stderr) == (0, ""), after
        assert Path("out.h5").read_bytes() == Path("whole.h5").read_bytes()
    env = fault(kind, calls, "/shard", count - 1)
    assert "/shard" in refusal("pack", "bad.h5", path, status=1, env=env)


def test_the_example_of_a_users_format():
    ids = (TOKENS * 2000).astype("<u4")
    head = b"TOK3" + struct.pack("<I3Q", 2, 0, 10, 6000)
    Path("a.tok3").write_bytes(head + ids.view("u1").reshape(-1, 4)[:, :3].tobytes())
    program = BUILD / "bin/example_own_format"
    done = launch("a.tok3", "out.h5", program=program)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(read_h5("out.h5"), ids)
    cut("a.tok3", 1)
    done = launch("a.tok3", "bad.h5", program=program)
    assert "a.tok3: the reader `tok3` failed: it has fewer bytes" in done.stderr
    assert sorted(os.listdir()) == ["a.tok3", "out.h5"]
