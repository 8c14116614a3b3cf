"""`pad_documents_to`, on tokens that count their offsets from 10."""

import json
from pathlib import Path

import numpy as np
import pytest
from driver import dumped, launch, refusal, riffle, settings, write_h5

NO = -100
LENGTHS = [5, 40, 11, 3, 90, 17, 34, 8, 2] * 20


def write_documents(lengths):
    """Returns the tokens that must be labels."""
    ends = np.cumsum([0, *lengths])
    write_h5("docs.h5", np.arange(10, 10 + ends[-1], dtype="u2"))
    write_h5("docs.h5", ends, "doc_offsets")
    return sorted(set(range(10, 10 + ends[-1])) - set(10 + ends))


def starts_in(rows):
    return {i for row in rows for i, position in enumerate(row["position_ids"]) if position == 0}


def labels_in(rows):
    return sorted(label for row in rows for label in row["labels"] if label != NO)


def small_epoch(source, packing, **job):
    write_documents([5, 3, 6])
    job |= {"seq_len": 8, "shuffle": "none", "epochs": 1, "pad_documents_to": 4}
    riffle("run", settings(source, packing=packing, **job), "--dump", "rows")
    return [(row["input_ids"], row["labels"], row["position_ids"]) for row in dumped("rows")]


FIRST = ([10, 11, 12, 13, 14, 0, 0, 0], [11, 12, 13, 14, NO, NO, NO, NO], [0, 1, 2, 3, 4, 5, 6, 7])
SECOND = ([15, 16, 17, 0, 0, 0, 0, 0], [16, 17, NO, NO, NO, NO, NO, NO], [0, 1, 2, 3, 0, 1, 2, 3])
THIRD = ([18, 19, 20, 21, 22, 23, 0, 0], [19, 20, 21, 22, 23, NO, NO, NO], FIRST[2])
JOINED = [
    FIRST,
    ([15, 16, 17, 0, 18, 19, 20, 21], [16, 17, NO, NO, 19, 20, 21, 22], SECOND[2]),
    ([22, 23, 0, 0, 0, 0, 0, 0], [23, NO, NO, NO, NO, NO, NO, NO], SECOND[2]),
]


@pytest.mark.parametrize(
    ("packing", "job", "rows"),
    [
        ("documents", {}, JOINED),
        ("documents", {"mask_across_documents": False}, JOINED),
        ("best_fit", {}, [FIRST, THIRD, SECOND]),
        ("rows", {}, [FIRST, SECOND, THIRD]),
    ],
)
def test_the_samples_are_those_worked_out_by_hand(packing, job, rows):
    assert small_epoch("docs.h5", packing, **job) == rows


def test_excluded_text_stays_in_the_sequence_of_its_document():
    Path("list.jsonl").write_text('{"tokens": [1, 3]}\n{"document": 1}\n')
    assert small_epoch({"path": "docs.h5", "exclude": "list.jsonl"}, "documents") == [
        ([10, 0, 0, 13, 14, 0, 0, 0], [NO, NO, NO, 14, NO, NO, NO, NO], FIRST[2]),
        ([0, 0, 0, 0, 18, 19, 20, 21], [NO, NO, NO, NO, 19, 20, 21, 22], SECOND[2]),
        JOINED[2],
    ]


@pytest.mark.parametrize("packing", ["documents", "best_fit"])
def test_the_plan_and_the_statistics_count_the_padding(packing):
    write_documents(LENGTHS)
    job = settings("docs.h5", packing=packing, epochs=1, seq_len=64, pad_documents_to=16)
    plan, report = riffle("plan", job), riffle("run", job, "--dump", "rows")
    inputs = np.array([row["input_ids"] for row in dumped("rows")])
    assert report["padding_tokens"] == (inputs == 0).sum() > inputs.size / 5
    assert plan["samples"] == len(inputs)
    assert plan["padding_share"] == pytest.approx((inputs == 0).mean(), abs=1e-6)


@pytest.mark.parametrize("packing", ["documents", "best_fit"])
def test_a_run_changes_it_in_mid_epoch_and_is_replayed(packing):
    labels = write_documents(LENGTHS)
    job = settings("docs.h5", packing=packing, epochs=1, group_documents=50, pad_id=70000)
    stages = [(18, 1, 30), (64, 8, 45), (64, 16, 55), (64, 1, 60), (32, 4, 1000)]
    rows = []
    for stage, (seq_len, multiple, end) in enumerate(stages):
        edits = ["--set", f"seq_len={seq_len}", "--set", f"pad_documents_to={multiple}"]
        done = launch("run", job, *edits, "--ckpt", "c", "--samples", end, "--dump", f"s{stage}")
        assert done.returncode == 0, done.stderr
        assert ("`pad_documents_to` is another" in done.stderr) == (stage > 0)
        own = dumped(f"s{stage}")
        assert np.gcd.reduce([*starts_in(own), seq_len]) == multiple
        rows += own
    assert labels_in(rows) == labels

    # 4 does not divide the first stage's length.
    for multiple in 1, 4:
        edit = ["--set", f"pad_documents_to={multiple}"]
        riffle("run", job, *edit, "--replay", "c", "--dump", f"again{multiple}")
        assert dumped(f"again{multiple}") == rows
    shown = riffle("show", job, "--ckpt", "c", "--sample", 50)
    assert shown["input_ids"] == rows[50]["input_ids"]


def test_a_checkpoint_has_it_only_where_it_is_over_1():
    write_documents(LENGTHS)

    def content_after(samples, **job):
        job = settings("docs.h5", packing="documents", **job)
        riffle("run", job, "--ckpt", "c", "--samples", samples)
        saved = json.loads(max(Path("c").glob("*/rank-*.json")).read_text())
        return saved["state"]["sources"]["default"]["content"]

    assert "pad_documents_to" not in content_after(2)
    padded = content_after(4, pad_documents_to=8)
    assert padded["pad_documents_to"] == 8 and "pad_documents_to" not in padded["changed"]
    plain = content_after(6)
    assert "pad_documents_to" not in plain
    assert [change[6:] for change in plain["changed"]["changes"]] == [[8], []]


def test_concat_without_bounds_keeps_one_sequence_through_a_new_length():
    write_documents(LENGTHS)
    job = settings("docs.h5", epochs=1, pad_documents_to=4, carry_over="join")
    riffle("run", job, "--ckpt", "c", "--samples", 100, "--dump", "short")
    riffle("run", job, "--ckpt", "c", "--set", "seq_len=64", "--dump", "long")
    rows = dumped("short", "long")
    assert starts_in(rows) == {0}
    assert labels_in(rows) == list(range(11, 10 + sum(LENGTHS)))


@pytest.mark.parametrize(
    ("source", "stored", "remedy"),
    [
        ({"eos": 14}, None, {"packing": "documents"}),
        ({"eos": 14}, None, {"eos": "none"}),
        ({"bos": 10}, None, {"bos": "none"}),
        ({"packing": "rows", "eos": 14}, None, {"eos": "none"}),
        ({"packing": "best_fit"}, "position_ids", {"positions_dataset": "none"}),
        ({"packing": "rows"}, "attention_mask", {"padding_dataset": "none"}),
    ],
)
def test_bounds_that_it_cannot_pad_are_refused_with_a_remedy(source, stored, remedy):
    write_documents([5, 3, 6])
    if stored:
        write_h5("docs.h5", np.arange(14) % 7 if stored == "position_ids" else [1] * 14, stored)
    source = {"path": "docs.h5", **source}
    riffle("plan", settings(source))
    error = refusal("plan", settings(source, pad_documents_to=4), status=2)
    assert "source `default`: `pad_documents_to` cannot" in error
    assert all(f"`{key}: {value}`" in error for key, value in remedy.items())
    riffle("plan", settings(source | remedy, pad_documents_to=4))


def test_it_must_divide_seq_len():
    write_documents(LENGTHS)
    job = settings("docs.h5", packing="documents", pad_documents_to=6)
    assert "16, which is no multiple of `pad_documents_to`, 6" in refusal("run", job, status=2)
