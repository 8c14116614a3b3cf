"""A loader's statistics as one flat dict of numbers, for TensorBoard or Weights & Biases.

A Metrics keeps the totals of its last reading, since a plot wants rates and not running sums. The
trainer's thread calls it.
"""

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .loader import Loader


class Metrics:
    def __init__(self) -> None:
        self._time = time.monotonic()
        self._batches = self._wait_ns = self._own_read_ns = self._bytes_read = 0

    def restart_clock(self) -> None:
        """The time before the first batch, in which a model is built, belongs to no rate."""
        self._time = time.monotonic()

    def read(self, loader: "Loader") -> dict[str, float]:
        info, stats, now = loader.info, loader.stats(), time.monotonic()
        seconds = max(now - self._time, 1e-9)
        batches = stats.batches - self._batches
        figures: dict[str, float] = {
            "position": loader.position,
            "tokens": info.tokens,
            "tokens_per_second": batches * info.batch * info.replicas * info.seq_len / seconds,
            "wait_share": min((stats.wait_ns - self._wait_ns) / 1e9 / seconds, 1.0),
            "read_share": min((stats.own_read_ns - self._own_read_ns) / 1e9 / seconds, 1.0),
            "read_bytes_per_second": (stats.bytes_read - self._bytes_read) / seconds,
            "batches": stats.batches,
            "wait_seconds": stats.wait_ns / 1e9,
            "bytes_read": stats.bytes_read,
            "ranges_read": stats.ranges_read,
            "read_retries": stats.read_retries,
            "padding_share": stats.padding_tokens / max(stats.tokens, 1),
            "excluded_tokens": stats.excluded_tokens,
            "cached_bytes": stats.cached_bytes,
            "unlabelled_documents": stats.unlabelled_documents,
        }
        for source in loader.sources:
            # A replay lists a source once for each form that it had, and one has the counts.
            if source.samples_given or f"sources/{source.name}/tokens" not in figures:
                figures[f"sources/{source.name}/tokens"] = source.tokens_given
                figures[f"sources/{source.name}/epochs"] = source.epochs_given
                figures[f"sources/{source.name}/share"] = source.share
        self._time, self._batches, self._wait_ns = now, stats.batches, stats.wait_ns
        self._own_read_ns, self._bytes_read = stats.own_read_ns, stats.bytes_read
        return figures
