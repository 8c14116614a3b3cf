"""Writing native files, and reading a format of one's own."""

import errno
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import riffle


def stored(path):
    with h5py.File(path) as file:
        return {name: file[name][:].tolist() for name in file if "checksums" not in name}


def test_documents_of_any_integer_kind_are_written_as_h5py_reads_them():
    with riffle.Writer("a.h5", eos=9, vocab_size=100, tokenizer="tök") as writer:
        writer.append([1, 2, 9])
        writer.append(np.array([3, 9], np.int32), loss_mask=[False, True])
        writer.append(np.arange(4, 10, dtype=">u2")[::2], lengths=[1, 2])
        writer.append(b"ab")
        assert not Path("a.h5").exists()
    assert stored("a.h5") == {
        "tokens": [1, 2, 9, 3, 9, 4, 6, 8, 97, 98],
        "doc_offsets": [0, 3, 5, 6, 8, 10],
        "loss_mask": [1, 1, 1, 0, 1, 1, 1, 1, 1, 1],
    }
    with h5py.File("a.h5") as file:
        assert (file.attrs["eos"], file.attrs["vocab_size"]) == (9, 100)
        assert file.attrs["tokenizer"] == "tök"


def test_large_ids_widen_the_file():
    writer = riffle.Writer("a.h5", bounds=False)
    writer.append([1, 65535])
    writer.append([65536])
    assert writer.finish() == riffle.Written(tokens=3, documents=0, type="uint32")
    assert stored("a.h5") == {"tokens": [1, 65535, 65536]}
    with pytest.raises(riffle.UsageError, match="finished"):
        writer.append([1])


@pytest.mark.parametrize(
    "ids, more, message",
    [
        ([1, -1], {}, "-1"),
        ([1, 50], {}, "50"),
        ([1.5], {}, "float64"),
        ([[1, 2]], {}, r"shape \(1, 2\)"),
        (7, {}, r"shape \(\)"),
        ([1, 2], {"loss_mask": [1]}, "1 entries for 2 ids"),
        ([1, 2], {"lengths": [3, -1]}, "holds -1"),
        ([1, 2], {"lengths": [1, 2]}, "lengths"),
        ([1, 2], {"lengths": []}, "lengths"),
    ],
)
def test_a_refused_call_adds_nothing(ids, more, message):
    with riffle.Writer("a.h5", vocab_size=50) as writer:
        with pytest.raises(riffle.Error, match=message):
            writer.append(ids, **more)
        writer.append([3, 4])
    assert stored("a.h5") == {"tokens": [3, 4], "doc_offsets": [0, 2]}


def test_an_exception_leaves_the_old_file_and_nothing_else():
    Path("a.h5").write_text("old")
    with pytest.raises(riffle.Error, match="a.h5"):
        riffle.Writer("a.h5")
    with pytest.raises(ZeroDivisionError), riffle.Writer("a.h5", replace=True) as writer:
        writer.append([1, 2])
        writer.append([1 // 0])
    assert os.listdir() == ["a.h5"] and Path("a.h5").read_text() == "old"


def test_a_format_of_ones_own():
    def open_decimal(path):
        lines = Path(path).read_text().splitlines()[1:]
        documents = [[int(word) for word in line.split()] for line in lines]
        return np.concatenate(documents), np.cumsum([0, *map(len, documents)])

    riffle.register_reader("decimal", lambda _, head: head.startswith(b"DECIMAL"), open_decimal)
    Path("good.dec").write_text("DECIMAL\n5 6 7\n8 9\n")
    Path("bad.dec").write_text("DECIMAL\n5 six\n")
    job = {"seq_len": 4, "epochs": 1, "shuffle": "none"}
    (batch,) = riffle.Loader(job, sources=[{"path": "good.dec"}])
    assert batch["labels"].tolist() == [[6, 7, 8, 9]]
    loader = riffle.Loader(job, sources=[{"path": "good.dec", "packing": "best_fit"}])
    assert sorted(n for b in loader for n in b["labels"][0].tolist() if n > 0) == [6, 7, 9]
    with pytest.raises(riffle.DataError, match="bad.dec.*ValueError.*six"):
        riffle.Loader(job, sources=[{"path": "bad.dec"}])


def test_a_python_reader_is_tried_again_by_its_errno():
    faults = [OSError(errno.ESTALE, "no answer")] * 2

    def open_flaky(_):
        if faults:
            raise faults.pop()
        return np.arange(5, dtype="u2"), None

    riffle.register_reader("flaky", lambda _, head: head == b"FLAKY", open_flaky)
    Path("a.flaky").write_text("FLAKY")
    job = {"seq_len": 4, "epochs": 1, "sources": [{"path": "a.flaky"}]}
    (batch,) = riffle.Loader(job)
    assert batch["labels"].tolist() == [[1, 2, 3, 4]]
    faults.append(ValueError(os.strerror(errno.ESTALE)))
    with pytest.raises(riffle.DataError, match="ValueError"):
        riffle.Loader(job)
