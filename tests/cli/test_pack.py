"""`riffle pack` writes the same file on any number of ranks, and never half a file."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import xxhash
from driver import RIFFLE, environment, fault, launch, read_h5, refusal, riffle, wait_for, write_h5

BLOCK = 1 << 20


def random_tokens(count, bound=50257):
    return np.random.default_rng(count).integers(0, bound, count)


def test_text_becomes_its_bytes_in_the_order_given():
    texts = {"b.txt": "\ufeffünïcode\r\n".encode(), "empty.txt": b"", "a.txt": b"plain\n"}
    for name, text in texts.items():
        Path(name).write_bytes(text)
    riffle("pack", "out.h5", *texts)
    assert read_h5("out.h5").tolist() == list(b"".join(texts.values()))


def test_h5py_reads_tokens_attributes_and_checksums():
    tokens = random_tokens(2 * BLOCK + 5).astype("<u2")
    tokens.tofile("in.bin")
    flags = ["--eos", 50256, "--vocab-size", 50257, "--tokenizer", "gpt2 ü"]
    riffle("pack", "out.h5", "in.bin", "--dtype", "uint16", *flags)
    riffle("pack", "again.h5", "out.h5")
    with h5py.File("again.h5") as file:
        assert (file["tokens"].dtype, file["tokens"].chunks) == (np.uint16, None)
        assert np.array_equal(file["tokens"], tokens)
        assert dict(file.attrs) == {
            "riffle_format_version": 1,
            "checksum_block_tokens": BLOCK,
            "eos": 50256,
            "vocab_size": 50257,
            "tokenizer": "gpt2 ü",
        }
        blocks = [tokens[at : at + BLOCK].tobytes() for at in range(0, len(tokens), BLOCK)]
        assert file["checksums"][:].tolist() == list(map(xxhash.xxh3_64_intdigest, blocks))


@pytest.mark.parametrize("last, dtype", [(65535, np.uint16), (65536, np.uint32)])
def test_ids_never_wrap_and_any_rank_count_writes_the_same_file(last, dtype):
    tokens = np.append(random_tokens(4 * BLOCK), last)
    os.mkdir("shards")
    Path("shards/README.md").write_text("notes")
    for number, part in enumerate(np.array_split(tokens, 11)):
        write_h5(f"shards/part-{number}.h5", part, chunks=(5000,) if number % 2 else None)
    riffle("pack", "one.h5", "shards")
    riffle("pack", "three.h5", "shards/*.h5", ranks=3)
    assert read_h5("one.h5").dtype == dtype
    assert np.array_equal(read_h5("one.h5"), tokens)
    assert Path("one.h5").read_bytes() == Path("three.h5").read_bytes()


@pytest.mark.parametrize("ranks", [None, 3])
def test_an_output_that_exists_is_kept_unless_forced(ranks):
    Path("in.txt").write_text("new")
    Path("out.h5").write_text("precious")
    assert "--force" in refusal("pack", "out.h5", "in.txt", status=1, ranks=ranks)
    refusal("pack", "out.h5", "gone.txt", "--force", status=1, ranks=ranks)
    assert Path("out.h5").read_text() == "precious"
    riffle("pack", "out.h5", "in.txt", "--force", ranks=ranks)
    assert read_h5("out.h5").tolist() == list(b"new")


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["gone.bin"], 1, "gone.bin"),
        (["ints.bin"], 2, "--dtype"),
        (["ints.bin", "--dtype", "float"], 2, "uint16"),
        (["ints.bin", "--dtype", "int32"], 1, "token 2 is -1"),
        (["ints.bin", "--dtype", "int64"], 1, "not a whole number"),
        (["ints.bin", "--dtype", "uint16", "--vocab-size", "9"], 1, "ints.bin: token 2 is 9"),
        (["splits.h5"], 2, "/train, /val"),
        (["splits.h5", "--dataset", "trian"], 2, "no dataset /trian"),
        (["splits.h5", "in.txt", "--dataset", "val"], 2, "is text"),
        (["in.txt", "--eos", "256"], 2, "outside the vocabulary"),
        (["empty.txt"], 1, "nothing to pack"),
        (["array.npy"], 1, "floating-point"),
    ],
)
def test_bad_input_leaves_nothing(words, status, message):
    np.array([3, 9, -1], "<i4").tofile("ints.bin")
    np.save("array.npy", np.arange(4.0))
    write_h5("splits.h5", [1, 2], "train")
    write_h5("splits.h5", [1, 2], "val")
    Path("in.txt").write_text("text")
    Path("empty.txt").touch()
    before = set(os.listdir())
    assert message in refusal("pack", "out.h5", *words, status=status)
    assert set(os.listdir()) == before


@pytest.fixture
def pack_words():
    random_tokens(6 * BLOCK).astype("<u2").tofile("in.bin")
    return ["pack", "out.h5", "in.bin", "--dtype", "uint16"]


def test_a_read_error_on_one_rank_leaves_nothing(pack_words):
    error = refusal(*pack_words, status=1, ranks=3, env=fault("eio", "read", "in.bin", 1, rank=2))
    assert "rank 2" in error and "in.bin" in error
    assert os.listdir() == ["in.bin"]


def test_a_size_limit_leaves_nothing(pack_words):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (BLOCK, BLOCK))

    assert "too large" in refusal(*pack_words, status=1, preexec_fn=limit)
    assert os.listdir() == ["in.bin"]


def test_a_kill_leaves_nothing_under_the_final_name(pack_words):
    done = launch(*pack_words, env=fault("kill", "write", ".riffle-partial", 8))
    assert done.returncode == -signal.SIGKILL
    assert not Path("out.h5").exists()


@pytest.mark.unsanitized
def test_an_interruption_leaves_nothing(pack_words):
    env = fault("stall", "write", ".riffle-", 8)
    with subprocess.Popen([RIFFLE, *pack_words], env=environment(env)) as packing:
        wait_for(Path(env["FAULT_MARK"]).exists, packing)
        packing.terminate()
    assert packing.returncode == -signal.SIGTERM
    assert os.listdir() == ["in.bin"]


def test_an_earlier_output_is_no_input():
    os.mkdir("in")
    Path("in/a.txt").write_text("one ")
    riffle("pack", "in/all.h5", "in")
    Path("in/b.txt").write_text("two")
    for pattern in "in", "in/*":
        assert riffle("pack", "in/all.h5", pattern, "--force")["tokens"] == 7
    assert "both" in refusal("pack", "in/all.h5", "in/all.h5", "in/a.txt", "--force", status=2)


def test_by_bytes_a_folders_text_is_kept_beside_its_other_files():
    os.mkdir("in")
    Path("in/README.md").write_text("text")
    Path("in/logo.png").write_bytes(b"\0\1")
    refusal("pack", "out.h5", "in", status=2)
    assert riffle("pack", "out.h5", "in", "--dtype", "uint8")["tokens"] == 6
