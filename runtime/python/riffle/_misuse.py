"""Refuses the uses of a loader that would repeat or drop samples in silence.

The loader calls these checks on the trainer's thread, when it is opened, when it is asked for its
length, and when a loop over it begins. They keep nothing.
"""

import sys

from ._callers import callers
from .errors import UsageError
from .ranks import find_rank

IN_ONE_PROCESS = (
    "each copy would give the same samples. Use num_workers=0: Riffle reads ahead on a thread of "
    "its own"
)

STOCK_TRAINER = "transformers.trainer"
ADAPTERS = "riffle.integrations."


def refuse_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and data.get_worker_info():
        raise UsageError(f"a loader cannot be opened in a DataLoader's worker: {IN_ONE_PROCESS}")


def refuse_stock_trainer() -> None:
    """Only if transformers' own code is the caller: a callback or an override may use a loader."""
    for caller in callers():
        if caller.module.startswith("transformers.") and caller.is_method_of("CallbackHandler"):
            return
        if caller.module.startswith(ADAPTERS):
            return
        if any(kind.__module__ == STOCK_TRAINER for kind in type(caller.owner).__mro__):
            if caller.module == STOCK_TRAINER:
                raise UsageError(
                    "transformers.Trainer would batch, shard or skip the loader's batches again, "
                    "and saves no state of it. Give the bare loader to "
                    "riffle.integrations.transformers.Trainer; see docs/frameworks.md"
                )
            return


def refuse_wrappers(replicas: int) -> None:
    for caller in callers():
        if caller.module == "accelerate.data_loader":
            raise UsageError(
                "a DataLoader that Accelerate has prepared shards the batches again and takes one "
                "ahead, so samples would be lost. Loop over the bare loader, and pass it to "
                "accelerator.register_for_checkpointing; see docs/frameworks.md"
            )
        is_filter = caller.is_method_of("ShardingFilterIterDataPipe")
        if is_filter and caller.function == "__iter__" and replicas > 1:
            raise UsageError(
                "a sharding filter would shard batches that Riffle has already dealt to "
                f"{replicas} replicas, and most samples would be lost. Use the loader without it"
            )


def refuse_changed_rank(found_at_open: tuple[int, int]) -> None:
    now = find_rank()
    if now != found_at_open and now[1] > 1:
        raise UsageError(
            "the loader was opened as rank {} of {}, but this is now rank {} of {}; open it after "
            "init_process_group. In Lightning that means in `train_dataloader`, or after "
            "`fabric.launch()`".format(*found_at_open, *now)
        )
