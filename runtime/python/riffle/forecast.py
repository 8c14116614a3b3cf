"""Works out a run before it starts. The classes mirror the structs of riffle_plan.h.

It runs on the caller's thread, and needs neither a loader nor torch. The result is a copy.
"""

import ctypes
from ctypes import POINTER, byref
from dataclasses import dataclass
from typing import Annotated, Any

from ._handle import Notices
from ._library import NEVER, c_count, call, lib
from ._settings import Settings, configured
from ._structs import Double, Flag, Size, Text, UInt64, copy_out, struct_of
from .errors import UsageError

TokensOrNever = Annotated[int | None, ctypes.c_uint64]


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
    warnings: Annotated[list[str], POINTER(ctypes.c_char_p)]


def _none_for_never(struct: Any, *names: str) -> dict[str, None]:
    return {name: None for name in names if getattr(struct, name) == NEVER}


def _copy_source(struct: Any) -> SourceForecast:
    never = _none_for_never(struct, "first_epoch_ends_at_tokens", "runs_out_at_tokens")
    return copy_out(SourceForecast, struct, **never)


def _positive_or_0(name: str, value: int | None) -> int:
    if value == 0:
        raise UsageError(f"`{name}` is 0; give 1 or more, or leave it out")
    return c_count(name, value or 0)


def plan(
    settings: Settings = None,
    *,
    tokens: int | None = None,
    replicas: int | None = None,
    **overrides: Any,
) -> Forecast:
    """What a run of `tokens` would take from each source, as `riffle plan` tells it.

    Without `tokens` it takes the whole stream, or of an endless one as many tokens as the sources
    hold. `replicas` only decides `memory_bytes`. Other keywords override settings, as for a
    Loader. It involves no other rank, and follows no journal.
    """
    counts = _positive_or_0("tokens", tokens), _positive_or_0("replicas", replicas)
    made, notices = POINTER(struct_of(Forecast))(), Notices()
    try:
        with configured(settings, overrides) as config:
            notices.attach(config)
            call(lib.riffle_plan, config, *counts, byref(made))
        struct = made.contents
        return copy_out(
            Forecast,
            struct,
            sources=[_copy_source(one.contents) for one in struct.sources[: struct.source_count]],
            warnings=[text.decode() for text in struct.warnings[: struct.warning_count]],
            **_none_for_never(struct, "ends_at_tokens"),
        )
    finally:
        notices.log()
        lib.riffle_forecast_free(made)
