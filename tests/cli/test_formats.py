"""Every format gives the same tokens, documents and stream."""

import os
import resource
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import dumped, launch, read_h5, refusal, riffle, sample_file, settings, write_h5
from formats import datatrove, hdf5, llmc, megatron, npy, offsets_of, ragged

LENGTHS = [0, 1, *np.random.default_rng(5).integers(0, 60, 400), 9000, 0]
TOKENS = np.arange(sum(LENGTHS))
DOCUMENTS = np.split(TOKENS, np.cumsum(LENGTHS)[:-1])
GZIP = {"compression": "gzip", "shuffle": True, "fletcher32": True}
NEWER = {"libver": ("v110", "v110")}

WITH_BOUNDS = {
    "megatron": megatron,
    "megatron sentences": partial(megatron, dtype="i4", sentences=3),
    "datatrove": datatrove,
    "datatrove wide": partial(datatrove, dtype="u4"),
    "vlen": ragged,
    "vlen lzf": partial(ragged, dtype="u2", chunks=(20,), compression="lzf"),
    "deep tree": partial(hdf5, dtype=">u2", chunks=(3,)),
    "gzip": partial(hdf5, chunks=(19,), **GZIP),
    "lzf": partial(hdf5, dtype="i8", chunks=(21,), compression="lzf", shuffle=True),
    "lzf that fails": partial(hdf5, dtype="u2", chunks=(5,), compression="lzf"),
    "fletcher32": partial(hdf5, dtype="u2", fletcher32=True),
    "other filter": partial(hdf5, scaleoffset=0),
    "newer header": partial(hdf5, chunks=(17,), track_order=True),
    "newer index": partial(hdf5, file_options=NEWER, chunks=(17,), maxshape=(None,)),
    "newer gzip": partial(hdf5, file_options=NEWER, chunks=(17,), **GZIP),
    "user block": partial(hdf5, file_options={"userblock_size": 512}, chunks=(17,), **GZIP),
}
WITHOUT_BOUNDS = {
    "llm.c": llmc,
    "llm.c wide": partial(llmc, dtype="u4"),
    "npy": npy,
    "npy 3": partial(npy, dtype=">i8", version=(3, 0)),
}


def digest(source, **options):
    job = settings(source, epochs=1, seq_len=100, batch=4)
    return riffle("run", job, "--digest", **options)["digest"]


def bare_digest(tokens):
    tokens.astype("<u4").tofile("bare.npy")  # as OLMo names them
    return digest({"path": "bare.npy", "dtype": "uint32"})


@pytest.mark.parametrize("name", WITH_BOUNDS | WITHOUT_BOUNDS)
def test_a_format_is_inspected_streamed_and_packed(name):
    path = (WITH_BOUNDS | WITHOUT_BOUNDS)[name]("data", DOCUMENTS)
    seen = riffle("inspect", path)
    assert seen["tokens"] == len(TOKENS)
    assert seen["documents"] == (len(DOCUMENTS) if name in WITH_BOUNDS else None)
    assert digest(seen["source"]) == bare_digest(TOKENS)
    riffle("pack", "out.h5", path)
    assert np.array_equal(read_h5("out.h5"), TOKENS)
    if name in WITH_BOUNDS:
        assert np.array_equal(read_h5("out.h5", "doc_offsets"), offsets_of(DOCUMENTS))


@pytest.mark.parametrize("packing", ["documents", "best_fit"])
def test_formats_with_bounds_pack_documents_alike(packing):
    job = {"packing": packing, "epochs": 1, "seq_len": 100}
    paths = [write(f"{n}", DOCUMENTS) for n, write in enumerate(list(WITH_BOUNDS.values())[:8])]
    riffle("pack", "native.h5", paths[0])
    reports = [riffle("run", settings(path, **job), "--digest") for path in [*paths, "native.h5"]]
    labels = sum(length - 1 for length in LENGTHS if length > 0)
    assert {(done["digest"], done["labels"]) for done in reports} == {
        (reports[0]["digest"], labels)
    }


def test_a_list_of_all_formats_on_several_ranks():
    os.mkdir("all")
    for number, write in enumerate((WITH_BOUNDS | WITHOUT_BOUNDS).values()):
        write(f"all/{number}", DOCUMENTS[number * 20 : number * 20 + 20 if number < 19 else None])
    paths = [str(path) for path in Path("all").iterdir() if path.suffix in ("", ".bin", ".ds")]
    assert digest({"path": paths}, ranks=3) == bare_digest(TOKENS)
    assert riffle("verify", *paths, ranks=2)["tokens"] == len(TOKENS)


@pytest.mark.parametrize(
    "shape, options",
    [
        ((90, 70), {}),
        ((90, 70), {"chunks": (32, 16)}),
        ((20, 700), {"chunks": (3, 300)}),
        ((90, 70), {"chunks": (32, 16), **GZIP}),
        ((90, 3, 70), {}),
        ((90, 3, 70), {"chunks": (1, 3, 70), "compression": "gzip"}),
        ((90, 3, 70), {"chunks": (7, 2, 33), "compression": "lzf"}),
        ((90, 3, 70), {"chunks": (7, 2, 70)}),
    ],
)
def test_rows_read_as_joined(shape, options):
    values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    if len(shape) == 3:
        values[:, 2] = values[:, 0] + 1
    write_h5("a.h5", values, "data", **options)
    riffle("pack", "out.h5", "a.h5")
    if len(shape) == 3:
        assert np.array_equal(read_h5("out.h5", "labels"), values[:, 2].ravel())
        values = values[:, 0]
    else:
        np.save("a.npy", values)
        riffle("pack", "same.h5", "a.npy")
        assert Path("same.h5").read_bytes() == Path("out.h5").read_bytes()
        assert digest("a.h5") == bare_digest(values)
    assert np.array_equal(read_h5("out.h5"), values.ravel())


def test_masks_of_variable_length_rows_and_of_datatrove():
    ragged("a.h5", DOCUMENTS, name="input_ids")
    ragged("a.h5", [np.where(ids % 3, ids, -100) for ids in DOCUMENTS], name="labels")
    (TOKENS % 3 > 0).tofile(datatrove("b", DOCUMENTS) + ".loss")
    riffle("pack", "out.h5", "a.h5", "b.ds")
    assert np.array_equal(read_h5("out.h5", "loss_mask"), np.tile(TOKENS % 3 > 0, 2))


def test_a_compact_dataset():
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_layout(h5py.h5d.COMPACT)
    write_h5("a.h5", [1, 2, 3], dcpl=creation)
    riffle("pack", "out.h5", "a.h5")
    assert read_h5("out.h5").tolist() == [1, 2, 3]


def test_megatron_by_any_of_its_names():
    os.mkdir("d")
    megatron("d/a_text_document", DOCUMENTS[:100])
    megatron("d/b_text_document", DOCUMENTS[100:])
    pairs = sorted(map(str, Path("d").iterdir()))
    prefixes = ["d/a_text_document", "d/b_text_document"]
    for names in ["d"], ["d/*"], ["d/*.idx"], ["d/*_document"], pairs, pairs[1::2], prefixes:
        done = riffle("pack", "out.h5", "--force", *names)
        assert (done["files"], done["documents"]) == (2, len(DOCUMENTS))
    os.remove("d/b_text_document.bin")
    assert "its .bin file is missing" in refusal("run", settings("d", epochs=1), status=1)


def test_the_real_megatron_file():
    path = sample_file("meg-gpt2-openwebtext_text_document.bin")
    tokens = np.fromfile(path, "<u2")
    riffle("pack", "out.h5", path.with_suffix(""))
    assert np.array_equal(read_h5("out.h5"), tokens)
    lengths = np.fromfile(path.with_suffix(".idx"), "<i4", 1000, offset=34)
    assert np.array_equal(np.diff(read_h5("out.h5", "doc_offsets")), lengths)
    assert riffle("verify", path.with_suffix(".idx"))["documents"] == 1000


@pytest.mark.parametrize(
    "name, dataset",
    [
        ("test_chunked_datasets_earliest.hdf5", "int/large_int8"),
        ("test_compressed_chunked_datasets_earliest.hdf5", "int/int16"),
        ("test_compressed_chunked_datasets_earliest.hdf5", "int/int32lzf"),
        ("test_vlen_datasets_earliest.hdf5", "vlen_uint16_data"),
        ("test_vlen_datasets_earliest.hdf5", "vlen_int64_data_chunked"),
    ],
)
def test_another_readers_test_files(name, dataset):
    path = sample_file(name)
    riffle("pack", "out.h5", path, "--dataset", dataset)
    assert np.array_equal(read_h5("out.h5"), np.hstack(list(read_h5(path, dataset))))


def test_inspect_says_how_much_more_is_read():
    write_h5("bert.h5", np.zeros((30000, 512), "i4"), chunks=(1563, 16), compression="lzf")
    seen = riffle("inspect", "bert.h5", "--seq-len", 512)
    assert seen["read_amplification"] == pytest.approx(1563, rel=0.01)
    assert "riffle pack" in seen["advice"] and "block_samples" in seen["advice"]
    write_h5("plain.h5", TOKENS, chunks=(5000,))
    seen = riffle("inspect", "plain.h5")
    assert (seen["read_amplification"], seen["advice"]) == (1, None)


@pytest.mark.unsanitized
def test_chunks_beyond_the_cache_in_bounded_memory():
    tokens = (np.arange(12_000_000) // 1000).astype("i8")
    write_h5("a.h5", tokens, chunks=(3001,), compression="lzf")
    job = {"epochs": 1, "seq_len": 4000}
    tokens.astype("u2").tofile("a.bin")
    plain = riffle("run", settings({"path": "a.bin", "dtype": "uint16"}, **job), "--digest")
    inflated = riffle("run", settings("a.h5", **job), "--digest")
    assert inflated["digest"] == plain["digest"]
    assert inflated["peak_memory_bytes"] - plain["peak_memory_bytes"] < 70e6


@pytest.mark.slow
@pytest.mark.unsanitized
def test_5000_shards_with_indexes_under_256_descriptors():
    os.mkdir("shards")
    for number in range(5000):
        megatron(f"shards/{number}", np.split(np.arange(8) + 8 * number, [3]))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    riffle("pack", "out.h5", "shards", preexec_fn=limit)
    assert np.diff(read_h5("out.h5", "doc_offsets")).tolist() == [3, 5] * 5000
    assert np.array_equal(read_h5("out.h5"), np.arange(40000))


@pytest.mark.parametrize("alias", [os.link, os.symlink])
def test_a_file_is_not_listed_twice_under_another_name(alias):
    write_h5("a.h5", TOKENS)
    alias("a.h5", "z.h5")
    write_h5("m.h5", TOKENS)
    error = refusal("run", settings("*.h5", epochs=1), status=2)
    assert "a.h5 and" in error and "z.h5 are one file" in error
    two_sources = [{"name": name, "path": name + ".h5"} for name in "az"]
    assert launch("run", settings(two_sources, epochs=1), "--dump", "rows").returncode == 0
    assert {row["source"] for row in dumped("rows")} == {"a", "z"}
