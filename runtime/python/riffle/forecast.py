"""Works out a run before it starts. The classes mirror the structs of riffle_plan.h.

It runs on the caller's thread, and needs neither a loader nor torch. The result is a copy.
"""

import ctypes
import os
from ctypes import POINTER, byref
from dataclasses import dataclass
from typing import Annotated, Any

from ._descriptors import raise_limit
from ._handle import Notices
from ._library import NEVER, NEWEST, c_count, c_text, call, lib
from ._settings import Settings, configured
from ._structs import Double, Flag, Size, Text, UInt64, copy_out, struct_of
from .errors import UsageError

TokensOrNever = Annotated[int | None, ctypes.c_uint64]
Sentences = Annotated[list[str], POINTER(ctypes.c_char_p)]


@dataclass(frozen=True)
class CarryOverCost:
    """What one value of `carry_over` would make of the rest of a source's epoch."""

    longest_context: UInt64
    tokens: UInt64
    masked_share: Double


CostOrNone = Annotated[CarryOverCost | None, POINTER(struct_of(CarryOverCost))]


@dataclass(frozen=True)
class SourceForecast:
    name: Text
    packing: Text
    read_by: Text
    files: UInt64
    tokens: UInt64  # in one epoch
    samples: UInt64  # likewise
    samples_given: UInt64  # within the budget, as are the next three
    tokens_given: UInt64
    epochs_given: Double
    share: Double
    first_epoch_ends_at_tokens: TokensOrNever  # of the whole job, whatever the budget
    runs_out_at_tokens: TokensOrNever  # likewise
    padding_share: Double
    read_amplification: Double
    is_estimate: Flag  # true under the document packings
    excluded_tokens: UInt64  # of `tokens`
    dropped_share: Double  # of `tokens`, by `tail: drop`, `overlong` and the length filters
    epochs_at_start: Double  # at the checkpoint, as are the next four
    tokens_left_in_epoch: UInt64
    tokens_left: TokensOrNever
    padding_share_in_epoch: Double
    masked_share_in_epoch: Double
    join: CostOrNone  # None unless a longer `seq_len` leaves that choice
    mask: CostOrNone


@dataclass(frozen=True)
class ResumeForecast:
    step: UInt64  # of the checkpoint, as are the next three
    samples: UInt64
    tokens: UInt64
    seq_len: UInt64
    notice_count: Size
    refusal_count: Size
    notices: Sentences  # what changes
    refusals: Sentences  # if there are any, every figure of the run is 0


@dataclass(frozen=True)
class Forecast:
    tokens: UInt64  # the budget, or less if the stream ends before it
    samples: UInt64
    ends_at_tokens: TokensOrNever  # None for an endless stream
    padding_share: Double
    engine: Text
    replicas: UInt64
    memory_bytes: UInt64
    source_count: Size
    warning_count: Size
    sources: Annotated[list[SourceForecast], POINTER(POINTER(struct_of(SourceForecast)))]
    warnings: Sentences
    resume: Annotated[ResumeForecast | None, POINTER(struct_of(ResumeForecast))]
    cache_bytes: UInt64  # of a rank; 0 without a cache
    cache_bytes_for_all: UInt64  # the `cache_size` that would hold the whole corpus
    cached_share: Double  # of the corpus, in the caches of one exchange group
    requests: Double  # an estimate for the whole job, as are the next three
    requests_without_cache: Double
    read_bytes: Double
    read_bytes_without_cache: Double


def _none_for_never(struct: Any, *names: str) -> dict[str, None]:
    return {name: None for name in names if getattr(struct, name) == NEVER}


def _copy_source(struct: Any) -> SourceForecast:
    never = _none_for_never(
        struct, "first_epoch_ends_at_tokens", "runs_out_at_tokens", "tokens_left"
    )
    costs = {
        name: copy_out(CarryOverCost, cost.contents) if cost else None
        for name, cost in [("join", struct.join), ("mask", struct.mask)]
    }
    return copy_out(SourceForecast, struct, **never, **costs)


def _copy_sentences(texts: Any, count: int) -> list[str]:
    return [os.fsdecode(text) for text in texts[:count]]


def _copy_resume(struct: Any) -> ResumeForecast:
    return copy_out(
        ResumeForecast,
        struct,
        notices=_copy_sentences(struct.notices, struct.notice_count),
        refusals=_copy_sentences(struct.refusals, struct.refusal_count),
    )


def _positive_or_0(name: str, value: int | None) -> int:
    if value == 0:
        raise UsageError(f"`{name}` is 0; give 1 or more, or leave it out")
    return c_count(name, value or 0)


def plan(
    settings: Settings = None,
    *,
    tokens: int | None = None,
    replicas: int | None = None,
    ckpt: str | os.PathLike[str] | None = None,
    step: int | None = None,
    **overrides: Any,
) -> Forecast:
    """What a run of `tokens` would take from each source, as `riffle plan` tells it.

    Without `tokens` it takes the whole stream, or of an endless one as many tokens as the sources
    hold. `replicas` only decides the memory and the reads. Other keywords override settings, as for
    a Loader. It involves no other rank, and follows no journal.

    With `ckpt`, the run goes on from that folder's newest checkpoint, or from `step`, and `tokens`
    counts from the start of the run. A resume that would be refused raises nothing: see
    `resume.refusals`.
    """
    if ckpt is None and step is not None:
        raise UsageError("`step` needs `ckpt`, the checkpoint folder")
    wanted = NEWEST if step is None else c_count("step", step)
    counts = _positive_or_0("tokens", tokens), _positive_or_0("replicas", replicas)
    made, notices = POINTER(struct_of(Forecast))(), Notices()
    try:
        raise_limit()
        with configured(settings, overrides) as config:
            notices.attach(config)
            if ckpt is None:
                call(lib.riffle_plan, config, *counts, byref(made))
            else:
                call(lib.riffle_plan_resume, config, c_text(ckpt), wanted, *counts, byref(made))
        struct = made.contents
        return copy_out(
            Forecast,
            struct,
            sources=[_copy_source(one.contents) for one in struct.sources[: struct.source_count]],
            warnings=_copy_sentences(struct.warnings, struct.warning_count),
            resume=_copy_resume(struct.resume.contents) if struct.resume else None,
            **_none_for_never(struct, "ends_at_tokens"),
        )
    finally:
        notices.log()
        lib.riffle_forecast_free(made)
