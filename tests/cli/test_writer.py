"""The library's streaming writer, called as another language would."""

import ctypes as c
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from driver import BUILD, riffle

pytestmark = pytest.mark.unsanitized  # there, example_own_format exercises the writer
TYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"]


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


Error = struct(status=c.c_int, rank=c.c_int, message=c.c_char * 2040)
Options = struct(
    size=c.c_size_t, eos=c.c_int64, vocab=c.c_int64, name=c.c_char_p, replace=c.c_int, flat=c.c_int
)
Documents = struct(
    size=c.c_size_t,
    ids=c.c_void_p,
    type=c.c_int,
    count=c.c_uint64,
    mask=c.c_void_p,
    lengths=c.c_void_p,
    documents=c.c_uint64,
)


class Writer:
    def __init__(self, path, eos=-1, vocab=-1, name=None, replace=False, flat=False):
        self.library, self.handle = c.CDLL(BUILD / "lib/libriffle.so"), c.c_void_p()
        options = Options(c.sizeof(Options), eos, vocab, name, replace, flat)
        self.call("open", path.encode(), c.byref(options), c.byref(self.handle))

    def call(self, name, *arguments):
        error = Error()
        if getattr(self.library, f"riffle_writer_{name}")(*arguments, c.byref(error)):
            raise RuntimeError(error.message.decode())

    def append(self, ids, mask=None, lengths=None):
        given = Documents(c.sizeof(Documents), ids.ctypes.data, TYPES.index(ids.dtype.str[1:]))
        given.count = len(ids)
        if mask is not None:
            given.mask = mask.ctypes.data
        if lengths is not None:
            lengths = np.array(lengths, "u8")
            given.lengths, given.documents = lengths.ctypes.data, len(lengths)
        self.call("append", self.handle, c.byref(given))

    def finish(self):
        self.call("finish", self.handle, None)


@pytest.mark.parametrize("last, dtype", [(65535, np.uint16), (65536, np.uint32)])
def test_it_widens_and_masks_late_and_writes_what_pack_would(last, dtype):
    early, late = np.arange(1_500_000) % 60000, np.array([7, last, 9])
    writer = Writer("a.h5", eos=9, vocab=70000, name="é".encode())
    writer.append(early, lengths=[0, 1_499_999, 1])
    writer.append(late, mask=np.array([0, 2, 0], "u1"))
    for kind in TYPES:
        writer.append(np.array([127], kind))
    assert os.listdir() == []
    writer.finish()
    with h5py.File("a.h5") as file:
        assert file["tokens"].dtype == dtype
        assert np.array_equal(file["tokens"], np.concatenate([early, late, [127] * 8]))
        assert np.flatnonzero(file["loss_mask"][:] != 1).tolist() == [1_500_000, 1_500_002]
        ends = [0, 0, 1_499_999, 1_500_000, *range(1_500_003, 1_500_012)]
        assert file["doc_offsets"][:].tolist() == ends
        assert (file.attrs["eos"], file.attrs["tokenizer"]) == (9, "é")
    riffle("pack", "b.h5", "a.h5")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()


def test_a_refused_call_adds_nothing():
    writer = Writer("a.h5", vocab=100, flat=True)
    for bad in -1, 100, 2**32:
        with pytest.raises(RuntimeError, match=f"token 5000 of those given is {bad}"):
            writer.append(np.array([1] * 5000 + [bad]))
    with pytest.raises(RuntimeError, match="add up to 3"):
        writer.append(np.array([1, 2]), lengths=[1, 2])
    writer.append(np.array([4, 5]))
    writer.finish()
    with h5py.File("a.h5") as file:
        assert (set(file), file["tokens"][:].tolist()) == ({"tokens", "checksums"}, [4, 5])


def test_nothing_is_lost_or_left():
    late = Writer("a.h5")
    late.append(np.array([1]))
    Path("a.h5").write_text("precious")
    for attempt in late.finish, lambda: Writer("a.h5"):
        with pytest.raises(RuntimeError, match="exists already"):
            attempt()
    with pytest.raises(RuntimeError, match="no tokens"):
        Writer("a.h5", replace=True).finish()
    aborted = Writer("a.h5", replace=True)
    aborted.append(np.array([1]))
    aborted.library.riffle_writer_abort(aborted.handle)
    assert (os.listdir(), Path("a.h5").read_text()) == (["a.h5"], "precious")
