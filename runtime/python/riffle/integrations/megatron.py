"""A `data_iterator` for Megatron-Core's schedules, with the batch of its GPT data set.

A DataIterator owns one riffle.Loader, and is called on the trainer's thread. It takes the rank's
coordinates from Megatron's parallel state, so any order of ranks works.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from megatron.core import parallel_state
from megatron.core.packed_seq_params import PackedSeqParams

from .._settings import Settings, value_of
from ..errors import SettingsError, UsageError
from ..loader import Loader
from ..ranks import Coordinates

Attention = Literal["causal", "mask", "packed"]
Batch = dict[str, Any]

_NAME = "riffle.integrations.megatron"
_KEYS = ["tokens", "labels", "loss_mask", "attention_mask", "position_ids", "packed_seq_params"]
_FIELDS_FOR = {
    "causal": [],
    "mask": ["position_ids"],
    "packed": ["position_ids", "cu_seqlens", "max_seqlen"],
}
_EXTRA_FIELDS = ["padding_mask", "samples", "sources"]
_FILLER = {"input_ids": 0, "loss_mask": False, "padding_mask": True, "samples": -1, "sources": -1}


class _CutBatch(dict[str, Any]):
    """One context-parallel rank's batch. A second cut would drop most of its tokens in silence."""

    def items(self) -> Any:
        caller = sys._getframe(1).f_code.co_name
        if caller in ("get_batch_on_this_cp_rank", "get_thd_batch_on_this_cp_rank"):
            raise UsageError(f"{_NAME}: this batch is already cut for its rank; remove {caller}")
        return super().items()


def _coordinates() -> Coordinates:
    if not parallel_state.model_parallel_is_initialized():
        raise UsageError(f"{_NAME}: call parallel_state.initialize_model_parallel first")
    return Coordinates(
        parallel_state.get_data_parallel_rank(),
        parallel_state.get_data_parallel_world_size(),
        parallel_state.get_tensor_model_parallel_rank(),
        parallel_state.get_tensor_model_parallel_world_size(),
        parallel_state.get_context_parallel_rank(),
        parallel_state.get_context_parallel_world_size(),
        parallel_state.get_pipeline_model_parallel_rank(),
        parallel_state.get_pipeline_model_parallel_world_size(),
    )


def _check_split(attention: Attention, cp: int, split: str) -> None:
    """Transformer Engine assumes one split for each format, and cannot tell that it got another."""
    if attention == "mask":
        raise SettingsError(
            f'{_NAME}: context parallelism takes no dense mask; use attention="packed"'
        )
    if attention == "packed" and split != "documents":
        raise SettingsError(
            f"{_NAME}: with cp {cp}, packed attention needs each document cut, and `cp_split: "
            f"{split}` cuts each row; set `cp_split: documents`, and `pad_documents_to` to a "
            f"multiple of {2 * cp}"
        )
    if attention == "causal" and split != "zigzag":
        raise SettingsError(
            f"{_NAME}: with cp {cp}, Megatron's causal attention needs `cp_split: zigzag`, and not "
            f'`{split}`; set that, or use attention="packed" with `cp_split: documents`'
        )


def _dense_mask(position_ids: torch.Tensor) -> torch.Tensor:
    """[batch, 1, query, key], and true where the key is later, or in an earlier sequence."""
    columns = torch.arange(position_ids.shape[1], device=position_ids.device)
    sequence_starts = (columns - position_ids)[:, None, :, None]
    return (columns > columns[:, None]) | (columns < sequence_starts)


def _packed_seq_params(batch: Batch) -> PackedSeqParams:
    return PackedSeqParams(
        qkv_format="thd",
        cu_seqlens_q=batch["cu_seqlens"],
        cu_seqlens_kv=batch["cu_seqlens"],
        cu_seqlens_q_padded=batch.get("cu_seqlens_padded"),
        cu_seqlens_kv_padded=batch.get("cu_seqlens_padded"),
        max_seqlen_q=batch["max_seqlen"],
        max_seqlen_kv=batch["max_seqlen"],
    )


def _filler_like(batch: Batch) -> Batch:
    names = _FILLER.keys() & batch.keys()
    return batch | {name: torch.full_like(batch[name], _FILLER[name]) for name in names}


class DataIterator:
    """This rank's microbatches, already cut for context parallelism. All ranks open it together.

    `attention` says what a token attends to: with "causal", all before it in its row; with "mask"
    or "packed", its own document, by `attention_mask` or by `packed_seq_params`. `fields` adds
    padding_mask, samples or sources to a batch. The other arguments are those of riffle.Loader.
    """

    def __init__(
        self,
        settings: Settings = None,
        *,
        attention: Attention = "causal",
        fields: Sequence[str] = (),
        **overrides: Any,
    ) -> None:
        if attention not in _FIELDS_FOR:
            raise UsageError(f"{_NAME}: `attention` is one of {', '.join(_FIELDS_FOR)}")
        if not set(fields) <= set(_EXTRA_FIELDS):
            raise UsageError(f"{_NAME}: `fields` is a list of some of {', '.join(_EXTRA_FIELDS)}")
        if value_of("labels", settings, overrides) != "next":
            raise SettingsError(
                f"{_NAME}: Megatron does not shift labels; remove `labels: aligned`"
            )
        at = _coordinates()
        if at.cp_size > 1:
            _check_split(attention, at.cp_size, value_of("cp_split", settings, overrides))
        needed = ["input_ids", "labels", "loss_mask", *_FIELDS_FOR[attention]]
        if attention != "causal":
            overrides["stages"] = "all"  # every layer needs the documents' bounds
        if attention == "packed" and at.cp_size > 1:
            needed.append("cu_seqlens_padded")  # without these, any attention kernel will do
        self.loader = Loader(settings, fields=[*needed, *fields], coordinates=at, **overrides)
        self._info = self.loader.info
        self._attention, self._extra_fields = attention, list(fields)
        self._chunks = parallel_state.get_virtual_pipeline_model_parallel_world_size()

    def __iter__(self) -> Iterator[Batch]:
        """Like a loop over the loader, this starts an evaluation again."""
        self._refuse_chunks()
        return map(self._convert, self.loader)

    def __next__(self) -> Batch:
        self._refuse_chunks()
        return self._convert(next(self.loader))

    def _refuse_chunks(self) -> None:
        if self._chunks and self._chunks > 1:
            raise UsageError(
                f"{_NAME}: the {self._chunks} model chunks of a virtual pipeline would take each "
                "other's microbatches; get each step's `data_iterator` from steps()"
            )

    def steps(self, num_microbatches: int) -> Iterator[Any]:
        """The `data_iterator` for each call of a schedule, until the stream ends.

        Each step's microbatches are taken on every rank, whether or not its `forward_step` asks for
        them. A last step is completed with microbatches whose `loss_mask` is 0. Under a virtual
        pipeline, a step is a list with an iterator for each model chunk.
        """
        if num_microbatches < 1:
            raise UsageError(f"{_NAME}: `num_microbatches` must be at least 1")
        batches = itertools.chain(self.loader)  # so that islice begins no new loop over the loader
        while step := list(itertools.islice(batches, num_microbatches)):
            step += [_filler_like(step[0]) for _ in range(num_microbatches - len(step))]
            iterators = [map(self._convert, step) for _ in range(self._chunks or 1)]
            yield iterators if self._chunks else iterators[0]

    def _convert(self, batch: Batch) -> Batch:
        made = dict.fromkeys(_KEYS + self._extra_fields)
        if not self._info.loads:
            return made
        made["tokens"] = batch["input_ids"]
        made["labels"] = batch["labels"] * batch["loss_mask"]  # Megatron has no -100
        made["loss_mask"] = batch["loss_mask"].float()
        made |= {name: batch[name] for name in self._extra_fields}
        is_causal = self._attention == "causal"
        made["position_ids"] = self._columns(made["tokens"]) if is_causal else batch["position_ids"]
        if self._attention == "mask":
            made["attention_mask"] = _dense_mask(batch["position_ids"])
        if self._attention == "packed":
            for name in made.keys() - {"attention_mask", "packed_seq_params", "samples", "sources"}:
                made[name] = made[name].view(1, -1)  # type: ignore[union-attr]
            made["packed_seq_params"] = _packed_seq_params(batch)
        return _CutBatch(made) if self._info.cp_size > 1 else made

    def _columns(self, tokens: torch.Tensor) -> torch.Tensor:
        """Each token's column in its whole row."""
        columns = torch.arange(self._info.row_len, dtype=tokens.dtype, device=tokens.device)
        if self._info.cp_size > 1:
            half = columns[: self._info.row_len // 2]
            columns = torch.cat([half + start for start in self._info.half_starts])
        return columns.repeat(len(tokens), 1)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def close(self) -> None:
        self.loader.close()
