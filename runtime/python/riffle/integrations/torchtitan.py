"""A data loader for torchtitan's trainer, its validator and its checkpoint manager.

torchtitan builds one from a `DataLoader.Config` on every rank: once for training, and anew for each
validation. Each owns one riffle.Loader, and is called on the trainer's thread.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import grain.python as grain
import numpy as np
import torch.distributed as distributed
from torchtitan.components.data import DatasetBuildContext, TextCollator, TextSequence
from torchtitan.components.data.loader import BaseDataLoader
from torchtitan.components.data.types import TokenizedTrainingMicrobatch
from torchtitan.components.loss import IGNORE_INDEX
from torchtitan.components.validator import Validator

from .._callers import callers
from .._settings import Settings, value_of
from ..errors import SettingsError, UsageError
from ..loader import Loader
from ..ranks import Coordinates

_NAME = "riffle.integrations.torchtitan"
_FIELDS = ["input_ids", "labels", "position_ids", "padding_mask"]


def _rank_arguments(dp_rank: int, dp_world_size: int) -> dict[str, Any]:
    """torchtitan tells a loader only its replica, and wants whole rows on all of its ranks.

    So those ranks count as tensor-parallel. Each gets a number of its own, or several would take
    themselves for rank 0, which writes the journal.
    """
    if not distributed.is_initialized() or distributed.get_backend() == "fake":
        return {"rank": dp_rank, "world_size": dp_world_size}
    replicas: list[int | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(replicas, dp_rank)
    earlier = replicas[: distributed.get_rank()].count(dp_rank)
    return {"coordinates": Coordinates(dp_rank, dp_world_size, earlier, replicas.count(dp_rank))}


def _overrides_for(config: "DataLoader.Config", seq_len: int, tokens: int) -> dict[str, Any]:
    """The user's overrides, and what torchtitan decides."""
    stated = {
        key: value_of(key, config.settings, config.overrides)
        for key in ("seq_len", "labels", "epochs")
    }
    if stated["seq_len"] not in ("", str(seq_len)):
        raise SettingsError(
            f"{_NAME}: `seq_len` is {stated['seq_len']}, but torchtitan's `max_context_length` is "
            f"{seq_len}; make them equal, or leave `seq_len` out"
        )
    if stated["labels"] != "next":
        raise SettingsError(f"{_NAME}: torchtitan does not shift labels; remove `labels: aligned`")
    if tokens % seq_len:
        raise SettingsError(
            f"{_NAME}: a microbatch of {tokens} tokens is no whole number of samples; make "
            f"`num_tokens_per_microbatch_per_dp_rank` a multiple of {seq_len}"
        )
    epochs = {"epochs": 1} if not config.repeat and stated["epochs"] == "endless" else {}
    shape = {"seq_len": seq_len, "batch": tokens // seq_len, "device": "cpu"}
    return config.overrides | epochs | shape


def _flattened(batch: dict[str, Any]) -> TextSequence:
    return TextSequence(
        input_ids=batch["input_ids"].ravel(),
        labels=batch["labels"].ravel(),
        positions=batch["position_ids"].ravel(),
        padding_mask=batch["padding_mask"].ravel(),
    )


class DataLoader(BaseDataLoader):
    """Its state is that of the whole job, so a checkpoint resumes at any data-parallel size."""

    @dataclass(kw_only=True, slots=True)
    class Config(BaseDataLoader.Config):
        settings: Settings
        """A settings file or a dict, as for riffle.Loader."""
        overrides: dict[str, Any] = field(default_factory=dict)
        """Further keywords for riffle.Loader, such as {"split": "validation"}."""
        repeat: bool = True
        """If false, an endless stream ends after one epoch. An evaluation always ends."""

    def __init__(
        self,
        config: Config,
        *,
        dp_world_size: int,
        dp_rank: int,
        max_context_length: int,
        num_tokens_per_microbatch: int,
        tokenizer: Any = None,
        **_: Any,
    ) -> None:
        self.max_num_documents = config.max_num_documents
        self._tokens = num_tokens_per_microbatch
        self._rows = num_tokens_per_microbatch // max_context_length
        self._group_size = 1  # how many microbatches the consumer takes at a time
        context = DatasetBuildContext(
            tokenizer=tokenizer,
            max_context_length=max_context_length,
            num_tokens_per_microbatch=num_tokens_per_microbatch,
            read_options=grain.ReadOptions(),
            num_mtp_layers=config.num_mtp_layers,
        )
        # torchtitan's own collator counts the tokens for its losses, and pins the tensors.
        self._collate = TextCollator.Config().build(context=context)
        self.loader = Loader(
            config.settings,
            fields=_FIELDS,
            tensors="numpy",
            **_rank_arguments(dp_rank, dp_world_size),
            **_overrides_for(config, max_context_length, num_tokens_per_microbatch),
        )
        # A validator does not announce itself to its loader, but it is among the callers.
        owners = (caller.owner for caller in callers())
        if validator := next((owner for owner in owners if isinstance(owner, Validator)), None):
            self._serve(validator)

    def _serve(self, validator: Validator) -> None:
        if not self.loader.info.evaluation:
            self.loader.close()
            raise UsageError(
                f"{_NAME}: the validator's loader would give training samples; give it "
                'overrides={"split": "validation"}, or files of its own and `evaluation: true`'
            )
        if validator.parallelism_context.pp_enabled:
            self._group_size = validator.parallelism.num_pp_microbatches

    def __iter__(self) -> Iterator[TokenizedTrainingMicrobatch]:
        count = 0
        for batch in self.loader:
            sequence = _flattened(batch)
            self._check_capacity(sequence)
            count += 1
            yield self._collate([sequence])
        # A pipelined validator drops a last group of microbatches that is not full.
        for _ in range(-count % self._group_size):
            yield self._collate([self._padding()])

    def _padding(self) -> TextSequence:
        zeros = np.zeros(self._tokens, np.int64)
        positions = np.tile(np.arange(self._tokens // self._rows), self._rows)
        return TextSequence(
            input_ids=zeros,
            labels=zeros + IGNORE_INDEX,
            positions=positions,
            padding_mask=zeros == 0,
        )

    def _check_capacity(self, sequence: TextSequence) -> None:
        """torchtitan finds this only on the GPU, by an assertion that names no cause."""
        if self.max_num_documents is None:
            return
        is_padding = sequence.padding_mask[sequence.positions == 0]
        documents, paddings = int((~is_padding).sum()), int(is_padding.sum())
        where = f"{_NAME}: a microbatch before sample {self.loader.position}"
        if documents > self.max_num_documents:
            raise SettingsError(
                f"{where} has {documents} documents, but `max_num_documents` is "
                f"{self.max_num_documents}; raise it and resume"
            )
        if paddings > self._rows:
            raise SettingsError(
                f"{where} has {paddings} runs of padding, but with `max_num_documents` torchtitan "
                f"has room for {self._rows}; set that to None and resume"
            )

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.loader.load_state_dict(state_dict)

    def close(self) -> None:
        self.loader.close()
