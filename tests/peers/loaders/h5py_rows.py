"""One slice a sample from a contiguous dataset; with workers, under torch's DataLoader."""

import corpus
import h5py
import numpy as np
from corpus import SEQ_LEN

from . import rows

PACKAGE, FORMAT, WAYS = "h5py", "hdf5", rows.WORKERS
COLD_WAYS, CAPPED_WAYS = rows.MANY_WORKERS, [{"workers": 16}, {"workers": 8}]
write, write_large = corpus.write_hdf5, corpus.write_sparse_hdf5


def opened(path):
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)  # or HDF5 reads 64 KiB for each sample
    file = h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDONLY, access)
    return h5py.Dataset(h5py.h5d.open(file, b"tokens"), readonly=True)


class Loader(rows.Permuted):
    def __init__(self, folder, cache, state, workers):
        self.path, self.tokens = folder / "tokens.h5", None
        with h5py.File(self.path) as file:
            super().__init__(corpus.samples_in(len(file["tokens"])), state, workers)

    def __getitem__(self, numbers):
        if self.tokens is None:  # each worker opens the file for itself
            self.tokens = opened(self.path)
        return np.array([self.tokens[at : at + SEQ_LEN + 1] for at in (numbers * SEQ_LEN).tolist()])
