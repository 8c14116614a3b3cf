"""A tokenized record: its ids without padding, its loss mask, and where its sequences begin.

Data sets store these under many names and conventions, which are brought to one form here. These
are pure functions, which the main thread calls while it reads.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .content import BadRecord, NeedsFlag, Tokens

PADDING, POSITIONS, LENGTHS = "attention_mask", "position_ids", "seq_lengths"
MASKS = {"labels", "loss_mask", "completion_mask", "assistant_masks"}
# Tokenizers write these beside the ids. They may hold 0 and 1, but say nothing of the loss.
HARMLESS = {"special_tokens_mask", "token_type_ids", "sequence_ids", "word_ids"}
MASK_LIKE = re.compile("mask|label|target|loss|weight")
# -100 and -1, also as unsigned types hold them. A uint64 wraps back when it is read as int64.
NO_LABEL = [-100, -1, *(2**bits - n for bits in (8, 16, 32) for n in (100, 1))]


@dataclass(frozen=True)
class MaskOptions:
    named: frozenset[str]  # --mask
    is_shifted: bool


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return name.strip().lower()


def _numbers(value: Any) -> NDArray[Any] | None:
    if isinstance(value, list) and set(map(type, value)) <= {int, bool, float}:
        value = np.array(value)
        if value.dtype.kind == "f" and value.size and value.max() >= 2**63:
            value = np.where(value >= 2**63, -100, value)  # floats have lost a uint64's last bits
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "biuf"):
        return None
    return value.astype(np.int64) if value.dtype == np.uint64 else value


def _needed_numbers(name: str, value: Any, lengths: Iterable[int] | None = None) -> NDArray[Any]:
    if (numbers := _numbers(value)) is None:
        raise BadRecord(
            f"`{name}` is {value!s:.60}, but a list of numbers is needed; to do without it, give "
            f"--ignore {name}"
        )
    if lengths is not None and len(numbers) not in lengths:
        raise BadRecord(
            f"`{name}` has {len(numbers)} entries, but must have an entry for each of the "
            f"{max(lengths)} ids; to do without it, give --ignore {name}"
        )
    return numbers


def _is_binary(values: NDArray[Any]) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _looks_like_mask(name: str, value: Any, count: int) -> bool:
    if not isinstance(value, list | np.ndarray) or not len(value):
        return False
    if MASK_LIKE.search(plain_name(name)):
        return not isinstance(value[0], str | dict)
    if len(value) not in (count, count - 1) or (values := _numbers(value)) is None:
        return False
    return bool((values == -100).any()) or (_is_binary(values) and values.any() != values.all())


def _holds_labels(name: str, values: NDArray[Any]) -> bool:
    if "mask" in plain_name(name):
        return False
    return "label" in plain_name(name) or not _is_binary(values)


def _counted(labels: NDArray[Any], ids: NDArray[Any]) -> NDArray[Any] | None:
    """Where `labels` are `ids`, or None if some label is another token."""
    same: NDArray[Any] = labels == ids
    return same if same.all() or np.isin(labels[~same], NO_LABEL).all() else None


def _aligned_mask(name: str, values: NDArray[Any], ids: NDArray[Any]) -> NDArray[Any]:
    if not _holds_labels(name, values):
        if not _is_binary(values):
            raise BadRecord(
                f"`{name}` holds more than 0 and 1, which a loss mask cannot; to do without it, "
                f"give --ignore {name}"
            )
        return np.asarray(values != 0)
    if (counted := _counted(values, ids)) is None:
        raise BadRecord(
            f"`{name}` holds other tokens than the ids, which Riffle cannot store; to do without "
            f"it, give --ignore {name}"
        )
    return counted


def _check_alignment(name: str, values: NDArray[Any], ids: NDArray[Any], is_shifted: bool) -> None:
    """Refuses labels that fit only the other way. Some records fit both, so none is guessed."""
    if not _holds_labels(name, values):
        return
    fits_aligned = _counted(values, ids) is not None
    if fits_aligned != is_shifted or (_counted(values[:-1], ids[1:]) is not None) == is_shifted:
        return
    if is_shifted:
        raise NeedsFlag(f"`{name}` is not shifted; leave out --shifted")
    raise NeedsFlag(f"`{name}` holds the next tokens; if the masks are shifted too, give --shifted")


def _unshift(
    ids: NDArray[Any], masks: dict[str, NDArray[Any]], padding: int | None
) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """Moves each entry to the token that it is about. The last label may be a token of its own."""
    ids = ids.astype(np.int64)
    for name, values in masks.items():
        if _holds_labels(name, values) and values[-1] not in (*NO_LABEL, padding):
            ids = np.append(ids, np.int64(values[-1]))
            break
    moved = {}
    for name, values in masks.items():
        first = -100 if _holds_labels(name, values) else 0
        moved[name] = np.concatenate([[first], values])[: len(ids)]
    return ids, moved


def _starts(fields: dict[str, Any], kept: NDArray[Any] | slice, count: int) -> NDArray[Any]:
    """Where sequences begin among the kept tokens, apart from the first."""
    starts = np.zeros(0, np.int64)
    if PADDING in fields and count and fields[PADDING].max() > 1:  # it numbers packed sequences
        starts = np.flatnonzero(np.diff(fields[PADDING][kept])) + 1
    if POSITIONS in fields:
        positions = _needed_numbers(POSITIONS, fields[POSITIONS], [count])
        steps = np.diff(positions[kept].astype(np.int64))
        if (steps > 1).any():
            raise NeedsFlag(
                f"`{POSITIONS}` skips numbers, but Riffle keeps only where sequences begin; to do "
                f"without it, give --ignore {POSITIONS}"
            )
        starts = np.union1d(starts, np.flatnonzero(steps < 1) + 1)
    if LENGTHS in fields:
        lengths = _needed_numbers(LENGTHS, fields[LENGTHS]).astype(np.int64)
        real = len(np.arange(count)[kept])
        if lengths.sum() != real or (lengths < 0).any():
            raise BadRecord(
                f"`{LENGTHS}` must add up to the {real} ids; to do without it, give --ignore "
                f"{LENGTHS}"
            )
        ends = np.cumsum(lengths)
        starts = np.union1d(starts, ends[(ends > 0) & (ends < real)])
    return starts


def _positions(starts: NDArray[Any], count: int) -> NDArray[Any] | None:
    if not len(starts):
        return None
    own_start = np.zeros(count, np.int64)
    own_start[starts] = starts
    return np.asarray(np.arange(count) - np.maximum.accumulate(own_start))


def _sort_fields(
    others: dict[str, Any], count: int, options: MaskOptions
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """The masks and labels, with `count` entries each, and the fields that tell the layout."""
    masks, layout = {}, {}
    for name, value in others.items():
        plain = plain_name(name)
        if value is None:
            continue
        # A single number or word under `labels` is a class, and no token.
        is_class = isinstance(value, int | float) or (isinstance(value, str) and "[" not in value)
        if plain in options.named or (plain in MASKS and not (plain == "labels" and is_class)):
            values = _needed_numbers(name, value, [count - 1, count])
            if len(values) < count and not options.is_shifted:
                raise NeedsFlag(
                    f"`{name}` is one entry shorter than the ids; if it begins at the second "
                    f"token, give --shifted, and else --ignore {name}"
                )
            if len(values) < count:
                values = np.concatenate([values, [-100 if _holds_labels(name, values) else 0]])
            masks[name] = values
        elif plain == PADDING:
            layout[plain] = _needed_numbers(name, value, [count])
        elif plain in (POSITIONS, LENGTHS):
            layout[plain] = value
        elif plain not in HARMLESS and _looks_like_mask(name, value, count):
            raise NeedsFlag(
                f"`{name}` looks like a mask or labels; give --mask {name} to train only where it "
                f"says, or --ignore {name}"
            )
    return masks, layout


def read_tokens(ids: NDArray[Any], others: dict[str, Any], options: MaskOptions) -> Tokens:
    """`others` are the record's other fields."""
    masks, layout = _sort_fields(others, len(ids), options)
    kept: NDArray[Any] | slice = slice(None)
    padding = None
    if PADDING in layout and not layout[PADDING].all():
        kept = layout[PADDING] != 0
        padding = None if layout[PADDING][-1] else int(ids[-1])
    starts = _starts(layout, kept, len(ids))
    ids, masks = ids[kept], {name: values[kept] for name, values in masks.items()}
    tokens = Tokens(ids, mask_fields=tuple(sorted(map(plain_name, masks))))
    if masks and len(ids):
        for name, values in masks.items():
            _check_alignment(name, values, ids, options.is_shifted)
        if options.is_shifted:
            tokens.ids, masks = _unshift(ids, masks, padding)
        each = [_aligned_mask(name, values, tokens.ids) for name, values in masks.items()]
        tokens.mask = np.logical_and.reduce(each)
    tokens.positions = _positions(starts, len(tokens.ids))
    return tokens
