"""Refuses the uses of a loader that would repeat or drop samples in silence.

The loader calls these checks on the trainer's thread, when it is opened and when a loop over it
begins. They keep nothing.
"""

import inspect
import sys

from .errors import UsageError
from .ranks import find_rank

IN_ONE_PROCESS = (
    "each copy would give the same samples. Use num_workers=0: Riffle reads ahead on a thread of "
    "its own"
)

# These keep one part of what they are given, or read on one rank for all.
SHARDING_WRAPPERS = {"IterableDatasetShard", "DataLoaderDispatcher", "ShardingFilterIterDataPipe"}


def refuse_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and data.get_worker_info():
        raise UsageError(f"a loader cannot be opened in a DataLoader's worker: {IN_ONE_PROCESS}")


def refuse_second_sharding(replicas: int) -> None:
    """A wrapper does not announce itself to a dataset, but it is among the callers of __iter__."""
    frame = inspect.currentframe() if replicas > 1 else None
    while frame:
        if frame.f_code.co_name == "__iter__":
            kinds = {kind.__name__ for kind in type(frame.f_locals.get("self")).__mro__}
            for wrapper in kinds & SHARDING_WRAPPERS:
                raise UsageError(
                    f"{wrapper} would shard batches that Riffle has already dealt to {replicas} "
                    "replicas, and most samples would be lost. Use the loader without it (keep it "
                    "out of accelerator.prepare), or open it with rank=0, world_size=1"
                )
        frame = frame.f_back


def refuse_changed_rank(found_at_open: tuple[int, int]) -> None:
    now = find_rank()
    if now != found_at_open and now[1] > 1:
        raise UsageError(
            "the loader was opened as rank {} of {}, but this is now rank {} of {}; open it after "
            "init_process_group, or pass rank= and world_size=".format(*found_at_open, *now)
        )
