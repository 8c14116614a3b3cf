"""A validation loader that shares its settings with the training's."""

import itertools

import pytest
from tokens import open_loader, samples_of

import riffle

pytestmark = pytest.mark.usefixtures("counting")

HOLDOUT = {"sources.0.holdout": 100}


def labels_of(batches):
    return sorted(n for batch in batches for n in batch["labels"].flatten().tolist() if n != -100)


def test_each_loop_begins_at_the_start(caplog):
    training = open_loader(epochs=1, **HOLDOUT)
    validation = open_loader(split="validation", batch=4, **HOLDOUT)
    assert validation.info.evaluation and not training.info.evaluation
    assert labels_of(validation) == labels_of(validation) == list(range(1, 100))
    for _ in validation:
        break
    assert labels_of(validation) == list(range(1, 100))
    validation.load_state_dict(validation.state_dict())
    assert labels_of(validation) == list(range(1, 100))
    assert labels_of(training) == list(range(101, 8001))
    assert not caplog.records


def test_a_loop_that_is_taken_in_slices_goes_on():
    batches = iter(open_loader(evaluation=True))
    assert samples_of(batches, 2) + samples_of(batches, 2) == [0, 1, 2, 3]
    assert len(list(itertools.islice(batches, 2000))) == 996


def test_locate_says_what_is_held_out():
    loader = open_loader(**HOLDOUT)
    held, given = (loader.locate("default", token=token, end=1000) for token in (99, 100))
    assert held.held_out and not held.items
    assert not given.held_out and given.items


def test_an_impossible_split_is_a_settings_error():
    with pytest.raises(riffle.SettingsError, match="no source has a `holdout`"):
        open_loader(split="validation")
