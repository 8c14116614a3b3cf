"""One fancy-indexed gather a batch from a mapped file."""

import mmap
import os

import corpus
import numpy as np
from corpus import SEQ_LEN

from . import rows

PACKAGE, FORMAT = "numpy", "headerless"
WAYS = [*rows.WORKERS, {"workers": 2, "advice": "MADV_RANDOM"}]
# With this advice, a page fault reads 2 MiB or more at once.
HAS_HUGE_PAGES = os.path.exists("/sys/kernel/mm/transparent_hugepage")
LARGE_READS = [{"workers": count, "advice": "MADV_HUGEPAGE"} for count in (0, 2) if HAS_HUGE_PAGES]
COLD_WAYS = [{"workers": 8, "advice": "MADV_RANDOM"}, *LARGE_READS]
CAPPED_WAYS = [{**way, "page_cache": True} for way in LARGE_READS] + rows.MAPPING_WAYS
write, write_large = corpus.write_headerless, corpus.write_sparse_headerless


class Loader(rows.Permuted):
    def __init__(self, folder, cache, state, workers, advice="MADV_NORMAL"):
        with open(folder / "tokens.bin", "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.madvise(getattr(mmap, advice))
        tokens = np.frombuffer(mapped, np.uint16)  # indexes faster than np.memmap, a subclass
        self.rows = np.lib.stride_tricks.sliding_window_view(tokens, SEQ_LEN + 1)[::SEQ_LEN]
        super().__init__(len(self.rows), state, workers)

    def __getitem__(self, numbers):
        return self.rows[numbers]
