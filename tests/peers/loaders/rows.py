"""What the loaders share that deal in stored rows of a sample's inputs and its last label."""

import itertools
import json

import corpus
import numpy as np
import torch
from corpus import BATCH, SEQ_LEN
from torch.utils.data import DataLoader

WORKERS = [{"workers": count} for count in (0, 1, 2)]
MANY_WORKERS = [{"workers": 8}]  # for where they wait for storage, and not for a core
MAPPING_WAYS = [{"workers": count, "page_cache": True} for count in (8, 2, 0)]
SHARD_ROWS = 8191  # just under 64 MiB, the size that both sharding loaders advise
BATCHES_IN_A_MESSAGE = 16


def widened(rows):
    return (
        torch.from_numpy(rows[:, :-1].astype(np.int64)),
        torch.from_numpy(rows[:, 1:].astype(np.int64)),
    )


def stacked(rows):
    """Rows leave a worker at their stored width, which is an eighth of the bytes."""
    return np.array(rows)


def in_workers(count):
    more = {"prefetch_factor": 8, "persistent_workers": True} if count else {}
    return {"num_workers": count, **more}


def endless(loader):
    while True:
        yield from (widened(rows) for rows in loader if len(rows) == BATCH)


def all_rows(tokens):
    for sample in range(corpus.samples_in(tokens)):
        yield corpus.tokens_at(np.arange(SEQ_LEN + 1, dtype=np.uint32) + sample * SEQ_LEN)


def repeat_shard(folder, tokens, listed_in, renamed):
    """Makes a corpus of hard links to its one shard, since shards have headers."""
    index = json.loads((folder / "index.json").read_text())
    (shard,), (first,) = index[listed_in], (p for p in folder.iterdir() if p.suffix != ".json")
    for number in range(1, -(-corpus.samples_in(tokens) // SHARD_ROWS)):
        name = f"link-{number}{first.suffix}"
        (folder / name).hardlink_to(first)
        index[listed_in].append(renamed(shard, name))
    (folder / "index.json").write_text(json.dumps(index))


class Permuted:
    """A loader as people write it by hand, around `self[sample numbers]` and a permutation."""

    def __init__(self, samples, state, workers):
        self.samples, self.workers = samples, workers
        self.start = state["batches"] if state else 0

    def state(self, batches):
        return {"seed": 0, "batches": self.start + batches}

    def numbers(self, count):
        usable = self.samples // BATCH * BATCH
        first_epoch, start = divmod(self.start * BATCH, usable)
        for epoch in itertools.count(first_epoch):
            order = np.random.default_rng([0, epoch]).permutation(self.samples)[:usable]
            yield from (order[at : at + count] for at in range(start, usable, count))
            start = 0

    def __iter__(self):
        if not self.workers:
            for numbers in self.numbers(BATCH):
                yield widened(self[numbers])
        sampler = self.numbers(BATCH * BATCHES_IN_A_MESSAGE)
        for rows in DataLoader(self, batch_size=None, sampler=sampler, num_workers=self.workers):
            yield from map(widened, rows.numpy().reshape(-1, BATCH, SEQ_LEN + 1))
