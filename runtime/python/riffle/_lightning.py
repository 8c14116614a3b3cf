"""Lets Lightning's Trainer take a bare loader.

Lightning has no hook for its data, and five of its habits would lose or repeat samples:

- It takes a batch ahead from data that has no length, so the saved state would be too far on.
- It ends an epoch by its own count of batches, which a resume at another size makes wrong.
- It leaves a saved state unused after the end of an epoch, or if `estimated_stepping_batches` made
  it set the data up early.
- It may save within an optimizer step, and keeps no gradients of the batches that the step has had.
- After a search for the learning rate, it puts back the weights, but not the data.

So the loader asks here, in `__iter__` and `__len__`, whether a loop of Lightning's is the caller.
That reads private attributes of those loops, which the tests pin. It imports nothing of Lightning.
"""

import sys
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._callers import callers
from ._handle import log
from .errors import CheckpointError, UsageError

if TYPE_CHECKING:
    from .loader import Loader

PACKAGES = ("lightning.pytorch.", "pytorch_lightning.")
SEE = "see docs/frameworks.md"


@dataclass(frozen=True)
class Request:
    """A call that one of Lightning's loops makes on its data."""

    trainer: Any
    is_training: bool
    is_from_fetcher: bool  # the part of a loop that takes the batches
    function: str  # of the loop


class StepStart:
    """Keeps the loader's state from before the first batch of Lightning's current step."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = weakref.ref(trainer)  # which owns the loader
        self._step: int | None = None
        self._state: dict[str, Any] | None = None

    def before_batch(self, loader: "Loader") -> None:
        trainer = self._trainer()
        if trainer and trainer.global_step != self._step:
            self._state = loader.state_dict()
            self._step = trainer.global_step

    def state_to_save(self) -> dict[str, Any] | None:
        """That state, if Lightning is saving and the step is not finished."""
        trainer = self._trainer()
        if not trainer or trainer.global_step != self._step:
            return None
        request = find_request()
        return self._state if request and request.function == "on_save_checkpoint" else None


def find_request() -> Request | None:
    is_from_fetcher = False
    for caller in callers():
        if not caller.module.startswith(PACKAGES):
            continue
        if caller.module.endswith(".trainer.call"):
            return None  # a hook of the user's is the caller
        is_from_fetcher |= caller.is_method_of("_DataFetcher")
        is_training = caller.is_method_of("_FitLoop", "_TrainingEpochLoop")
        if is_training or caller.is_method_of("_EvaluationLoop"):
            return Request(caller.owner.trainer, is_training, is_from_fetcher, caller.function)
    return None


def begin_loop(loader: "Loader", request: Request) -> None:
    if not request.is_from_fetcher:
        return  # Lightning only tries whether the loader is iterable
    _check_use(loader, request)
    if not request.is_training:
        return
    # A module that steps by itself may do so without Lightning counting it.
    counts_steps = request.trainer.lightning_module.automatic_optimization
    loader._step_start = StepStart(request.trainer) if counts_steps else None
    if request.function != "setup_data" and loader.batches_left() == 0:
        log.warning("riffle: notice: the stream has ended, so Lightning stops")
        request.trainer.should_stop = True


def training_length(loader: "Loader", request: Request) -> int | None:
    """The number at which Lightning's count of this epoch's batches meets the stream's end."""
    trainer = request.trainer
    _check_use(loader, request)
    states, taken = _progress(trainer)
    if request.function == "setup_data":
        is_tuning = _undo_tuning(loader)
        _resume(loader, trainer, states)
        if not is_tuning:
            _check_resumed(loader, trainer)
    limit = trainer.limit_train_batches
    runs_to_the_end = trainer.max_steps == -1 and isinstance(limit, float)
    left = loader.batches_left(may_read=runs_to_the_end)
    if left is None:
        # Only the fetcher is given a length, so the progress bar and the schedules see none.
        return sys.maxsize if request.is_from_fetcher else None
    if runs_to_the_end and limit == 1 and trainer.max_epochs != 1:
        raise UsageError(
            f"Lightning's `max_epochs` is {trainer.max_epochs}, but it gets the whole stream as "
            "one epoch. Set max_epochs=1, and give the number of passes as the loader's `epochs`"
        )
    return taken + left


def _check_use(loader: "Loader", request: Request) -> None:
    trainer, info = request.trainer, loader.info
    if request.is_training and info.evaluation:
        raise UsageError(
            "an evaluation begins anew in each loop, so Lightning cannot train on it and resume; "
            "open the training loader without `split: validation` or `evaluation`"
        )
    if not request.is_training and not info.evaluation:
        raise UsageError(
            "this loader goes on from its position, so each of Lightning's evaluations would get "
            'other samples, or none; open it with split="validation" or evaluation=True'
        )
    if request.is_training and not any(data is loader for data in _training_data(trainer)):
        raise UsageError(
            "behind a DataLoader or another wrapper, Lightning would resume at the wrong sample. "
            f"Give Lightning the bare loader; {SEE}"
        )
    replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
    if info.replicas != replicas:
        raise UsageError(
            f"the loader deals its samples to {info.replicas} replicas, but Lightning has "
            f"{replicas}. Open it in `train_dataloader` or `val_dataloader`, without rank= and "
            f"world_size=, and with mesh= if the model is split; {SEE}"
        )


def _training_data(trainer: Any) -> list[Any]:
    return list(trainer.fit_loop._combined_loader.flattened)


def _progress(trainer: Any) -> tuple[list[Any], int]:
    """The saved states of the training data, and how many batches the epoch has had."""
    loop = trainer.fit_loop
    # Lightning holds the checkpoint only until it has restored its loops.
    if saved := trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop"):
        taken = saved["epoch_loop.batch_progress"]["current"]["processed"]
        return saved["state_dict"].get("combined_loader", []), taken
    return loop._combined_loader_states_to_load, loop.epoch_loop.batch_progress.current.processed


def _resume(loader: "Loader", trainer: Any, states: list[Any]) -> None:
    is_reloaded = trainer.fit_loop._last_train_dl_reload_epoch >= 0
    if trainer.reload_dataloaders_every_n_epochs and is_reloaded:
        if (
            trainer.current_epoch > trainer.fit_loop._last_train_dl_reload_epoch
            and loader.position == 0
        ):
            raise UsageError(
                "under `reload_dataloaders_every_n_epochs`, each new loader would repeat the "
                "stream; return the same one from `train_dataloader`"
            )
        return
    stateful = [data for data in _training_data(trainer) if hasattr(data, "load_state_dict")]
    if len(states) == len(stateful) and states is not loader._states_from_lightning:
        loader.load_state_dict(states[stateful.index(loader)])
        loader._states_from_lightning = states


def _check_resumed(loader: "Loader", trainer: Any) -> None:
    saved = trainer._checkpoint_connector._loaded_checkpoint
    steps = saved.get("global_step", trainer.global_step)
    is_reloaded = trainer.reload_dataloaders_every_n_epochs and trainer.fit_loop._data_fetcher
    if trainer.ckpt_path and steps > 0 and not is_reloaded and not loader._was_placed:
        raise CheckpointError(
            f"{trainer.ckpt_path} has no state of the loader, so its samples would come again. "
            "Lightning saves none for other data, for a loader behind a DataLoader, or after "
            "`validate`, `test` or `predict`. Name another checkpoint, or first call the loader's "
            "seek() with the number of samples to leave out"
        )


def _undo_tuning(loader: "Loader") -> bool:
    """Whether `lr_find` is the caller. It sets the data up before its trial, and again after it."""
    functions = {c.function for c in callers() if c.module.endswith(".tuner.lr_finder")}
    if "_try_loop_run" in functions:
        loader._position_before_tuning = loader.position
    elif functions and loader._position_before_tuning is not None:
        loader.seek(loader._position_before_tuning)
        loader._position_before_tuning = None
    return bool(functions)
