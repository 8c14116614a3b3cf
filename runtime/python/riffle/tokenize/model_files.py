"""What a model's other files say of its tokenizer: special tokens and chat templates.

The encoder asks for them when it is made, on the main thread. A ModelFiles keeps the configuration
that it has read.
"""

import functools
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..tokenizer import find_file
from .json_files import read_object

ROLES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]


def _spelling(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _read_template(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file}: a chat template must be UTF-8; convert it") from None


class ModelFiles:
    def __init__(self, name: str) -> None:
        self.name = name

    def _json(self, wanted: str) -> dict[str, Any]:
        if not (file := find_file(self.name, wanted)):
            return {}
        return read_object(file, UsageError, "mend it")

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        config = self._json("tokenizer_config.json")
        if "added_tokens_decoder" in config and config.get("eos_token"):
            return config
        stated = {key: value for key, value in config.items() if value is not None}
        return self._json("special_tokens_map.json") | stated

    @functools.cached_property
    def named_tokens(self) -> dict[str, str]:
        """Such as `eos_token`. Chat templates use them as variables."""
        extra = self._config.get("extra_special_tokens")
        named = {f"{role}_token": self._config.get(f"{role}_token") for role in ROLES}
        named |= extra if isinstance(extra, dict) else {}
        spelt = {key: _spelling(token) for key, token in named.items()}
        return {key: token for key, token in spelt.items() if token and isinstance(token, str)}

    def special_tokens(self) -> list[str]:
        lists = [self._config.get(f"{kind}_special_tokens") for kind in ("additional", "extra")]
        listed = [_spelling(token) for one in lists if isinstance(one, list) for token in one]
        return [*self.named_tokens.values(), *(token for token in listed if isinstance(token, str))]

    def added_tokens(self) -> list[dict[str, Any]]:
        """By id, in the form that tokenizer.json has."""
        added = self._config.get("added_tokens_decoder") or {}
        try:
            tokens = [{**t, "content": t["content"], "id": int(id_)} for id_, t in added.items()]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UsageError(
                f"tokenizer `{self.name}`: `added_tokens_decoder` in tokenizer_config.json is "
                "damaged; mend it"
            ) from None
        return sorted(tokens, key=lambda token: token["id"])

    def eos(self) -> str | int | None:
        eos = self.named_tokens.get("eos_token") or self._json("config.json").get("eos_token_id")
        return eos if isinstance(eos, str | int) else None

    def chat_templates(self, given: Path | None) -> dict[str, str]:
        """By name. `default` is the usual one, and `tool_use` is for chats with tools."""
        if given:
            return {"default": _read_template(given)}
        if default := find_file(self.name, "chat_template.jinja"):
            for_tools = find_file(self.name, "additional_chat_templates/tool_use.jinja")
            files = {"default": default, "tool_use": for_tools}
            return {name: _read_template(file) for name, file in files.items() if file}
        stored = self._config.get("chat_template")
        stored = stored or self._json("chat_template.json").get("chat_template")
        if isinstance(stored, list):
            stored = {t.get("name"): t.get("template") for t in stored if isinstance(t, dict)}
        named = stored if isinstance(stored, dict) else {"default": stored}
        return {name: text for name, text in named.items() if isinstance(text, str)}
