"""Token files as others write them."""

import os
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import (
    dumped,
    launch,
    read_h5,
    refusal,
    riffle,
    sample_file,
    settings,
    slow_clock,
    tokens_in,
    write_h5,
)

TOKENS = np.arange(1000) % 127


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8"])
def test_any_integer_type_and_chunking(dtype):
    ways = [{}, {"chunks": (33,), "maxshape": (None,)}, {"compression": "gzip", "shuffle": True}]
    for number, options in enumerate(ways):
        write_h5(f"{number}.h5", TOKENS.astype(dtype), "group/ids", **options)
        assert tokens_in(f"{number}.h5") == TOKENS.tolist()


def test_a_user_block_and_a_newer_file_format():
    with h5py.File("a.h5", "w", userblock_size=1024, libver=("v110", "v110")) as file:
        file["tokens"] = TOKENS
    assert tokens_in("a.h5") == TOKENS.tolist()
    assert (
        riffle("run", "job.json", "--digest", ranks=3)["digest"]
        == (riffle("run", "job.json", "--digest")["digest"])
    )


def test_a_folder_is_read_in_natural_order_and_nothing_is_written_there():
    folder = Path("my tokens [ü]")
    folder.mkdir()
    (folder / "meta.json").write_text("{}")
    for number, part in enumerate(np.array_split(TOKENS, 4)):
        write_h5(folder / f"part-{8 + number}.h5", part)
    before = folder.stat().st_mtime_ns
    assert tokens_in(folder) == TOKENS.tolist()
    report = riffle("run", "job.json", ranks=3, env=slow_clock())  # so that no read seems slow
    assert report["sources"][0]["read_by"] == "collective"
    assert folder.stat().st_mtime_ns == before


@pytest.mark.parametrize("name", ["tiny-shakespeare.h5", "tiny_shakespeare_train.bin"])
def test_an_epoch_of_a_real_file_has_every_token_but_the_first_as_a_label_once(name):
    path = sample_file(name)
    if path.suffix == ".h5":
        tokens, source = read_h5(path, "train"), {"path": str(path), "dataset": "train"}
    else:
        riffle("pack", "packed.h5", path, "--dtype", "uint16", ranks=2)
        tokens, source = np.fromfile(path, "<u2"), "packed.h5"
        assert np.array_equal(read_h5("packed.h5"), tokens)
    riffle("run", settings(source, seq_len=256, batch=3, epochs=1), "--dump", "rows", ranks=3)
    got = [row["input_ids"][:1] + [t for t in row["labels"] if t != -100] for row in dumped("rows")]
    stored = [tokens[at : at + 257].tolist() for at in range(0, len(tokens) - 1, 256)]
    assert got != stored
    assert sorted(got) == sorted(stored)


@pytest.mark.parametrize("engine", ["direct", "collective"])
def test_offsets_either_side_of_2_to_the_31_and_32(engine):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    edges = [2**30, 2**31, 2**32]
    with h5py.File("sparse.h5", "w") as file:
        data = file.create_dataset("tokens", (2**33,), "<u2", dcpl=creation, fill_time="never")
        for number, edge in enumerate(edges):
            data[edge - 64 : edge + 64] = np.arange(128) + 1000 * (number + 1)
    for number, edge in enumerate(edges):
        bounds = [f"{(edge + side) * 5**33}e-33" for side in (-64, 64)]
        # A range keeps 19 digits, so it may begin a token early.
        job = settings({"path": "sparse.h5", "range": bounds}, epochs=1, engine=engine)
        riffle("run", job, "--dump", "rows", ranks=3)
        labels = {t for row in dumped("rows") for t in row["labels"]}
        assert labels >= set(range(1000 * (number + 1) + 1, 1000 * (number + 1) + 127))


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("chunks", [None, (4,)])
def test_5000_shards_with_256_descriptors(chunks):
    os.mkdir("shards")
    for number in range(5000):
        write_h5(f"shards/{number}.h5", np.arange(8, dtype="u2") + 8 * number, chunks=chunks)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    riffle("run", settings("shards", epochs=1), "--dump", "rows", ranks=2, preexec_fn=limit)
    labels = sorted(t for row in dumped("rows") for t in row["labels"] if t != -100)
    assert labels == list(range(1, 40000))


def cut_short(path):
    write_h5(path, np.arange(100000))
    os.truncate(path, 50000)


def never_written(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("tokens", (1000,), "u2")


@pytest.mark.parametrize("written", [[], [0, 1, 2], [0, 1, 8, 9], range(10)])
def test_chunks_that_were_never_written_are_an_error(written):
    with h5py.File("a.h5", "w") as file:
        data = file.create_dataset("tokens", (950,), "u2", chunks=(100,))
        for chunk in written:
            data[100 * chunk] = 5
    for words in ["run", settings("a.h5", epochs=1)], ["pack", "b.h5", "a.h5"], ["inspect", "a.h5"]:
        done = launch(*words)
        is_read = not written if words[0] == "inspect" else len(written) < 10
        assert (done.returncode, "never written" in done.stderr) == (
            int(is_read),
            len(written) < 10,
        )


def two_datasets(path):
    write_h5(path, TOKENS, "train")
    write_h5(path, TOKENS, "val")


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize(
    "make, status, message",
    [
        (lambda path: None, 1, "No such file"),
        (lambda path: Path(path).touch(), 1, "empty"),
        (lambda path: Path(path).write_text("words"), 2, "not an HDF5 file"),
        (cut_short, 1, "copied whole"),
        (never_written, 1, "never written"),
        (lambda path: (write_h5(path, [1.5]), write_h5(path, [1, 2], "sizes")), 1, "floating"),
        (two_datasets, 2, "/train, /val"),
        (lambda path: write_h5(path, [1.5, 2.5], "floats"), 1, "integers"),
        (lambda path: write_h5(path, np.ones((2, 2, 2, 2), "u2")), 1, "4 dimensions"),
        (lambda path: write_h5(path, [4, -100, 4]), 1, "token 1 is -100"),
        (lambda path: write_h5(path, [4, 2**31]), 1, "token 1 is 2147483648"),
        (lambda path: write_h5(path, [4]), 1, "only one token"),
    ],
)
def test_a_bad_file_is_named_once(make, status, message, ranks):
    make("bad.h5")
    error = refusal("run", settings("bad.h5", epochs=1), status=status, ranks=ranks)
    assert "bad.h5" in error and message in error


def test_inspect_describes_a_file_and_prints_an_entry_that_works():
    name = 'odd: "name" #1.h5'
    write_h5(name, TOKENS.astype(">i4"), "val", chunks=(100,), compression="gzip")
    write_h5(name, [1, 2], "train")
    expected = {"tokens": 1000, "dtype": "int32", "byte_order": "big", "chunk_tokens": 100}
    expected |= {"filters": "deflate", "first_tokens": list(range(16))}
    assert riffle("inspect", name, "--dataset", "val").items() >= expected.items()
    text = launch("inspect", name, "--dataset", "val").stdout
    Path("job.yaml").write_text("seq_len: 9\nepochs: 1\n" + text[text.index("sources:") :])
    assert riffle("run", "job.yaml")["labels"] == 999


def test_numbers_in_names_count_by_value_however_they_are_padded():
    names = ["p-0", "p-1", "p-02", "p-09", "p-010", "p-10a", "p-10b", "p-0100", "p-a", "q-0"]
    for number, name in enumerate(names):
        np.array([number], "u2").tofile(f"{name}.bin")
    assert tokens_in({"path": "*.bin", "dtype": "uint16"}) == list(range(10))


def test_other_files_beside_headerless_ones_never_pass_for_tokens():
    os.mkdir("raw")
    TOKENS.astype("u2").tofile("raw/train.bin")
    Path("raw/meta.pkl").write_text("even")
    assert tokens_in({"path": "raw", "dtype": "uint16"}) == TOKENS.tolist()
    assert tokens_in({"path": "raw/*", "dtype": "uint16"}) == TOKENS.tolist()
    Path("raw/meta.dat").write_text("even")
    job = settings({"path": "raw/*", "dtype": "uint16"}, epochs=1)
    assert "meta.dat" in refusal("run", job, status=2)
    np.savez("tokens.npz", TOKENS)
    assert "zip" in refusal("inspect", "tokens.npz", "--dtype", "uint16", status=1)


def test_what_may_not_be_meant_gets_a_notice():
    write_h5("a.h5", TOKENS, "train")
    write_h5("b.h5", TOKENS, "val")
    notices = launch("run", settings("*.h5", epochs=1)).stderr
    assert "different names" in notices


def test_a_colon_in_the_path_under_romio():
    write_h5("12:30.h5", TOKENS)
    job = settings("12:30.h5", epochs=1)
    assert riffle("run", job, ranks=2, env={"OMPI_MCA_io": "romio321"})["labels"] == 999
