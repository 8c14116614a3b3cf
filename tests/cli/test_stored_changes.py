"""Stored runs take a new length, and one that has changed in mid-epoch keeps its rows."""

import os
import shutil
from collections import Counter

import pytest
from driver import ROOT, dumped, read_h5, riffle


def copy_fixture(name):
    shutil.copytree(ROOT / "tests/fixtures" / name, ".", dirs_exist_ok=True)


def labels_in(rows):
    """The fixtures' tokens count upwards, so each label is its input plus 1."""
    columns = [pair for row in rows for pair in zip(row["input_ids"], row["labels"], strict=True)]
    assert all(label in (-100, token + 1) for token, label in columns)
    return [label for _, label in columns if label != -100]


@pytest.mark.parametrize(
    "seq_len, carry_over", [(1, "join"), (5, "mask"), (21, "join"), (21, "mask")]
)
def test_a_checkpoint_of_version_1_takes_a_new_length(seq_len, carry_over):
    copy_fixture("version-1")
    riffle("run", "job.yaml", "--samples", 40, "--dump", "before")
    flags = [f"--set=seq_len={seq_len}", f"--set=carry_over={carry_over}"]
    report = riffle("run", "job.yaml", "--ckpt", "rolled-back", "--dump", "after", *flags)
    assert report["start_position"] == 40
    assert [source["epochs_given"] for source in report["sources"]] == [2, 2]
    rows = dumped("before", "after")
    for name, epoch in ("head", range(1, 250)), ("tail", range(251, 1000)):
        labels = labels_in(row for row in rows if row["source"] == name)
        assert sorted(labels[: len(epoch)]) == sorted(labels[len(epoch) :]) == list(epoch)


def test_a_stored_run_with_new_lengths_and_growth_resumes_and_replays():
    """It took 12 samples of 8 tokens, then a shard for each source and 5 samples of 12 under
    `carry_over: mask`, and then 3 samples of 5."""
    copy_fixture("version-1-changed-epoch")
    home, rows = {"HOME": os.getcwd()}, dumped("rows")
    riffle("run", "job.yaml", "--replay", "ckpt", "--dump", "replayed", env=home)
    assert dumped("replayed") == rows
    report = riffle("run", "job.yaml", "--ckpt", "ckpt", "--dump", "resumed", env=home)
    assert dumped("resumed") == rows[20:]

    for source in report["sources"]:
        lengths = [len(row["labels"]) for row in rows if row["source"] == source["name"]]
        assert (source["samples_given"], source["tokens_given"]) == (len(lengths), sum(lengths))
    web = labels_in(row for row in rows if row["source"] == "web")
    assert sorted(web[:229]) == list(range(1021, 1250))
    books = Counter(labels_in(row for row in rows if row["source"] == "books"))
    for part, first in enumerate([2000, 2200]):
        books.update((first + read_h5(f"books/part-{part}.h5", "doc_offsets")[:-1]).tolist())
    assert books == Counter(range(2000, 2250))
