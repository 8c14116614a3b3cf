"""The document bounds, masks and labels that `riffle pack` records."""

import bz2
import json
import lzma
from pathlib import Path

import formats
import h5py
import numpy as np
import pytest
import xxhash
from driver import launch, read_h5, refusal, riffle, rows_of, settings, write_h5

BLOCK = 1 << 20
ROWS = np.arange(1, 40 * 30 + 1).reshape(40, 30)
MASK = ROWS % 7 < 4
SHIFTED = np.roll(ROWS, -1, axis=1)


def packed(*words, **options):
    """The arrays of a new output, whose checksums are right."""
    riffle("pack", "out.h5", "--force", *words, **options)
    with h5py.File("out.h5") as file:
        arrays = {name: file[name][:] for name in file if "checksums" not in name}
        for name, values in arrays.items():
            blocks = [values[at : at + BLOCK].tobytes() for at in range(0, len(values), BLOCK)]
            stored = file["checksums" if name == "tokens" else f"{name}_checksums"]
            assert stored[:].tolist() == list(map(xxhash.xxh3_64_intdigest, blocks))
    return {name: values.tolist() for name, values in arrays.items()}


@pytest.mark.parametrize("last", [0, 70000])
def test_a_separator_splits_alike_at_any_rank_count(last):
    tokens = np.append(np.random.default_rng(1).integers(0, 3, 4 * BLOCK), last).astype("<i4")
    tokens.tofile("in.bin")
    words = ["in.bin", "--dtype", "int32", "--eos", 0]
    assert packed(*words)["doc_offsets"] == [0, *np.flatnonzero(tokens[:-1] == 0) + 1, len(tokens)]
    riffle("pack", "three.h5", *words, ranks=3)
    assert Path("three.h5").read_bytes() == Path("out.h5").read_bytes()


def test_where_the_bounds_come_from():
    for name, text in {"a.txt": "a.b", "b.txt": "", "c.txt": "c."}.items():
        Path(name).write_text(text)
    assert packed("*.txt")["doc_offsets"] == [0, 3, 3, 5]
    Path("out.h5").rename("files.h5")
    assert packed("*.txt", "--eos", 46)["doc_offsets"] == [0, 2, 5]
    assert packed("files.h5", "files.h5", "--eos", 46)["doc_offsets"] == [0, 3, 3, 5, 8, 8, 10]
    assert packed("files.h5", "--eos", 46, "--bounds", "eos")["doc_offsets"] == [0, 2, 5]
    assert "doc_offsets" not in packed("*.txt", "--eos", 46, "--bounds", "none")
    assert "left out" in launch("pack", "both.h5", "files.h5", "out.h5").stderr
    assert "out.h5 stores no" in refusal("pack", "x.h5", "out.h5", "--bounds", "stored", status=2)
    assert "--eos" in refusal("pack", "x.h5", "files.h5", "--bounds", "eos", status=2)


@pytest.mark.parametrize(
    "dtype, options, skip",
    [("<u8", {}, 0), (">i4", {"chunks": (77,)}, 0), ("u2", {"compression": "gzip"}, 1)],
)
def test_stored_offsets_and_masks_of_any_type(dtype, options, skip):
    offsets = np.cumsum([0, 1, *np.random.default_rng(2).integers(0, 4, 9000)])
    tokens = np.arange(offsets[-1])
    write_h5("a.h5", tokens, "train/ids", **options)
    write_h5("a.h5", offsets[skip:].astype(dtype), "train/doc_offsets", **options)
    write_h5("a.h5", (tokens % 3 * 256).astype(dtype), "train/loss_mask", **options)
    write_h5("b.h5", [[5, 6]])
    assert packed("b.h5", "a.h5", "--partial-mask") == {
        "tokens": [5, 6, *tokens],
        "doc_offsets": [0, *offsets + 2],
        "loss_mask": [1, 1, *(tokens % 3 > 0)],
    }


@pytest.mark.parametrize(
    "arrays, labels",
    [
        ({"input_ids": ROWS, "input_mask": MASK.astype("i1"), "segment_ids": ROWS * 0}, False),
        ({"ids": ROWS, "attention_mask": MASK, "labels": np.arange(40)}, False),
        ({"ids": ROWS, "loss_mask": MASK.astype("f4"), "attention_mask": ROWS > 0}, False),
        ({"ids": ROWS, "labels": np.where(MASK, ROWS, -100)}, False),
        ({"ids": ROWS, "labels": np.where(MASK, SHIFTED, -100).astype(">i2")}, True),
        ({"ids": ROWS, "labels": SHIFTED.astype("u2"), "loss_mask": MASK}, True),
        ({"data": np.stack([ROWS, MASK, SHIFTED], axis=1).astype("i4")}, True),
    ],
)
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_rows_keep_their_masks_and_labels(arrays, labels, options):
    for name, values in arrays.items():
        write_h5("a.h5", values, name, **options)
    got = packed("a.h5")
    Path("out.h5").rename("first.h5")
    assert packed("first.h5") == got
    for packing in ["rows"] if labels else ["rows", "concat", "best_fit"] if options else []:
        job = {"packing": packing, "seq_len": 30, "epochs": 1}
        runs = [riffle("run", settings(path, **job), "--digest") for path in ("a.h5", "out.h5")]
        assert runs[0]["digest"] == runs[1]["digest"]
    if labels:
        assert np.array_equal(np.array(got.pop("labels"))[MASK.ravel()], SHIFTED[MASK])
    if "attention_mask" in arrays:
        assert got.pop("attention_mask") == arrays["attention_mask"].ravel().tolist()
    assert got == {
        "tokens": ROWS.ravel().tolist(),
        "loss_mask": MASK.ravel().tolist(),
        "doc_offsets": list(range(0, 1201, 30)),
    }


def test_a_mask_and_labels_both_mask():
    write_h5("a.h5", [[1, 2, 3, 0]], "input_ids")
    write_h5("a.h5", [[-100, 2, 3, 0]], "labels")
    write_h5("a.h5", [[1, 1, 1, 0]], "attention_mask")
    assert packed("a.h5")["loss_mask"] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "name, values, message, way_out",
    [
        ("doc_offsets", [0, 4, 2, 6], "document 1 runs from token 4 to 2", ["--bounds", "none"]),
        ("doc_offsets", [0, 9, 6], "document 0 runs from token 0 to 9", ["--bounds", "none"]),
        ("doc_offsets", [0, -1, 6], "document 0 runs from token 0 to -1", ["--bounds", "none"]),
        ("doc_offsets", [0, 2, 5], "does not run from 0 to its 6 tokens", ["--bounds", "none"]),
        ("loss_mask", [1, 0], "/loss_mask has not the shape", ["--no-loss-mask"]),
        ("labels", [1, 2, -3, 4, 5, 6], "label 2 is -3", ["--no-loss-mask"]),
        ("labels", [1, 2, 3, 4, 5, 9], "label 5 is 9, but the vocabulary", ["--no-loss-mask"]),
    ],
)
def test_a_bad_companion_is_named_and_can_be_left_out(name, values, message, way_out):
    write_h5("a.h5", np.arange(6))
    write_h5("a.h5", values, name)
    error = refusal("pack", "out.h5", "a.h5", "--vocab-size", 9, status=1)
    assert "a.h5" in error and message in error
    assert packed("a.h5", *way_out) == {"tokens": list(range(6))}


def test_labels_in_some_files_only_are_refused():
    write_h5("a.h5", np.stack([ROWS, MASK, SHIFTED], axis=1))
    write_h5("b.h5", ROWS)
    assert "b.h5 does not" in refusal("pack", "out.h5", "*.h5", status=1)
    riffle("verify", "a.h5", "b.h5")
    riffle("pack", "out.h5", "b.h5")
    assert len(read_h5("out.h5", "doc_offsets")) == 41


@pytest.mark.parametrize("shift", [0, 1])
def test_labels_are_told_apart_after_a_long_prompt(shift):
    row = np.arange(9001)
    labels = np.where((row > 5000) & (row < 5100), row + shift, -100)
    formats.ragged("a.h5", [row, row], name="input_ids")
    with h5py.File("a.h5", "a") as file:
        stored = file.create_dataset("labels", (2,), h5py.vlen_dtype("i4"))
        stored[0] = stored[1] = labels
    got = packed("a.h5")
    assert ("labels" in got, sum(got["loss_mask"])) == (shift == 1, 2 * 99)


def test_an_empty_shard_is_named():
    write_h5("a.h5", ROWS)
    Path("b.h5").touch()
    assert "b.h5: the file is empty" in refusal("pack", "out.h5", "*.h5", status=1)


@pytest.mark.parametrize(
    "head, kind",
    [
        (lzma.compress(b"tokens"), "xz archive"),
        (bz2.compress(b"tokens"), "bzip2 archive"),
        (b"PAR1\x15\x04", "Parquet"),
        (b"ARROW1\0\0", "Arrow"),
    ],
)
def test_archives_and_tables_do_not_pass_for_bare_tokens(head, kind):
    Path("a.bin").write_bytes(head.ljust(200, b"\0"))
    assert kind in refusal("pack", "out.h5", "a.bin", "--dtype", "uint16", status=1)


def write_ranges(*ranges, documents=()):
    entries = [{"tokens": pair} for pair in ranges] + [{"document": d} for d in documents]
    Path("list.jsonl").write_text("\n".join(map(json.dumps, entries)))
    return "--exclude", "list.jsonl"


@pytest.mark.parametrize("bounds", ["stored", "eos"])
def test_excluded_text_is_left_out_and_splits_its_document(bounds):
    draw = np.random.default_rng(2)
    lengths = draw.integers(0 if bounds == "stored" else 1, 400, 12000)
    offsets = np.cumsum([0, *lengths])
    tokens = 1 + np.arange(offsets[-1])
    tokens[offsets[1:] - 1] = 0
    formats.hdf5("in.h5", np.split(tokens, offsets[1:-1]))
    # With the first two, a seam falls on the edge of a block.
    ranges = [[0, 5], [BLOCK + 5, BLOCK + 900], [len(tokens) - 3, len(tokens)]]
    ranges += [[int(t), int(t) + t.item() % 500] for t in draw.integers(BLOCK + 5, 2 * BLOCK, 300)]
    documents = [9000, 9001, 11000]
    is_kept = np.ones(len(tokens), bool)
    for first, end in [*ranges, *(offsets[d : d + 2] for d in documents)]:
        is_kept[first:end] = False
    kept_before = np.cumsum([0, *is_kept.astype(int)])
    cuts = {*kept_before[offsets], *kept_before[:-1][~is_kept]}
    empty = kept_before[offsets[:-1][lengths == 0]]

    words = ["in.h5", "--eos", 0, "--bounds", bounds, *write_ranges(*ranges, documents=documents)]
    arrays = packed(*words)
    assert arrays["tokens"] == tokens[is_kept].tolist()
    assert arrays["doc_offsets"] == sorted([*cuts, *empty])
    assert riffle("pack", "three.h5", *words, ranks=3)["excluded_tokens"] == (~is_kept).sum()
    assert Path("three.h5").read_bytes() == Path("out.h5").read_bytes()


def test_excluded_text_leaves_no_stored_label_behind():
    write_h5("in.h5", ROWS)
    write_h5("in.h5", ROWS + 1, "labels")
    write_h5("in.h5", (ROWS - 1) % 30, "position_ids")
    riffle("pack", "out.h5", "in.h5", *write_ranges([3, 28], documents=range(2, 40)))
    assert not {4, 61} & set(read_h5("out.h5", "labels"))
    rows = rows_of({"path": "out.h5", "packing": "rows"}, seq_len=30)
    labels = [[label for label in row[1] if label != -100] for row in rows]
    assert labels == [[2, 3], [30, 31], list(range(32, 61))]
    riffle("pack", "joined.h5", "in.h5", "--bounds", "none", *write_ranges([3, 28]))
    assert np.flatnonzero(read_h5("joined.h5", "sequence_starts"))[:3].tolist() == [0, 3, 5]


def test_a_list_for_text_files():
    for name, text in {"a.txt": "abc", "b.txt": "de", "c.txt": "fg"}.items():
        Path(name).write_text(text)
    arrays = packed("*.txt", *write_ranges([1, 2], [3, 5]))
    assert (bytes(arrays["tokens"]), arrays["doc_offsets"]) == (b"acfg", [0, 1, 2, 4])
    assert "every token" in refusal("pack", "x.h5", "*.txt", *write_ranges([0, 7]), status=2)
    assert "list.jsonl: line 1" in refusal("pack", "x.h5", "*.txt", *write_ranges([0, 8]), status=2)
