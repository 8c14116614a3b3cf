"""The small JSON files that describe a tokenizer or a data set."""

import json
from pathlib import Path
from typing import Any

from ..errors import Error


def read_object(file: Path, error: type[Error], advice: str) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise error(f"{file}: not a JSON object; {advice}")
    return content
