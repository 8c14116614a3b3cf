"""What counts as a source's files, in folders as tools leave them."""

import ctypes
import gzip
import io
import json
import os
import pickle
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from driver import (
    launch,
    read_h5,
    refusal,
    riffle,
    rows_of,
    run_refusal,
    settings,
    tokens_in,
    write_h5,
)
from formats import datatrove, hdf5, megatron, npy, offsets_of

TOKENS = np.arange(1000, 1240)
DOCUMENTS = np.split(TOKENS, [30, 37, 90, 200])
COUNTS = TOKENS % 4 > 1
LABELS = np.where(COUNTS, TOKENS, -100)


@pytest.fixture(autouse=True)
def folder(in_own_folder):
    os.mkdir("d")


def left_out(path, *flags):
    return {Path(file["path"]).name for file in riffle("inspect", path, *flags)["left_out"]}


def labels_in(source, **job):
    return [label for _, labels, _ in rows_of(source, **job) for label in labels if label != -100]


@pytest.mark.parametrize("path", ["d", "d/*", "d/web_text_document", "d/web_*"])
def test_megatrons_caches_are_left_out(path):
    megatron("d/web_text_document", DOCUMENTS)
    os.makedirs("d/web_text_document/cache/GPTDataset_indices")
    os.mkdir("d/index-cache")
    caches = ["web_text_document_train_indexmap_9ns_8sl_1s_doc_idx.npy", "0f-GPTDataset-train-"]
    caches[1] += "sample_index.npy"
    for name in *caches, "index-cache/0f_shuffle_idx.npy", "web_text_document/cache/a_index.npy":
        np.save(f"d/{name}", np.arange(50))
    Path("d/0f-GPTDataset-train-description.txt").write_text("{}")
    assert tokens_in(path) == TOKENS.tolist()
    assert set(caches) < left_out("d")


def test_inspect_sums_up_a_folder_and_says_what_it_leaves_out():
    datatrove("d/000_web", DOCUMENTS[:2])
    datatrove("d/001_web", DOCUMENTS[2:])
    Path("d/web.ds.metadata").write_text("gpt2|2\n240\n240 T")
    Path("d/README.md").touch()
    Path("d/.DS_Store").touch()
    os.mkdir("d/logs")
    seen = riffle("inspect", "d")
    assert (seen["files"], seen["tokens"], seen["documents"]) == (2, 240, 5)
    assert left_out("d") == {"web.ds.metadata", "README.md", ".DS_Store", "logs"}
    assert "web.ds.metadata: the total" in launch("inspect", "d").stdout
    assert tokens_in(seen["source"]) == tokens_in("d/*") == TOKENS.tolist()
    os.remove("d/001_web.ds")
    os.remove("d/001_web.ds.index")
    assert "001_web.ds" in refusal("verify", "d", status=1)


@pytest.mark.parametrize("name", ["a.h5.bak", "a.h5~", "a.h5.1", "b.npy", "b"])
@pytest.mark.parametrize("path", ["d", "d/*"])
def test_a_file_of_another_extension_is_refused_by_name(name, path):
    hdf5("d/a.h5", DOCUMENTS)
    shutil.copy("d/a.h5", f"d/{name}")
    assert f"d/{name}" in run_refusal(path, 2)
    assert f"d/{name}" in refusal("pack", "out.h5", path, status=2)
    assert len(tokens_in({"path": ["d/a.h5", f"d/{name}"]})) == 480


def test_one_kind_is_one_format_under_any_spelling_of_its_extension():
    for name, ids in zip(["a.h5", "b.H5", "c.hdf5"], np.split(TOKENS, 3), strict=True):
        write_h5(f"d/{name}", ids)
    assert tokens_in("d") == TOKENS.tolist()
    megatron("a", DOCUMENTS)
    TOKENS.astype("u2").tofile("b.bin")
    assert "b.bin (headerless)" in run_refusal({"path": "*.bin", "dtype": "uint16"}, 2)


def test_lengths_are_never_tokens():
    np.save("d/tokens_0.npy", TOKENS)
    np.save("d/doc_lengths_0.npy", np.diff(offsets_of(DOCUMENTS)))
    assert tokens_in("d") == TOKENS.tolist()
    os.rename("d/doc_lengths_0.npy", "d/all_lengths.npy")
    assert "all_lengths.npy is named like an index" in run_refusal("d", 2)
    write_h5("a.h5", TOKENS.astype("f4"), "ids")
    write_h5("a.h5", [30, 210], "lengths")
    assert "/lengths, is not named like tokens" in run_refusal("a.h5", 2)


@pytest.mark.parametrize("merged, others", [("web_text", ["code_text"]), ("all", [])])
def test_parts_beside_their_merge_are_refused(merged, others):
    megatron("d/web_0_text", DOCUMENTS[:2])
    megatron("d/web_1_text", DOCUMENTS[2:])
    for name in others:
        megatron(f"d/{name}", [TOKENS[:50] + 7])
    megatron(f"d/{merged}", DOCUMENTS)
    assert f"{merged}.bin is as long as 2 other files" in run_refusal("d", 2)
    megatron(f"d/{merged}", [TOKENS + 5000])
    riffle("verify", "d")


@pytest.mark.parametrize("first", [1, 2, 31])
def test_a_short_part_is_evidence_of_a_merge_only_with_the_part_after_it(first):
    megatron("d/a", [TOKENS[first:]])
    megatron("d/b", [TOKENS[:first]])
    megatron("d/all", [TOKENS])
    assert "all.bin is as long as 2 other files" in run_refusal("d", 2)
    megatron("d/a", [TOKENS[first:] + 5000])
    riffle("verify", "d")


def test_files_of_a_few_tokens_are_no_merge():
    for name, length in ("a", 1), ("b", 2), ("c", 3):
        megatron(f"d/{name}", [np.full(length, 9)])
    riffle("verify", "d")


def test_splits_in_one_folder_get_a_notice():
    np.save("d/train.npy", TOKENS)
    assert launch("verify", "d").stderr == ""
    np.save("d/val.npy", TOKENS)
    assert "two splits" in launch("verify", "d").stderr


def olmo(number, documents, table="{},{}\n"):
    tokens, ends = np.concatenate(documents), offsets_of(documents)
    tokens.astype("u4").tofile(f"d/token_ids_part_{number}.npy")
    (tokens % 4 > 1).tofile(f"d/labels_mask_part_{number}.npy")
    lines = "".join(map(table.format, ends[:-1], ends[1:]))
    Path(f"d/token_ids_part_{number}.csv.gz").write_bytes(gzip.compress(lines.encode()))


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("path", ["d", "d/*", "d/token_ids*.npy"])
def test_masks_in_files_of_their_own_are_found_however_the_tokens_are_named(path, ranks):
    olmo(0, DOCUMENTS[:2])
    olmo(1, DOCUMENTS[2:], '{},{},"an ""id"",\n7,8",file,1\r\n')
    source = {"path": path, "dtype": "uint32"}
    assert labels_in(source, ranks=ranks) == TOKENS[COUNTS].tolist()
    assert labels_in(source | {"loss_mask": False}) == TOKENS[1:].tolist()
    rows = rows_of(source, packing="rows", seq_len=120, ranks=ranks)
    assert [inputs[0] for inputs, _, _ in rows] == [ids[0] for ids in DOCUMENTS]
    riffle("pack", "out.h5", path, "--dtype", "uint32", ranks=ranks)
    assert np.array_equal(read_h5("out.h5", "loss_mask"), COUNTS)
    assert np.array_equal(read_h5("out.h5", "doc_offsets"), offsets_of(DOCUMENTS))


def test_a_mask_file_that_is_missing_short_or_alone_is_refused():
    source = {"path": "d", "dtype": "uint32"}
    olmo(0, DOCUMENTS[:2])
    olmo(1, DOCUMENTS[2:])
    os.truncate("d/labels_mask_part_1.npy", 100)
    assert "labels_mask_part_1.npy does not fit" in run_refusal(source, 1)
    os.rename("d/labels_mask_part_1.npy", "d/labels_mask_part_2.npy")
    assert "labels_mask_part_2.npy is named like mask" in run_refusal(source, 2)
    os.remove("d/labels_mask_part_2.npy")
    assert "`partial_mask`" in run_refusal(source, 1)


def test_a_table_beside_bare_tokens_must_fit_them_or_be_of_another_kind():
    olmo(0, DOCUMENTS)
    source = {"path": "d", "dtype": "uint32", "loss_mask": False}
    os.truncate("d/token_ids_part_0.npy", 4000)  # as a killed writer leaves it
    assert "ends at token 240" in run_refusal(source, 1)
    os.truncate("d/token_ids_part_0.npy", 960)
    Path("d/token_ids_part_0.csv.gz").write_bytes(gzip.compress(b"text,id\nhello,1\n"))
    assert riffle("inspect", "d", "--dtype", "uint32")["documents"] is None


@pytest.mark.parametrize("name", ["sft_label_document", "sft_text_label_document"])
@pytest.mark.parametrize("path", ["d", "d/sft_text_document"])
def test_a_pair_of_labels_is_found(name, path):
    megatron("d/sft_text_document", DOCUMENTS, "i4")
    megatron(f"d/{name}", np.split(LABELS, offsets_of(DOCUMENTS)[1:-1]), "i4")
    assert labels_in(path) == TOKENS[COUNTS].tolist()
    assert labels_in({"path": path, "labels_path": "none"}) == TOKENS[1:].tolist()


@pytest.mark.parametrize(
    "key, write",
    [
        ("mask_path", lambda path: np.save(path, COUNTS)),
        ("mask_path", lambda path: np.save(path, COUNTS.astype("f4"))),
        ("mask_path", lambda path: COUNTS.astype("i8").tofile(path)),
        ("mask_path", lambda path: write_h5(path, COUNTS, "anything", compression="gzip")),
        ("labels_path", lambda path: LABELS.astype("i4").tofile(path)),
        ("labels_path", lambda path: write_h5(path, LABELS, "labels")),
    ],
)
def test_a_source_names_files_of_its_mask_or_labels(key, write):
    hdf5("d/a.h5", DOCUMENTS)
    write("d/b.npy")
    assert labels_in({"path": "d", key: "d/b*"}) == TOKENS[COUNTS].tolist()
    flag = "--" + key.replace("_", "-")
    assert labels_in(riffle("inspect", "d/a.h5", flag, "d/b.npy")["source"])[:2] == [1002, 1003]
    hdf5("d/c.h5", DOCUMENTS)
    assert "1 file for 2" in run_refusal({"path": "d", key: "d/b*"}, 2)


def test_a_file_that_may_be_a_mask_must_be_named():
    np.save("d/train.npy", TOKENS)
    Path("d/train_loss.png").touch()
    riffle("verify", "d/train.npy")
    os.remove("d/train_loss.png")
    np.save("d/train_mask.npy", COUNTS)
    assert "`mask_path`" in run_refusal("d/train.npy", 2)
    assert labels_in({"path": "d", "mask_path": "none"}) == TOKENS[1:].tolist()


def test_a_classifiers_labels_are_left_out():
    np.save("d/input_ids.npy", TOKENS.reshape(20, 12))
    np.save("d/labels.npy", np.arange(20))
    assert tokens_in("d") == TOKENS.tolist()
    assert left_out("d") == {"labels.npy"}


def test_each_sequence_is_a_document_where_a_merge_recorded_none():
    megatron("m", DOCUMENTS)
    index = Path("m.idx").read_bytes()
    Path("m.idx").write_bytes(index[:26] + struct.pack("<Q", 1) + index[34 : -8 * len(DOCUMENTS)])
    riffle("pack", "out.h5", "m")
    assert np.array_equal(read_h5("out.h5", "doc_offsets"), offsets_of(DOCUMENTS))


def with_offsets(between):
    samples = [ids.astype("u2").tobytes() for ids in DOCUMENTS]
    ends = offsets_of(samples) + 4 * (len(samples) + 2) + len(between)
    return np.array([len(samples), *ends], "<u4").tobytes() + between + b"".join(samples)


def safetensors():
    header = json.dumps({"t": {"dtype": "I64", "shape": [240], "data_offsets": [0, 1920]}})
    return struct.pack("<Q", 80) + header.ljust(80).encode() + TOKENS.tobytes()


def tar():
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as file:
        file.addfile(tarfile.TarInfo("0.npy"))
    return archive.getvalue()


CONTAINERS = {
    "Arrow stream": lambda: b"\xff" * 4 + struct.pack("<I", 120) + bytes(200),
    "MDS": lambda: with_offsets(b'{"column_names": ["tokens"]}'),
    "litdata": lambda: with_offsets(b""),
    "safetensors": safetensors,
    "tar": tar,
    "TFRecord": lambda: struct.pack("<QI", 22, 0xDEADBEEF) + b"\n\x14" + bytes(24),
    "holds text": lambda: b'{"input_ids": [10, 11, 12, 13, 14, 15]}\n',
    **{"pickle" + " " * n: lambda n=n: pickle.dumps(TOKENS, 2 + n) for n in range(4)},
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_dtype_does_not_make_a_container_tokens(name):
    Path("a.bin").write_bytes(CONTAINERS[name]())
    error = run_refusal({"path": "a.bin", "dtype": "uint16"}, 1)
    assert name.strip() in error and ("convert" in error or "unpack" in error)
    if name != "holds text":
        assert "`dtype`" not in run_refusal("a.bin", 1)


def zipf_ids(vocabulary):
    return np.random.default_rng(3).zipf(1.1, 4000) % vocabulary


@pytest.mark.parametrize(
    "vocabulary, stored, given",
    [
        (50257, "uint32", "uint16"),
        (128256, "uint32", "uint16"),
        (262144, "int32", "int16"),
        (50257, "int64", "int32"),
        (65, "uint16", "uint8"),
        (32000, "uint16", "uint32"),
        (65, "uint16", "uint32"),
    ],
)
@pytest.mark.parametrize("padding", [0, 1200])
def test_a_width_that_the_data_contradicts_is_refused(vocabulary, stored, given, padding):
    ids = np.append(np.zeros(padding, int), zipf_ids(vocabulary))
    ids.astype(stored).tofile("a.bin")
    assert f"set `dtype` to {stored}" in refusal("verify", "a.bin", "--dtype", given, status=2)
    assert riffle("verify", "a.bin", "--dtype", stored)["tokens"] == len(ids)


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n")])
def test_datatroves_metadata_gives_the_width_and_is_checked(start, end):
    datatrove("a", DOCUMENTS, "u4")
    os.remove("a.ds.index")
    Path("a.ds.metadata").write_bytes(f"{start}gpt2|4{end}240{end}240 T".encode())
    assert tokens_in("a.ds") == TOKENS.tolist()
    assert "4 bytes" in refusal("verify", "a.ds", "--dtype", "uint16", status=2)
    os.truncate("a.ds", 800)
    assert "metadata says 240" in refusal("verify", "a.ds", status=1)


def test_a_list_may_mix_formats():
    paths = [npy("a.npy", DOCUMENTS[:2]), megatron("b", DOCUMENTS[2:])]
    assert tokens_in({"path": paths}) == TOKENS.tolist()


def test_a_glob_that_the_shell_has_expanded_gives_the_same():
    megatron("d/web_text_document", DOCUMENTS)
    os.makedirs("d/web_text_document/cache")
    np.save("d/web_text_document_train_doc_idx.npy", np.arange(50))
    names = sorted(map(str, Path("d").iterdir()))
    for order in names, names[1:3] + names[:1]:
        assert riffle("pack", "out.h5", "--force", *order)["tokens"] == 240
    shutil.rmtree("d")
    os.mkdir("d")
    olmo(0, DOCUMENTS)
    assert riffle("verify", *sorted(Path("d").iterdir()), "--dtype", "uint32")["documents"] == 5


@pytest.mark.parametrize(
    "path, mask_path",
    [
        (["web.npy", "web_edu.npy"], ["*_mask.npy"]),
        (["web_edu.npy", "web.npy"], ["m1.npy", "m2.npy"]),
    ],
)
def test_named_masks_go_to_their_own_shards(path, mask_path):
    for name, other, ids in ("web", "m2", TOKENS), ("web_edu", "m1", TOKENS + 301):
        np.save(f"{name}.npy", ids)
        for mask in f"{name}_mask.npy", f"{other}.npy":
            np.save(mask, ids % 4 == 2)
    assert {label % 4 for label in labels_in({"path": path, "mask_path": mask_path})} == {2}


@pytest.mark.parametrize("ending", ["npy", "h5"])
def test_a_length_in_a_shards_name_does_not_make_it_an_index(ending):
    for name in "wiki_2048", "wiki_seq_len_2048", {"h5": "wiki_labels_2048", "npy": "wiki"}[ending]:
        {"npy": npy, "h5": hdf5}[ending](f"d/{name}.{ending}", [TOKENS + len(name)])
    assert riffle("inspect", "d")["files"] == 3


@pytest.mark.parametrize(
    "name, values",
    [
        ("a/token_type_ids.npy", COUNTS),
        ("a/doc_starts.npy", TOKENS),
        ("a/loss_weights.npy", COUNTS),
        ("a/other.npy", COUNTS),
        ("lengths/input_ids.npy", TOKENS),
    ],
)
def test_arrays_beside_the_tokens_are_never_trained_on(name, values):
    for path, content in ("a/input_ids.npy", TOKENS), (name, values):
        Path("d", path).parent.mkdir(exist_ok=True)
        np.save(f"d/{path}", content.astype("i4"))
    if name in ("a/token_type_ids.npy", "a/doc_starts.npy"):
        assert tokens_in("d/*") == TOKENS.tolist()
    else:
        assert name in run_refusal("d/*", 2)


@pytest.mark.parametrize(
    "tokens, labels", [("c_content.npy", "c_label.npy"), ("tokens.h5", "labels.h5")]
)
def test_labels_under_a_name_that_nearly_fits_must_be_named(tokens, labels):
    for path, values in (tokens, TOKENS), (labels, LABELS):
        write_h5(path, values, path[:-3]) if "h5" in path else np.save(path, values)
    assert "`labels_path`" in run_refusal(tokens, 2)
    assert labels_in({"path": tokens, "labels_path": labels}) == TOKENS[COUNTS].tolist()


def test_the_globs_of_many_sources_list_their_folder_once():
    for n in range(40):
        np.save(f"s{n}-0.npy", np.arange(100 + n, dtype="u2"))
        np.save(f"s{n}-1.npy", np.arange(200, dtype="u2"))
    job = settings([{"name": f"s{n:02}", "path": f"s{n}-*.npy"} for n in range(40)])
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        in_open, in_close_nowrite, in_isdir = 0x20, 0x10, 0x40000000
        # With the closes between them, the kernel does not merge the opens into one event.
        libc.inotify_add_watch(events.fileno(), b".", in_open | in_close_nowrite)
        sources = riffle("plan", job)["sources"]
        listings = events.read(1 << 20).count(struct.pack("III", in_open | in_isdir, 0, 0))
    assert [source["tokens"] for source in sources] == [300 + n for n in range(40)]
    assert listings == 1
