"""A rank that did not probe a chunked file learns its chunks and filters when it first reads it."""

import h5py
import numpy as np
import pytest
from driver import fault, launch, rows_of, settings

TOKENS = np.arange(1, 4001, dtype="u2")
FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
}


def opens_of(path):
    done = launch("run", settings(path, epochs=1), env=fault("log", "open", path))
    assert done.returncode == 0, done.stderr
    return done.stderr.count("open by")


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("header_version", ["earliest", "v108"])
def test_chunks_in_a_btree_take_no_more_opens_than_a_contiguous_array(filters, header_version):
    with h5py.File("flat.h5", "w") as file:
        file["tokens"] = TOKENS.reshape(40, 100)
    with h5py.File("chunked.h5", "w", libver=(header_version, "v108")) as file:
        file.create_dataset(
            "tokens", data=TOKENS.reshape(40, 100), chunks=(3, 32), **FILTERS[filters]
        )
    assert opens_of("chunked.h5") == opens_of("flat.h5") > 0
    assert rows_of("chunked.h5") == rows_of("flat.h5")


def test_every_rank_can_inflate_rows_of_variable_length():
    with h5py.File("a.h5", "w") as file:
        rows = file.create_dataset("tokens", (400,), h5py.vlen_dtype("u2"), compression="lzf")
        for number in range(400):
            rows[number] = TOKENS[10 * number : 10 * number + 10]
    labels = [label for _, row, _ in rows_of("a.h5", ranks=2) for label in row if label > 0]
    assert labels == list(TOKENS[1:])
