"""Replays a run across its changes of `seq_len`.

A Loader has one length, so this opens one after another. It runs on the caller's thread, and owns
the loader that is open.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._settings import Settings
from .errors import SettingsError


def replay(
    settings: Settings, journal: str | os.PathLike[str], *, start: int = 0, **arguments: Any
) -> Iterator[dict[str, Any]]:
    """This rank's batches of the run that `journal` records, from sample `start` on.

    `journal` is the file, or the checkpoint folder that holds it. Other keywords are a Loader's.
    Each batch has the `seq_len` that the run had there, and filler rows complete the last of each
    length. Past the run's last sample, the stream goes on as the run would have.
    """
    from .loader import Loader  # it imports torch, which takes seconds

    if Path(journal).is_dir():
        journal = Path(journal, "journal.jsonl")
    arguments |= {"journal": journal, "replay": True}
    while True:
        with Loader(settings, **arguments) as loader:
            try:
                if start > loader.position:
                    loader.seek(start)
                yield from loader
                return
            except SettingsError:
                if start > loader.position:  # the seek was refused
                    seq_len = loader.show(start).seq_len
                else:
                    start, seq_len = loader.position, loader.info.stream_seq_len
                if seq_len == loader.info.seq_len:
                    raise
        arguments["seq_len"] = seq_len
