"""The packings on files as users have them, against NumPy."""

import resource
from collections import Counter
from functools import partial

import h5py
import numpy as np
import pytest
from driver import BUILD, dumped, launch, refusal, riffle, sample_file, settings, write_h5

LENGTHS = [5, 0, 1, 16, 17, 18, 1601, 2, 9, 33]


@pytest.fixture
def documents():
    ends = np.cumsum([0, *LENGTHS])
    with h5py.File("docs.h5", "w") as file:
        file["tokens"], file["doc_offsets"] = np.arange(10, 10 + ends[-1]), ends
    return [list(range(10 + a, 10 + b)) for a, b in zip(ends[:-1], ends[1:], strict=True)]


def epoch(source, **job):
    riffle("run", settings(source, epochs=1, **job), "--dump", "rows")
    return dumped("rows")


def labels_of(rows):
    return Counter(label for row in rows for label in row["labels"] if label != -100)


@pytest.mark.parametrize("packing", ["documents", "best_fit"])
@pytest.mark.parametrize(
    ("keys", "frame"),
    [
        ({}, lambda d: d),
        ({"bos": 1, "eos": 2, "add_eos": True}, lambda d: d and [1, *d, 2]),
        ({"min_length": 9, "overlong": "truncate"}, lambda d: d[:17] if len(d) >= 9 else []),
        ({"overlong": "drop"}, lambda d: d if len(d) <= 17 else []),
    ],
)
def test_labels_are_the_framed_documents_but_their_first_tokens(documents, packing, keys, frame):
    rows = epoch({"path": "docs.h5", **keys}, packing=packing)
    assert labels_of(rows) == Counter(token for d in documents for token in frame(d)[1:])


def test_best_fit_keeps_a_document_whole_if_it_fits(documents):
    pieces = []
    for row in epoch("docs.h5", packing="best_fit", pad_id=9):
        starts = [i for i, position in enumerate(row["position_ids"]) if position == 0]
        pieces += [list(part) for part in np.split(row["input_ids"], starts[1:])]
    assert all(d in pieces for d in documents if 2 <= len(d) <= 16)
    assert all(set(piece) == {9} or 9 not in piece for piece in pieces)


def test_aligned_labels_are_the_inputs_where_the_stored_mask_counts():
    tokens = np.arange(1, 41).reshape(4, 10)
    write_h5("sft.h5", tokens, "input_ids")
    write_h5("sft.h5", tokens % 10 > 4, "loss_mask")
    for row in epoch("sft.h5", packing="rows", labels="aligned"):
        assert row["labels"] == [t if t % 10 > 4 else -100 for t in row["input_ids"]]
    everything = epoch({"path": "sft.h5", "loss_mask": False}, packing="rows")
    assert sorted(labels_of(everything)) == sorted(tokens[:, 1:].flat)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"packing": "documents", "eos": 7, "add_eos": True}, "already end with 7"),
        ({"packing": "best_fit", "bos": 3}, "already begin with 3"),
        ({"packing": "documents", "add_eos": True}, "give `eos`"),
        ({"min_length": 5}, "`min_length` needs `packing: documents`"),
        ({"mask_across_documents": True}, "give `eos`"),
        ({"packing": "best_fit", "tail": "drop"}, "cannot remove the padding"),
        ({"packing": "rows"}, "row 0 has 20 tokens, and a sample holds 17"),
        ({"packing": "rows", "path": "flat.h5"}, "flat.h5 stores no document bounds"),
        ({"loss_mask": True}, "stores no loss mask"),
    ],
)
def test_settings_that_do_not_fit_are_refused(keys, words):
    write_h5("rows.h5", np.tile([3, *[5] * 18, 7], (50, 1)))
    write_h5("flat.h5", np.arange(99))
    assert words in refusal("run", settings({"path": "rows.h5", **keys}), status=2)


def test_an_id_outside_the_vocabulary_names_file_and_offset(documents):
    error = refusal("run", settings("docs.h5", vocab_size=1711), status=1)
    assert "docs.h5" in error and "token 1701" in error


@pytest.mark.unsanitized
def test_best_fit_pads_openwebtext_by_under_half_a_percent():
    path = sample_file("meg-gpt2-openwebtext_text_document.bin")
    padding = riffle("bench", "--parts", "padding", "--documents", path, "--dir", ".")["padding"]
    assert 0 < padding["documents"] < padding["best_fit"] < 0.005
    job = settings(path, seq_len=4096, packing="best_fit", epochs=1)
    plan, report = riffle("plan", job), riffle("run", job)
    assert report["labels"] == 1361845 - 1000
    assert (plan["samples"], plan["padding_share"]) == (report["samples"], report["padding_share"])


def test_best_fit_packs_a_large_group_in_seconds():
    """Each document has a partner with which it fills a sample, so a best fit leaves no room."""
    halves = np.random.default_rng(0).integers(2, 15, 2**20)
    offsets = np.cumsum([0, *halves, *(16 - halves)])
    write_h5("pairs.h5", np.ones(offsets[-1], "u1"))
    write_h5("pairs.h5", offsets, "doc_offsets")
    job = settings("pairs.h5", packing="best_fit", group_documents=2**21, batch=1000)
    limit = partial(resource.setrlimit, resource.RLIMIT_CPU, (30, 30))
    assert riffle("run", job, "--samples", 1000, preexec_fn=limit)["padding_tokens"] == 0


def test_the_transform_example_gives_the_same_at_any_size(documents):
    def rows(size):
        job = settings("docs.h5", packing="best_fit", epochs=1)
        runs = [launch(job, r, size, program=BUILD / "bin/example_transform") for r in range(size)]
        lines = [line.split() for done in runs for line in done.stdout.splitlines()]
        return sorted([int(word) for word in line] for line in lines)

    plain, masked = epoch("docs.h5", packing="best_fit"), rows(1)
    assert masked == rows(3) and len(masked) == len(plain)
    hidden = 0
    for (_, *ids), row in zip(masked, plain, strict=True):
        for seen, label, token in zip(ids[:16], ids[16:], row["input_ids"], strict=True):
            assert (seen, label) in {(token, -100), (4, token)}
            hidden += seen == 4
    assert 0.1 < hidden / sum(LENGTHS) < 0.2
