"""Keeps text that spells a special token from becoming one.

The library's own switch for that only hands such text to the model, and Unigram, WordPiece,
WordLevel and some BPE models then find it in their vocabulary. So the special tokens are renamed,
to names that no text holds. Whoever wants one, as a chat template does, writes its secret name.

A SpecialTokens owns those names, and does not change once it is made, so threads may share it.
"""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from .model_files import ModelFiles

FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)


def _model_ids(model: dict[str, Any]) -> dict[str, int]:
    if isinstance(model["vocab"], dict):
        return model["vocab"]
    return {piece[0]: id_ for id_, piece in enumerate(model["vocab"])}


def with_declared_tokens(definition: dict[str, Any], files: ModelFiles) -> dict[str, Any]:
    """Adds the tokens that only tokenizer_config.json declares, as `transformers` does."""
    added = {token["content"]: token for token in definition.get("added_tokens") or []}
    for token in files.added_tokens():
        added.setdefault(token["content"], FLAGS | token)
    ids = _model_ids(definition["model"])
    for content in files.special_tokens():
        if content in added or content in ids:
            token = added.get(content) or FLAGS | {"content": content, "id": ids[content]}
            added[content] = token | {"special": True}
    return definition | {"added_tokens": sorted(added.values(), key=lambda token: token["id"])}


def _any_of(spellings: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def _is_special(token: dict[str, Any]) -> bool:
    return bool(token["content"] and (token.get("special") or token.get("control")))


def _is_letter(spelling: str, model: dict[str, Any]) -> bool:
    """Whether other text needs it, as a byte or a `!` that also pads, and would else be lost."""
    if model.get("byte_fallback"):
        return bool(re.fullmatch("<0x[0-9A-F]{2}>", spelling))
    return "merges" in model and len(spelling) == 1 and spelling in model["vocab"]


class SpecialTokens:
    def __init__(self, definition: dict[str, Any]) -> None:
        self._definition = definition
        model = definition["model"]
        spellings = {token["content"] for token in definition["added_tokens"] if _is_special(token)}
        self._letters = {spelling for spelling in spellings if _is_letter(spelling, model)}
        # What the tokenizer gives does not depend on the names.
        secret = secrets.token_hex(8)
        renamed = sorted(spellings - self._letters)
        self.secret_names = {spelling: f"<{secret}s{n}>" for n, spelling in enumerate(renamed)}
        self.pattern = _any_of(renamed)
        self._initials = {spelling[0] for spelling in renamed}
        # A model gives this one for text that it has no token for.
        self.unknown = model.get("unk_token")
        if model.get("unk_id") is not None:
            self.unknown = model["vocab"][model["unk_id"]][0]

    def are_spelt_in(self, text: str) -> bool:
        for initial in self._initials:  # many times as fast as the pattern
            if initial in text:
                return bool(self.pattern.search(text))
        return False

    def allow(self, text: str) -> str:
        """Lets the renamed tokenizer find them in this text."""
        return self.pattern.sub(lambda found: self.secret_names[found[0]], text)

    def _renamed_model(self) -> dict[str, Any]:
        model, names = dict(self._definition["model"]), self.secret_names
        if isinstance(model["vocab"], dict):
            model["vocab"] = {names.get(piece, piece): n for piece, n in model["vocab"].items()}
        else:
            model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
        if model.get("unk_token") in names:
            model["unk_token"] = names[model["unk_token"]]
        if "merges" in model:
            prefix = model.get("continuing_subword_prefix") or ""
            pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
            model["merges"] = [
                [a, b]
                for a, b in pairs
                if not (a in names or b in names or a + b.removeprefix(prefix) in names)
            ]
        return model

    def renamed_definition(self) -> dict[str, Any]:
        added = []
        for token in self._definition["added_tokens"]:
            if name := self.secret_names.get(token["content"]):
                # A secret name must match wherever it stands, or it would be spelt out.
                added.append(token | {"content": name, "normalized": False, "single_word": False})
            elif token["content"] not in self._letters:
                added.append(token)
        changed: dict[str, Any] = {"added_tokens": added, "model": self._renamed_model()}
        # These name special tokens too, and only serve to add them.
        changed |= dict.fromkeys({"post_processor", "role_to_token"} & set(self._definition))
        return self._definition | changed
