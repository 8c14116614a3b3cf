"""len() and batches_left()."""

import numpy as np
import pytest
from tokens import open_loader, samples_of

import riffle

pytestmark = pytest.mark.usefixtures("counting")


@pytest.mark.parametrize("last_call, batches", [("fill", 134), ("drop", 133)])
def test_len_is_of_the_whole_stream(last_call, batches):
    loader = open_loader(epochs=2, batch=5, rank=1, world_size=3, last_call=last_call)
    samples_of(loader, 4)
    assert (len(loader), loader.batches_left()) == (batches, batches - 4)
    assert len(list(loader)) == batches - 4
    assert (len(loader), loader.batches_left(), bool(loader)) == (batches, 0, True)


@pytest.mark.parametrize("settings", [{}, {"epochs": 1, "on_exhausted": "error"}])
def test_a_stream_with_no_end_has_no_len_but_is_true(settings):
    loader = open_loader(**settings)
    with pytest.raises(TypeError, match="no len"):
        len(loader)
    assert loader and loader.batches_left(may_read=True) is None


def test_packed_documents_are_counted_only_on_request():
    with riffle.Writer("documents.h5") as writer:
        writer.append(np.arange(700), lengths=[7] * 100)
    documents = {"sources": [{"path": "documents.h5"}], "packing": "best_fit", "batch": 3}
    loader = open_loader(epochs=2, **documents)
    with pytest.raises(TypeError, match="may_read"):
        len(loader)
    assert (loader.batches_left(), loader.batches_left(may_read=True)) == (None, 67)
    next(loader)
    assert loader.batches_left(may_read=True) == len(list(loader)) == 66
    assert open_loader(**documents).batches_left(may_read=True) is None


def test_len_does_not_stop_a_resume_with_other_settings():
    with open_loader(epochs=1, journal="run.jsonl") as first:
        samples_of(first, 3)
        state = first.state_dict()
    longer = open_loader(epochs=2, journal="run.jsonl")
    assert len(longer) == 2000
    longer.load_state_dict(state)
    assert longer.batches_left() == 1997
