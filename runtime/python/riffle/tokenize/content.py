"""What a record holds, on its way from an input to a shard.

These plain values pass from the main thread, which reads, to the threads that encode, and back.
Only one thread has each at a time.
"""

import sys
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


class BadRecord(Exception):
    """Says what is wrong with one record. Whoever reports it adds where."""


class NeedsFlag(BadRecord):
    """The record may well be sound, but the user must say how to read it. It is never skipped."""


@dataclass(slots=True)
class Completion:
    """Text, of which only the part after the prompt is trained on."""

    prompt: str
    completion: str


@dataclass(slots=True)
class Chat:
    messages: list[dict[str, Any]]
    untrained: set[int]  # the numbers of the assistant's messages that are only context
    variables: dict[str, Any]  # for the template, such as `tools`
    characters: int  # about


@dataclass(slots=True)
class Tokens:
    ids: NDArray[Any]
    mask: NDArray[Any] | None = None  # true where a token is a label
    mask_fields: tuple[str, ...] = ()  # where the mask is from
    positions: NDArray[Any] | None = None  # only if it holds several sequences
    is_chat: bool = False  # it came through the chat template
    has_markers: bool = False  # it is text in which special tokens other than eos were allowed
    spells_special: bool = False  # its text spelt a special token, which stayed text


Content = str | Completion | Chat | Tokens | BadRecord


def size_of(content: Content) -> int:
    """In characters or ids."""
    if isinstance(content, str):
        return len(content)
    if isinstance(content, Tokens):
        return len(content.ids)
    if isinstance(content, Completion):
        return len(content.prompt) + len(content.completion)
    return content.characters if isinstance(content, Chat) else 0


def bytes_of(content: Content) -> bytes:
    """For the hash by which a resumed run knows the records that its shards hold."""
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, Tokens):
        arrays = content.ids, content.mask, content.positions
        return b"|".join(b"" if array is None else array.tobytes() for array in arrays)
    return b"\xff" if isinstance(content, BadRecord) else repr(content).encode()


def check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as problem:
        raise BadRecord(
            f"character {problem.start + 1} is not valid UTF-8, or half of a surrogate pair; "
            "convert the file to UTF-8"
        ) from None


def notice(text: str) -> None:
    print(f"riffle: notice: {text}", file=sys.stderr)
