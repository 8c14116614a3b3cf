"""Changing a running stream, and looking into it."""

import collections
import itertools
from pathlib import Path

import pytest
from tokens import open_loader, samples_of, write_counting

import riffle

pytestmark = pytest.mark.usefixtures("counting")


def open_mixture(**more):
    """The tokens of `b` are 10,000 and up."""
    if not Path("b.h5").exists():
        write_counting("b.h5", 801, first=10_000)
    sources = [{"name": "a", "path": "counting.h5"}, {"name": "b", "path": "b.h5"}]
    return open_loader(sources=[source | {"weight": 1} for source in sources], **more)


def sources_of(loader, count):
    firsts = (batch["input_ids"][0, 0] for batch in itertools.islice(loader, count))
    return collections.Counter("ab"[int(first >= 10_000)] for first in firsts)


def test_weights_and_statistics():
    loader = open_mixture()
    assert sources_of(loader, 20) == {"a": 10, "b": 10}
    loader.set_weights({"a": 0.1, "b": 0.9})
    assert sources_of(loader, 100) == {"a": 10, "b": 90}
    with pytest.raises(riffle.Error, match="`c`"):
        loader.set_weights({"c": 1})

    stats, b = loader.stats(), loader.sources[1]
    assert (stats.batches, stats.tokens, stats.padding_tokens) == (120, 960, 0)
    assert stats.source_tokens == {"a": 160, "b": 800}
    assert stats.source_epochs == pytest.approx({"a": 0.02, "b": 1})
    assert (b.packing, b.tokens_given, b.epochs_given) == ("concat", 800, 1)
    assert b.share == pytest.approx(0.9)


def test_a_source_that_runs_out_can_be_an_exception():
    with pytest.raises(riffle.ExhaustedError, match="`b`"):
        list(open_mixture(epochs=1, on_exhausted="error"))


def test_the_control_file():
    alone, reader, other = (open_mixture(control="control.yaml") for _ in range(3))
    assert alone.sync() == riffle.Decision(stop=False, weights_changed=False)
    assert reader.read_control() is None
    Path("control.yaml").write_text("weights: {b: 1}")
    assert alone.sync(stop=True) == riffle.Decision(stop=True, weights_changed=True)
    other.apply_control(reader.read_control())
    assert sources_of(alone, 9) == sources_of(other, 9) == {"b": 9}


def test_a_skip():
    loader = open_loader()
    loader.skip(2, 3)
    assert samples_of(loader, 4) == [0, 1, 5, 6]
    assert [loader.show(n).skipped for n in (1, 2)] == [False, True]


def test_show_and_locate_agree_with_the_batches():
    loader = open_loader(epochs=2)
    loader.seek(1500)
    batch, sample = next(loader), loader.show(1500)
    first = batch["input_ids"][0, 0].item()
    hits = loader.locate("default", token=first + 3)
    early = loader.locate("default", token=first + 3, end=1500)
    with pytest.raises(riffle.UsageError, match="token"):
        loader.locate("default")
    loader.close()  # its results must stay valid without it

    assert (sample.sample, sample.epoch, sample.source) == (1500, 1, "default")
    assert sample.input_ids.tolist() == batch["input_ids"][0].tolist()
    assert sample.labels.tolist() == batch["labels"][0].tolist()
    (piece,) = sample.pieces
    assert Path(piece.file).name == "counting.h5"
    assert (piece.token, piece.file_token, piece.column, piece.count) == (first, first, 0, 9)
    assert hits.complete and len(hits) == 2 and list(early) == hits.items[:1]
    assert hits.items[1] == riffle.Hit(sample=1500, epoch=1, column=3, skipped=False)
    with pytest.raises(riffle.UsageError, match="give a tokenizer"):
        sample.text()


def test_a_document_is_located():
    with riffle.Writer("documents.h5") as writer:
        writer.append(range(100), lengths=[5] * 20)
    loader = open_loader(sources=[{"path": "documents.h5"}], packing="best_fit", epochs=1)
    (hit,) = loader.locate("default", document=7)
    assert loader.show(hit.sample).input_ids[hit.column] == 35


def test_excluded_tokens_are_hidden_from_a_transform_and_are_reported():
    Path("list.jsonl").write_text('{"tokens": [3, 5]}')
    seen = {}

    def note(row):
        seen[row.sample] = (row.input_ids.tolist(), row.labels.tolist())

    sources = [{"path": "counting.h5", "exclude": Path("list.jsonl")}]
    loader = open_loader(sources=sources, transform=note, shuffle="none", pad_id=99)
    batch = next(loader)
    expected = ([0, 1, 2, 99, 99, 5, 6, 7], [1, 2, -100, -100, -100, 6, 7, 8])
    assert seen[0] == (batch["input_ids"][0].tolist(), batch["labels"][0].tolist()) == expected
    assert loader.stats().excluded_tokens == 2
    pieces = [(piece.count, piece.excluded) for piece in loader.show(0).pieces]
    assert pieces == [(3, False), (2, True), (4, False)]
    assert [loader.locate("default", token=t, end=9).excluded for t in (4, 5)] == [[1], [0]]


def test_a_transform_changes_each_sample():
    def reverse(row):
        row.input_ids = row.input_ids[::-1]
        row.labels[:] = row.sample
        row.labels[6:], row.length = riffle.IGNORE_LABEL, 6

    loader = open_loader(transform=reverse, shuffle="none", batch=2)
    batch = next(loader)
    assert batch["input_ids"][1, :6].tolist() == [15, 14, 13, 12, 11, 10]
    assert batch["labels"][1].tolist() == [1] * 6 + [-100] * 2


@pytest.mark.parametrize(
    "transform, cause",
    [(lambda row: 1 // 0, ZeroDivisionError), (lambda row: row.input_ids + 1, TypeError)],
)
def test_a_transforms_exception_is_the_cause_of_the_error(transform, cause):
    with pytest.raises(riffle.Error, match="transform") as caught:
        next(open_loader(transform=transform))
    assert isinstance(caught.value.__cause__, cause)
