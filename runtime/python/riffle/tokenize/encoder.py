"""Turns text, completions and chats into tokens, with a mask over what is trained on.

An Encoder owns the tokenizers and the compiled chat templates. Several threads call it at once.
"""

import argparse
import bisect
import hashlib
import itertools
import json
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError
from ..tokenizer import Tokenizer, find_definition, limit_threads, read_definition
from .chat_template import ChatTemplate, Span
from .content import BadRecord, Chat, Completion, Content, Tokens
from .model_files import ModelFiles
from .special_tokens import SpecialTokens, with_declared_tokens

# Stands in for a special token that a message spells, while the template runs.
PLACEHOLDER = secrets.token_hex(8)
PLACEHOLDERS = re.compile(f"{PLACEHOLDER}([0-9a-f]+)x")


@dataclass
class Prepared:
    """Text for the renamed tokenizer, of which only some spans are trained on."""

    text: str
    bounds: list[int]  # the start and the end of each span
    tokens: Tokens  # still without ids and mask
    # For each bound: how many special tokens begin before it, and the text from the last of those.
    prefixes: list[tuple[int, str]] = field(default_factory=list)


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class Encoder:
    def __init__(self, options: argparse.Namespace) -> None:
        if options.jobs:
            limit_threads(options.jobs)
        self._allows_special: bool = options.allow_special
        self._files = ModelFiles(options.tokenizer)
        file = find_definition(options.tokenizer)
        try:
            self.definition = with_declared_tokens(read_definition(file), self._files)
            self._special = SpecialTokens(self.definition)
            renamed = self._special.renamed_definition()
        except UsageError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as problem:
            raise UsageError(f"{file}: not a Hugging Face tokenizer.json: {problem!r}") from None
        self._renamed = Tokenizer(renamed, file)
        # Rendered text then gives just what the tokenizer would, whatever flags its tokens have.
        self._for_text = Tokenizer(self.definition, file) if self._allows_special else self._renamed

        spellings = {name: spelling for spelling, name in self._special.secret_names.items()}
        self.vocabulary = {spellings.get(t, t): n for t, n in self._renamed.vocabulary().items()}
        self.vocab_size = max(self.vocabulary.values(), default=0) + 1
        self.table_hash = _sha256(sorted((n, token) for token, n in self.vocabulary.items()))[:16]
        self.definition_hash = _sha256(self.definition)

        names = [name for name, s in spellings.items() if s != self._special.unknown]
        self._special_pattern = re.compile("|".join(names) or "(?!)")
        self._is_special_id = np.zeros(self.vocab_size, bool)
        self._is_special_id[[self.vocabulary[spellings[name]] for name in names]] = True

        self._template_sources = self._files.chat_templates(options.chat_template)
        self._template_origin = str(options.chat_template or f"tokenizer `{options.tokenizer}`")
        self._templates: dict[str, ChatTemplate] = {}
        self.template_hash = _sha256([self._template_sources, self._files.named_tokens])

    def default_eos(self) -> str | int | None:
        return self._files.eos()

    def is_blank(self, ids: NDArray[Any]) -> bool:
        return not self._renamed.decode(ids.tolist()).strip()

    def _template_for(self, chat: Chat) -> ChatTemplate:
        has_own = "tools" in chat.variables and "tool_use" in self._template_sources
        if (name := "tool_use" if has_own else "default") not in self._template_sources:
            raise UsageError(
                f"{self._template_origin} has no chat template, which `messages` need; name a "
                "chat model, or give --chat-template FILE"
            )
        if name not in self._templates:
            source, tokens = self._template_sources[name], self._files.named_tokens
            template = ChatTemplate(source, self._template_origin, tokens, self._special.pattern)
            self._templates[name] = template
        return self._templates[name]

    def _with_placeholders(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self._with_placeholders(k): self._with_placeholders(v) for k, v in value.items()
            }
        if isinstance(value, list):
            return list(map(self._with_placeholders, value))
        if isinstance(value, str) and self._special.are_spelt_in(value):
            return self._special.pattern.sub(
                lambda s: f"{PLACEHOLDER}{s[0].encode().hex()}x", value
            )
        return value

    def _prepared(self, pieces: list[str], tokens: Tokens) -> Prepared:
        """Every second piece is trained on."""
        bounds = list(itertools.accumulate(map(len, pieces)))[: len(pieces) // 2 * 2]
        prepared = Prepared("".join(pieces), bounds, tokens)
        special_starts = [found.start() for found in self._special_pattern.finditer(prepared.text)]
        for bound in bounds:
            before = bisect.bisect_left(special_starts, bound)
            prefix = prepared.text[special_starts[before - 1] if before else 0 : bound]
            prepared.prefixes.append((before, prefix))
        return prepared

    def _prepare_chat(self, chat: Chat) -> Prepared:
        tokens = Tokens(np.zeros(0, np.int64), mask_fields=("messages",), is_chat=True)
        if not chat.messages:
            return Prepared("", [], tokens)
        if not self._allows_special:
            given = [chat.messages, chat.variables]
            messages, variables = safe = self._with_placeholders(given)
            tokens.spells_special = safe != given
            chat = Chat(messages, chat.untrained, variables, chat.characters)
        text, spans = self._template_for(chat).render(chat)
        cuts = [0, *itertools.chain.from_iterable(self._merged(spans)), len(text)]
        pieces = [self._special.allow(text[a:b]) for a, b in itertools.pairwise(cuts)]
        if tokens.spells_special:
            pieces = [PLACEHOLDERS.sub(lambda s: bytes.fromhex(s[1]).decode(), p) for p in pieces]
        return self._prepared(pieces, tokens)

    @staticmethod
    def _merged(spans: list[Span]) -> list[Span]:
        merged: list[Span] = []
        for start, end in spans:
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            elif start < end:
                merged.append((start, end))
        return merged

    def _prepare_completion(self, pair: Completion) -> Prepared:
        tokens = Tokens(np.zeros(0, np.int64), mask_fields=("completion",))
        pieces = [pair.prompt, pair.completion]
        if self._allows_special:
            pieces = list(map(self._special.allow, pieces))
        else:
            tokens.spells_special = self._special.are_spelt_in("".join(pieces))
        return self._prepared(pieces, tokens)

    def _count_before(self, ids: NDArray[Any], prefix: NDArray[Any], is_end: bool) -> int:
        """How many of `ids` lie before the bound at which `prefix` was cut off.

        A token across a bound is trained on. tokenizers 1.0 gives no offsets that would tell.
        """
        differences = np.flatnonzero(ids[: len(prefix)] != prefix[: len(ids)])
        if not len(differences) and len(prefix) <= len(ids):
            return len(prefix)
        count = int(differences[0]) if len(differences) else len(ids)
        context = max(count - 4, 0)  # since a token may be a part of a character
        wanted = self._renamed.decode(prefix[context:].tolist())
        while count < len(ids):
            have = self._renamed.decode(ids[context : count + 1].tolist())
            if len(have.rstrip("\ufffd")) >= len(wanted):
                return count + (is_end or len(have) == len(wanted))
            count += 1
        return count

    def _masked(
        self, prepared: Prepared, ids: NDArray[Any], prefixes: list[NDArray[Any]]
    ) -> Tokens:
        # The text after a special token is encoded on its own, so each prefix can begin at one.
        special_starts = [0, *np.flatnonzero(self._is_special_id[ids]).tolist()]
        bounds = [
            special_starts[before]
            + self._count_before(ids[special_starts[before] :], prefix, n % 2 == 1)
            for n, ((before, _), prefix) in enumerate(zip(prepared.prefixes, prefixes, strict=True))
        ]
        mask = np.zeros(len(ids), bool)
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            mask[start:end] = True
        prepared.tokens.ids, prepared.tokens.mask = ids, mask
        return prepared.tokens

    def _text_tokens(self, text: str, ids: NDArray[Any]) -> Tokens:
        if not self._special.are_spelt_in(text):
            return Tokens(ids)
        if not self._allows_special:
            return Tokens(ids, spells_special=True)
        return Tokens(ids, has_markers=len(np.unique(ids[self._is_special_id[ids]])) > 1)

    def _prepare(self, content: Content) -> Content | Prepared:
        try:
            if isinstance(content, Chat):
                return self._prepare_chat(content)
        except BadRecord as problem:
            return problem
        return self._prepare_completion(content) if isinstance(content, Completion) else content

    def encode(self, contents: list[Content]) -> list[Content]:
        """Each becomes `Tokens` or a `BadRecord`."""
        items = list(map(self._prepare, contents))
        texts = iter(self._for_text.encode([item for item in items if isinstance(item, str)]))
        pieces = [
            piece
            for item in items
            if isinstance(item, Prepared)
            for piece in (item.text, *(prefix for _, prefix in item.prefixes))
        ]
        encoded = iter(self._renamed.encode(pieces))
        done: list[Content] = []
        for item in items:
            if isinstance(item, str):
                done.append(self._text_tokens(item, next(texts)))
            elif isinstance(item, Prepared):
                ids, *prefixes = itertools.islice(encoded, 1 + len(item.prefixes))
                done.append(self._masked(item, ids, prefixes))
            else:
                done.append(item)
        return done
