"""Riffle's Python package, with its default settings but for those of OUR_SETTINGS."""

import operator

import corpus
from corpus import BATCH, SEQ_LEN

import riffle

PACKAGE, FORMAT, WAYS = "riffle-loader", "hdf5", [{}]
COLD_WAYS, CAPPED_WAYS = [], WAYS
VERSION = riffle.__version__
write, write_large = corpus.write_hdf5, corpus.write_sparse_hdf5


class Loader:
    def __init__(self, folder, cache, state, /, **settings):
        sources = [{"path": str(folder / "tokens.h5")}]
        self.loader = riffle.Loader(
            seq_len=SEQ_LEN, batch=BATCH, sources=sources, tail="drop", tensors="torch", **settings
        )
        if state:
            self.loader.load_state_dict(state)

    def state(self, batches):
        return self.loader.state_dict()

    def bytes_read(self):
        return self.loader.stats().bytes_read

    def __iter__(self):
        return map(operator.itemgetter("input_ids", "labels"), self.loader)
