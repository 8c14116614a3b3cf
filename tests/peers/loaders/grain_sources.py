"""Grain's sources of rows. Its workers are spawned and import this, so it leaves torch alone."""

import functools
import mmap
import os

import corpus
import grain
import numpy as np
from corpus import SEQ_LEN


class Headerless:
    """Each process opens the file for itself, at its first read."""

    def __init__(self, folder):
        self.path = folder / "tokens.bin"
        self.samples = corpus.samples_in(self.path.stat().st_size // 2)

    def __len__(self):
        return self.samples

    def __repr__(self):
        return f"{type(self).__name__}({self.samples})"

    @functools.cached_property
    def file(self):
        return os.open(self.path, os.O_RDONLY)


class Mapped(Headerless):
    @functools.cached_property
    def tokens(self):
        return memoryview(mmap.mmap(self.file, 0, access=mmap.ACCESS_READ))

    def __getitem__(self, number):
        start = 2 * SEQ_LEN * number
        return self.tokens[start : start + 2 * (SEQ_LEN + 1)]


class Read(Headerless):
    """Unlike a page fault, a read lets Python's other threads run while it waits."""

    def __getitem__(self, number):
        return os.pread(self.file, 2 * (SEQ_LEN + 1), 2 * SEQ_LEN * number)


def records(folder):
    return grain.sources.ArrayRecordDataSource(sorted(map(str, folder.iterdir())))


def joined(rows):
    return np.frombuffer(b"".join(rows), np.uint16)
