"""Under `shuffle: blocks`, reads stay large and few after a new `seq_len` and after growth."""

import h5py
import numpy as np
import pytest
from driver import dumped, riffle, settings

LENGTH, BLOCK, WINDOW = 64, 32, 8
SHARD = 60 * BLOCK * LENGTH  # tokens


def add_shard(number, tokens):
    """The tokens count their offsets in the source, and documents have 20 to 60 of them."""
    first = 0 if number == 0 else SHARD + (number - 1) * tokens
    ends = np.cumsum(np.random.default_rng(number).integers(20, 60, tokens // 20))
    with h5py.File(f"part-{number}.h5", "w") as file:
        file["tokens"] = np.arange(first, first + tokens, dtype="i4") + 1
        file["doc_offsets"] = [0, *ends[ends < tokens - 1], tokens]


def run(packing, *flags, ranks=None, **job):
    job = {"seq_len": LENGTH, "block_samples": BLOCK, "window_blocks": WINDOW, **job}
    job |= {"shuffle": "blocks", "packing": packing, "epochs": 1, "read_ahead": 0, "batch": 2}
    source = {"path": "part-*.h5", "grows": True}
    if packing in ("documents", "best_fit"):
        source["group_documents"] = BLOCK * WINDOW // 2
    return riffle("run", settings(source, **job), *flags, ranks=ranks)


def advance(packing, samples):
    return run(packing, "--ckpt", "ckpt", "--samples", samples, "--dump", f"before{samples}")


def check_rest(packing, ranks=None, **job):
    """Finishes the epoch. Each label must come once, and from a read of about a block."""
    report = run(packing, "--from", "ckpt", "--dump", "rest", ranks=ranks, **job)
    rows = dumped("before*", "rest")
    labels = sorted(t for row in rows for t in row["labels"] if t != -100)
    first_tokens, tokens = [], 0
    for number in range(report["sources"][0]["files"]):
        with h5py.File(f"part-{number}.h5") as file:
            starts = file["doc_offsets"][:-1] if packing != "concat" else [0][number:]
            first_tokens += [tokens + start + 1 for start in starts]
            tokens += len(file["tokens"])
    assert labels == np.setdiff1d(np.arange(1, tokens + 1), first_tokens).tolist()
    read = report["bytes_read"] // 4
    ranges = report["per_rank"]["ranges_read"]["max"] * (ranks or 1)
    # Each `direct` rank reads every block. Blocks of documents lie across the stripes.
    readers = ranks if job.get("engine") == "direct" else 1
    assert read / report["labels"] < readers * (1.15 if packing == "concat" else 1.4)
    assert read / ranges > 3 * LENGTH  # a sample had LENGTH tokens, and a document has 40
    return report


def grow(packing, times):
    add_shard(0, SHARD)
    for number in range(1, times + 1):
        advance(packing, 50 * number)
        add_shard(number, SHARD // 3 + 77)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "packing, seq_len",
    [("concat", 517), ("concat", 13), ("best_fit", 6400), slow("rows", 1500)]
    + [slow("concat", 6400), slow("documents", 517), slow("documents", 13), slow("best_fit", 13)],
)
def test_after_a_new_length(packing, seq_len):
    add_shard(0, SHARD)
    advance(packing, 100)
    check_rest(packing, seq_len=seq_len)


@pytest.mark.parametrize("packing", ["concat", "documents", slow("best_fit"), slow("rows")])
def test_after_ten_growths(packing):
    grow(packing, 10)
    check_rest(packing)


@pytest.mark.parametrize(
    "packing, seq_len, job",
    [
        ("concat", 517, {"mpi_io": "always", "aggregate": True}),
        slow("concat", 13, {"mpi_io": "always", "aggregate": True}),
        slow("concat", 517, {"mpi_io": "always"}),
        slow("concat", 517, {"mpi_io": "never"}),
        slow("concat", 517, {"engine": "direct"}),
        slow("best_fit", 517, {"mpi_io": "always", "aggregate": True}),
        slow("rows", 517, {"mpi_io": "always"}),
    ],
)
def test_on_several_ranks_after_both(packing, seq_len, job):
    grow(packing, 3)
    report = check_rest(packing, ranks=3, seq_len=seq_len, **job)
    is_collective = report["sources"][0]["read_by"] != "independent"
    assert is_collective == (job.get("mpi_io") == "always")


def test_a_growing_source_whose_range_begins_between_two_blocks():
    add_shard(0, SHARD)
    job = {"seq_len": LENGTH, "block_samples": BLOCK, "window_blocks": WINDOW, "read_ahead": 0}
    source = {"path": "part-0.h5", "grows": True, "range": [0.013, 1]}
    report = riffle("run", settings(source, shuffle="blocks", epochs=1, **job))
    assert report["bytes_read"] / 4 < 1.02 * report["labels"]
    assert report["per_rank"]["ranges_read"]["max"] < 3 * SHARD / (BLOCK * LENGTH)
