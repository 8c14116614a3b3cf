"""Changes to a running stream, and agreeing on them.

These are the bodies of the Loader's methods of the same names. They run on the caller's thread, and
keep nothing.
"""

from collections.abc import Mapping
from ctypes import byref, c_char_p
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._library import c_text, lib
from ._structs import Double, Flag, Sized, Text, copy_out, new_struct, struct_of

if TYPE_CHECKING:
    from ._handle import Handle


@dataclass
class Weight:
    source: Text
    weight: Double


@dataclass(frozen=True)
class Decision(Sized):
    stop: Flag  # some rank wants to
    weights_changed: Flag


def set_weights(handle: "Handle", weights: Mapping[str, float]) -> None:
    pairs = [(c_text(name), float(weight)) for name, weight in weights.items()]
    handle.call(lib.riffle_set_weights, (struct_of(Weight) * len(pairs))(*pairs), len(pairs))


def read_control(handle: "Handle") -> str | None:
    text = c_char_p()
    handle.call(lib.riffle_control_read, byref(text))
    return None if text.value is None else text.value.decode()


def sync(handle: "Handle", stop: bool, ranks: int | None = None) -> Decision:
    """Over the loader's own ranks, or over the riffle_collectives at address `ranks`."""
    struct = new_struct(Decision, stop=bool(stop))
    if ranks is None:
        handle.call(lib.riffle_sync, byref(struct))
    else:
        handle.call(lib.riffle_sync_with, ranks, byref(struct))
    return copy_out(Decision, struct)
