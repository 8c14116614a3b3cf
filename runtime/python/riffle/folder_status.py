"""Where the run in a checkpoint folder stands. It needs no loader, and keeps nothing."""

import ctypes
import json
import os
from typing import Any

from ._library import c_text, call, lib


def status(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """What `riffle status --json` prints. It writes nothing, so a job may be running there."""
    text = ctypes.c_char_p()
    call(lib.riffle_folder_status, c_text(folder), ctypes.byref(text))
    try:
        return dict(json.loads(text.value or b""))
    finally:
        lib.riffle_state_free(text)
