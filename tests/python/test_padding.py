"""`padding_mask` and the two kinds of sequence bounds, on rows that are worked out by hand."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import riffle

PAD = 7  # which is also a token, so that comparing ids cannot find the padding
BOUNDS = ["cu_seqlens", "cu_seqlens_padded", "max_seqlen"]


def write(**datasets):
    with h5py.File("a.h5", "w") as file:
        for name, values in datasets.items():
            file[name] = np.array(values)


def write_documents(*lengths):
    write(tokens=np.arange(1, sum(lengths) + 1), doc_offsets=np.cumsum([0, *lengths]))


def open_loader(source=(), fields=("padding_mask", *BOUNDS), **arguments):
    job = {"seq_len": 8, "batch": 3, "epochs": 1, "shuffle": "none", "pad_id": PAD}
    job["sources"] = [{"path": "a.h5", **dict(source)}]
    return riffle.Loader(job, fields=["input_ids", *fields], tensors="numpy", **arguments)


def drawn(batch):
    assert batch["padding_mask"].dtype == bool
    return ["".join(".x"[flag] for flag in row) for row in batch["padding_mask"].tolist()]


def bounds_of(batch):
    return batch["cu_seqlens"].tolist(), batch["cu_seqlens_padded"].tolist(), batch["max_seqlen"]


def test_a_tail_and_a_filler_row():
    write(tokens=np.arange(1, 14))
    batch = next(open_loader())
    assert drawn(batch) == ["........", ".....xxx", "xxxxxxxx"]
    assert bounds_of(batch) == ([0, 8, 13, 21], [0, 8, 16, 24], 8)


def test_excluded_tokens():
    write(tokens=np.arange(1, 26))
    Path("list.jsonl").write_text(json.dumps({"tokens": [6, 10]}))
    loader = open_loader({"exclude": "list.jsonl"})
    assert drawn(next(loader)) == ["......xx", "xx......", "........"]
    assert (loader.stats().excluded_tokens, loader.stats().padding_tokens) == (4, 0)


@pytest.mark.parametrize("has_labels", [False, True])
def test_stored_padding_on_either_side(has_labels):
    ids = np.arange(1, 19).reshape(3, 6)
    attends = [[0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [1, 1, 2, 2, 2, 0]]
    write(input_ids=ids, attention_mask=attends, **{"labels": ids + 1} if has_labels else {})
    loader = open_loader({"packing": "rows"})
    assert drawn(next(loader)) == ["xx....xx", "...xxxxx", ".....xxx"]
    assert loader.stats().padding_tokens == 12


def test_what_a_transform_cuts_off():
    def shorten(row):
        row.length = 3 + row.sample

    write(tokens=np.arange(1, 26))
    assert drawn(next(open_loader(transform=shorten))) == ["...xxxxx", "....xxxx", ".....xxx"]


def test_padded_documents_have_both_kinds_of_bounds():
    write_documents(3, 2, 5, 3)
    job = {"packing": "documents", "pad_documents_to": 4}
    loader = open_loader(**job)
    batch = next(loader)
    assert drawn(batch) == ["...x..xx", ".....xxx", "...xxxxx"]
    assert loader.stats().padding_tokens == 11
    padded = [0, 4, 8, 16, 20, 24]
    assert bounds_of(batch) == ([0, 3, 5, 10, 13, 17], padded, 8)
    for name in "cu_seqlens", "cu_seqlens_padded":
        alone = next(open_loader(fields=[name, "max_seqlen"], **job))
        assert (alone[name].tolist(), alone["max_seqlen"]) == (padded, 8)


def open_split(rank, cp=2, **arguments):
    job = {"packing": "documents", "pad_documents_to": 4, "cp_split": "documents"}
    return open_loader(layout={"cp": cp}, rank=rank, world_size=cp, **job | arguments)


def test_each_rank_gets_two_chunks_of_each_sequence():
    write_documents(3, 2, 5, 3)
    loaders = open_split(0), open_split(1)
    first, second = map(next, loaders)
    assert first["input_ids"].tolist() == [[1, PAD, 4, PAD], [6, 7, PAD, PAD], [11, PAD, PAD, PAD]]
    assert second["input_ids"].tolist() == [[2, 3, 5, PAD], [8, 9, 10, PAD], [12, 13, PAD, PAD]]
    assert (drawn(first), drawn(second)) == ([".x.x", "..xx", ".xxx"], ["...x", "...x", "..xx"])
    assert (
        bounds_of(first) == bounds_of(second) == ([0, 3, 5, 10, 13, 17], [0, 4, 8, 16, 20, 24], 8)
    )
    assert [loader.stats().padding_tokens for loader in loaders] == [7, 4]
    assert (loaders[0].info.cp_split, loaders[0].info.half_starts) == ("documents", (-1, -1))


def test_a_split_batch_is_never_padded_in_its_last_sequence_alone():
    write_documents(4, 3, 4)
    assert bounds_of(next(open_split(0, cp=1, batch=1))) == ([0, 4, 7], [0, 4, 8], 4)
    assert bounds_of(next(open_split(0, batch=1))) == ([0, 4, 8], [0, 4, 8], 4)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"pad_documents_to": 2}, "4 chunks, which does not divide `pad_documents_to` 2"),
        ({"pad_documents_to": 1}, "set that to a multiple of 4"),
        ({"labels": "aligned"}, "set `labels: next`"),
    ],
)
def test_a_split_that_would_be_wrong_is_refused(arguments, message):
    write_documents(3, 2, 5, 3)
    with pytest.raises(riffle.SettingsError, match=message):
        open_split(0, **arguments)


def test_a_replay_is_split_only_as_far_as_its_run_was_padded():
    write_documents(*[3] * 20)
    with open_split(0, cp=1, pad_documents_to=2, journal="run.jsonl") as run:
        assert len(list(run)) > 1
    with pytest.raises(riffle.SettingsError, match="sample 0 has a sequence .* into 8 chunks"):
        next(open_split(0, cp=4, pad_documents_to=8, journal="run.jsonl", replay=True))


def test_aligned_labels_are_counted_as_a_model_that_shifts_them_scores_them():
    write(tokens=np.arange(1, 14))
    batch = next(open_loader(fields=["labels", "loss_mask", "label_count"], labels="aligned"))
    assert batch["labels"][0].tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert batch["label_count"] == (batch["labels"][:, 1:] != -100).sum() == 7 + 4
    assert np.array_equal(batch["loss_mask"], batch["labels"] != -100)


@pytest.mark.parametrize("cp_split, chunk", [("zigzag", 2), ("contiguous", 4)])
@pytest.mark.parametrize("rank", [0, 1])
def test_aligned_labels_are_counted_as_a_shift_within_each_chunk_scores_them(cp_split, chunk, rank):
    write_documents(13)
    fields, job = ["labels", "label_count"], {"packing": "concat", "cp_split": cp_split}
    batch = next(open_split(rank, fields=fields, labels="aligned", **job))
    scored = batch["labels"].reshape(-1, chunk)[:, 1:] != -100
    assert batch["label_count"] == scored.sum() < (batch["labels"] != -100).sum()


def test_arrays_cannot_be_pinned():
    with pytest.raises(riffle.UsageError, match="`pin_memory` needs torch tensors"):
        open_loader(pin_memory=True)
