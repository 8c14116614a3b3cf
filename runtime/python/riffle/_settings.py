"""Hands settings to the library, which alone knows the keys and checks the values.

So a dict, a keyword and a YAML file mean the same. It runs on the caller's thread, and owns a
riffle_config only for the length of a `with` block.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from ctypes import byref, c_void_p, create_string_buffer
from decimal import Decimal
from typing import Any

from ._library import c_text, call, lib
from .errors import SettingsError

Settings = str | os.PathLike[str] | Mapping[str, Any] | None


def _plain(value: Any) -> Any:
    """The value as JSON has it. Trainers' settings come as paths, arrays and other classes."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        raise TypeError("a set has no order, so ranks could differ; give a list")
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    raise TypeError(f"a {type(value).__name__} is no setting; give text, numbers, lists or dicts")


def _set(config: c_void_p, key: str, value: Any) -> None:
    try:
        value = _plain(value)
    except TypeError as problem:
        raise SettingsError(f"{key}: {problem}") from None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    call(lib.riffle_config_set, config, c_text(key), c_text(text))


def setting(config: c_void_p, key: str) -> str:
    """The value of a key that holds a word or a number."""
    text = create_string_buffer(64)
    call(lib.riffle_config_get, config, c_text(key), text, len(text))
    return text.value.decode()


@contextlib.contextmanager
def configured(settings: Settings, overrides: Mapping[str, Any]) -> Iterator[c_void_p]:
    """A riffle_config, for the length of the block."""
    config = c_void_p()
    if settings is None or isinstance(settings, Mapping):
        call(lib.riffle_config_create, byref(config))
    else:
        call(lib.riffle_config_load, c_text(settings), byref(config))
    try:
        for keys in settings if isinstance(settings, Mapping) else {}, overrides:
            # `sources.web.weight` must come after the `sources` that it changes.
            for key in sorted(keys, key=lambda key: "." in key):
                _set(config, key, keys[key])
        yield config
    finally:
        lib.riffle_config_destroy(config)


def value_of(key: str, settings: Settings, overrides: Mapping[str, Any]) -> str:
    """A setting's value or default as the library reads it, or "" if it has neither."""
    # A Loader's other keywords, such as `transform`, are no settings.
    with configured(settings, {key: overrides[key]} if key in overrides else {}) as config:
        return setting(config, key)
