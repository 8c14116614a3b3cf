"""Which fields of a JSON object or a table's row are the document, and of what kind it is.

It refuses a record where a guess could lose a loss mask. The main thread calls it for each record,
and it keeps its choice for each set of field names.
"""

import argparse
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .content import BadRecord, Completion, Content, NeedsFlag, Tokens, check_unicode
from .masks import (
    HARMLESS,
    LENGTHS,
    MASKS,
    PADDING,
    POSITIONS,
    MaskOptions,
    plain_name,
    read_tokens,
)
from .messages import VARIABLES, read_chat

CHATS = ["messages", "conversations", "conversation"]
JSON_CHAT = re.compile(r"\s*\[\s*[{\]]")
PAIR = ("prompt", "completion")


@dataclass(frozen=True)
class Choice:
    """What is taken of the records that have a certain set of fields."""

    taken: tuple[str, ...]  # one field, or a prompt and its completion
    alternatives: tuple[tuple[str, ...], ...]  # others that might be taken, and might have a mask
    others: tuple[str, ...]  # all but the taken and the ignored ones
    is_plain: bool  # text in the taken field needs no look at any other


def _named(names: Iterable[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    return alike[0] if len(alike) == 1 else None


def _text_or_ids(name: str, value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        check_unicode(value)
        return value
    if isinstance(value, list) and set(map(type, value)) <= {int}:
        try:
            return np.array(value, np.int64)
        except OverflowError:
            pass
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu":
        return value
    shown = "null" if value is None else f"{value!s:.60}"
    raise BadRecord(f"`{name}` is {shown}, but text, a list of ids or a list of messages is needed")


def _is_chat(name: str, value: Any) -> bool:
    if isinstance(value, list) and value:
        return isinstance(value[0], dict) or (isinstance(value[0], str) and value[0][:1] == "{")
    if plain_name(name) not in CHATS:
        return False
    start = value[:80].decode(errors="replace") if isinstance(value, bytes) else value
    return not isinstance(start, str) or bool(JSON_CHAT.match(start))


def _may_be_mask(name: str) -> bool:
    return "mask" in (plain := plain_name(name)) and plain != PADDING and plain not in HARMLESS


class Fields:
    def __init__(self, options: argparse.Namespace) -> None:
        self._field, self._has_tokenizer = options.field, bool(options.tokenizer)
        self._ignored = frozenset(map(plain_name, options.ignore))
        self._masks = MaskOptions(frozenset(map(plain_name, options.mask)), options.shifted)
        usual = ["text", "input_ids"] if self._has_tokenizer else ["input_ids", "text"]
        self._wanted: list[tuple[str, ...]] = [*((name,) for name in usual + CHATS), PAIR]
        if self._field:
            self._wanted = [PAIR if self._field == ",".join(PAIR) else (self._field,)]
        self.choose = functools.lru_cache(maxsize=256)(self._choose)

    def _choose(self, names: tuple[str, ...]) -> Choice:
        usable = [name for name in names if plain_name(name) not in self._ignored]
        found = [tuple(_named(usable, name) or "" for name in wanted) for wanted in self._wanted]
        if not (found := [fields for fields in found if all(fields)]):
            wanted = "` or `".join(fields[0] for fields in self._wanted[:3])
            has = ", ".join(f"`{name[:40]}`" for name in names[:20]) or "none"
            raise BadRecord(f"there is no field `{wanted}` (it has {has}); give --field")
        alternatives = [fields for fields in found[1:] if plain_name(fields[0]) != "text"]
        if plain_name(found[0][0]) in CHATS or not self._has_tokenizer:
            alternatives = []
        taken, others = found[0], tuple(name for name in usable if name not in found[0])
        may_be_more = taken[1:] or plain_name(taken[0]) in CHATS or any(map(_may_be_mask, others))
        return Choice(
            taken, tuple(alternatives), others, is_plain=not (alternatives or may_be_more)
        )

    def columns(self, choice: Choice, number_lists: set[str]) -> list[str]:
        """Those that `read` may look at, so that a table's other columns need not be read."""
        used = {name for fields in (choice.taken, *choice.alternatives) for name in fields}
        if used & number_lists:
            known = {*MASKS, PADDING, POSITIONS, LENGTHS}
            used |= number_lists | {name for name in choice.others if plain_name(name) in known}
        used |= {n for n in choice.others if _may_be_mask(n) or plain_name(n) in self._masks.named}
        if any(plain_name(name) != "text" for name in choice.taken):
            used |= {*VARIABLES, "system"}
        return [name for name in (*choice.taken, *choice.others) if name in used]

    def _content(self, taken: tuple[str, ...], record: dict[str, Any], choice: Choice) -> Content:
        if any(_is_chat(name, record[name]) for name in taken):
            parts = {name: record[name] for name in taken}
            return read_chat(parts, self._others(record, choice, taken), self._ignored)
        values = [_text_or_ids(name, record[name]) for name in taken]
        if all(isinstance(value, str) for value in values):
            return Completion(*values) if values[1:] else str(values[0])
        if values[1:]:
            raise BadRecord("`prompt` and `completion` must both be text, or lists of messages")
        return read_tokens(values[0], self._others(record, choice, taken), self._masks)

    @staticmethod
    def _others(record: dict[str, Any], choice: Choice, taken: tuple[str, ...]) -> dict[str, Any]:
        return {
            name: record[name] for name in choice.others if name in record and name not in taken
        }

    def _has_mask(
        self, alternative: tuple[str, ...], record: dict[str, Any], choice: Choice
    ) -> bool:
        if any(record[name] is None for name in alternative):
            return False
        try:
            content = self._content(alternative, record, choice)
        except BadRecord:
            # Ids are refused only for a bad mask, so they have one. A `conversation` that is no
            # chat is just a note.
            return plain_name(alternative[0]) == "input_ids"
        if isinstance(content, Tokens):
            return content.mask is not None and not content.mask.all()
        return not isinstance(content, str)

    def _check_no_mask_is_lost(self, record: dict[str, Any], choice: Choice, is_ids: bool) -> None:
        for alternative in choice.alternatives:
            if self._has_mask(alternative, record, choice):
                raise NeedsFlag(
                    f"it has both `{choice.taken[0]}` and `{'` with `'.join(alternative)}`; give "
                    f"--field {','.join(alternative)} to keep the loss mask, or --field "
                    f"{choice.taken[0]} to train on every token"
                )
        if is_ids or _named(choice.others, "input_ids"):
            return
        for name in choice.others:
            if isinstance(record.get(name), list | np.ndarray) and _may_be_mask(name):
                raise NeedsFlag(
                    f"`{name}` looks like a mask, but there are no ids for it; to do without it, "
                    f"give --ignore {name}"
                )

    def read(self, record: dict[str, Any], choice: Choice) -> Content:
        if choice.is_plain and isinstance(text := record[choice.taken[0]], str):
            check_unicode(text)
            return text
        content = self._content(choice.taken, record, choice)
        if not (is_ids := isinstance(content, Tokens)) or not getattr(content, "mask_fields", ()):
            self._check_no_mask_is_lost(record, choice, is_ids)
        return content
