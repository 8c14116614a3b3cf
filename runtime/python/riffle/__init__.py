"""Globally shuffled token batches for language-model training."""

from typing import TYPE_CHECKING

from ._library import lib
from .changes import Decision
from .errors import (
    CheckpointError,
    DataError,
    Error,
    ExhaustedError,
    FileError,
    NoCheckpointError,
    SettingsError,
    Timeout,
    UsageError,
)
from .folder_status import status
from .forecast import CarryOverCost, Forecast, ResumeForecast, SourceForecast, plan
from .formats import register_reader
from .ranks import Coordinates
from .replays import replay
from .reports import Info, SourceInfo, Statistics
from .trace import Hit, Hits, Piece, Sample
from .transforms import Row
from .writer import Writer, Written

if TYPE_CHECKING:
    from .loader import Loader

__version__: str = lib.riffle_version().decode()

IGNORE_LABEL = -100

__all__ = [
    "IGNORE_LABEL",
    "CarryOverCost",
    "CheckpointError",
    "Coordinates",
    "DataError",
    "Decision",
    "Error",
    "ExhaustedError",
    "FileError",
    "Forecast",
    "Hit",
    "Hits",
    "Info",
    "Loader",
    "NoCheckpointError",
    "Piece",
    "ResumeForecast",
    "Row",
    "Sample",
    "SettingsError",
    "SourceForecast",
    "SourceInfo",
    "Statistics",
    "Timeout",
    "UsageError",
    "Writer",
    "Written",
    "plan",
    "register_reader",
    "replay",
    "status",
]


if not TYPE_CHECKING:

    def __getattr__(name):
        # Only the loader needs torch, which takes seconds to import.
        if name == "Loader":
            from .loader import Loader

            return Loader
        raise AttributeError(f"module 'riffle' has no attribute {name!r}")
