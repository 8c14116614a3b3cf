"""Refuses the uses of a loader that would repeat or drop samples in silence.

The loader calls these checks on the trainer's thread, when it is opened, when it is asked for its
length or its state, and when a loop over it begins. They keep nothing.
"""

import itertools
import sys

from ._callers import callers
from .errors import UsageError
from .ranks import find_rank, rank_in_torch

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
    """Only if transformers' own code is the caller. A callback, an override or `compute_metrics`
    may use a loader."""
    for called, caller in itertools.pairwise(callers()):
        if caller.module.startswith("transformers.") and caller.is_method_of("CallbackHandler"):
            return
        if caller.module.startswith(ADAPTERS):
            return
        if any(kind.__module__ == STOCK_TRAINER for kind in type(caller.owner).__mro__):
            metrics = getattr(caller.owner, "compute_metrics", None)
            is_in_metrics = called.function == getattr(metrics, "__name__", None)
            if caller.module == STOCK_TRAINER and not is_in_metrics:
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


def find_shared_checkpoint() -> str | None:
    """The framework that is saving or loading, if it keeps only rank 0's state for several replicas
    and this is another rank. Nothing earlier shows that a loader is the job's training data."""
    in_torch = rank_in_torch()
    if not in_torch or in_torch[0] == 0:
        return None
    for caller in callers():
        owner = caller.owner
        if caller.function in ("save_state", "load_state") and caller.is_method_of("Accelerator"):
            split = getattr(owner, "parallelism_config", None)
            replicas = owner.num_processes // (split.non_data_parallel_size if split else 1)
            return "Accelerate" if replicas > 1 else None
        if caller.function in ("save", "load") and caller.is_method_of("Fabric"):
            sampling = getattr(owner.strategy, "distributed_sampler_kwargs", None) or {}
            return "Fabric" if sampling.get("num_replicas", 1) > 1 else None
    return None


def refuse_shared_checkpoint(framework: str | None) -> None:
    if framework:
        raise UsageError(
            f"this loader has world_size=1, but {framework} has several replicas, and its "
            "checkpoint gives them all rank 0's state, so they would train on the same samples. "
            "Open the loader without rank= and world_size=; see docs/frameworks.md. If it is meant "
            "to be local, save its state_dict() yourself, on each rank"
        )


def refuse_changed_rank(found_at_open: tuple[int, int]) -> None:
    now = find_rank()
    if now != found_at_open and now[1] > 1:
        raise UsageError(
            "the loader was opened as rank {} of {}, but this is now rank {} of {}; open it after "
            "init_process_group. In Lightning that means in `train_dataloader`, or after "
            "`fabric.launch()`".format(*found_at_open, *now)
        )
