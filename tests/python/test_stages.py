"""A run that goes on with a new `seq_len` or new shards, and its replay."""

import itertools
from pathlib import Path

import pytest
from tokens import write_counting

import riffle

JOB = {
    "seq_len": 8,
    "epochs": 1,
    "journal": "run.jsonl",
    "sources": [{"name": "web", "path": "web", "grows": True}],
}
ARGUMENTS = {"tensors": "numpy", "fields": ["input_ids", "labels", "samples"]}


def rows_in(batches):
    return [
        (int(number), inputs.tolist(), labels.tolist())
        for batch in batches
        for inputs, labels, number in zip(*(batch[key] for key in ARGUMENTS["fields"]), strict=True)
        if number >= 0
    ]


def train(stages, **job):
    """Each stage is a new loader with one more shard of 500 tokens, which count their offsets."""
    Path("web").mkdir()
    rows, state = [], None
    for number, (seq_len, batches) in enumerate(stages):
        write_counting(f"web/{number}.h5", 500, first=500 * number)
        with riffle.Loader(JOB, seq_len=seq_len, batch=2, **ARGUMENTS, **job) as loader:
            if state:
                loader.load_state_dict(state)
            new = rows_in(itertools.islice(loader, batches))
            assert {len(inputs) for _, inputs, _ in new} == {seq_len}
            rows += new
            tokens = sum(len(inputs) for _, inputs, _ in rows)
            assert (loader.position, loader.tokens) == (len(rows), tokens)
            assert loader.sources[0].tokens_given == loader.stats().source_tokens["web"] == tokens
            epochs, state = loader.sources[0].epochs_given, loader.state_dict()
    return rows, epochs


@pytest.mark.parametrize(
    "job",
    [{"carry_over": "join"}, {"carry_over": "mask"}, {"shuffle": "blocks", "block_samples": 2}],
    ids=["join", "mask", "blocks"],
)
def test_every_label_comes_once_through_new_lengths_and_shards(job):
    rows, epochs = train([(8, 10), (20, 5), (6, None)], **job)
    labels = [label for _, _, row in rows for label in row if label != -100]
    assert sorted(labels) == list(range(1, 1500)) and epochs == 1


def test_a_longer_length_needs_a_choice_and_the_loader_stays_usable():
    train([(8, 10)])
    with riffle.Loader(JOB) as loader:
        loader.seek(20)
        state = loader.state_dict()
    with riffle.Loader(JOB, seq_len=32, journal=None) as loader:
        with pytest.raises(riffle.SettingsError, match="carry_over"):
            loader.load_state_dict(state)
        assert (loader.position, loader.tokens) == (0, 0) and next(loader)


@pytest.mark.parametrize("start", [0, 7, 20, 25, 33])
def test_a_replay_gives_each_batch_the_length_that_the_run_had(start):
    rows, _ = train([(8, 10), (20, 5), (6, None)], carry_over="join")
    batches = riffle.replay(JOB, "run.jsonl", start=start, seq_len=20, batch=3, **ARGUMENTS)
    assert rows_in(batches) == rows[start:]


def test_a_replay_fails_where_files_are_gone():
    train([(8, 10), (20, 5)], carry_over="join")
    Path("web/1.h5").unlink()
    batches = riffle.replay(JOB, "run.jsonl", **ARGUMENTS)
    assert len(rows_in(itertools.islice(batches, 20))) == 20
    with pytest.raises(riffle.SettingsError, match="needs source `web`"):
        next(batches)
