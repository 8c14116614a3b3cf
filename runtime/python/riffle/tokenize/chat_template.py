"""Renders a chat with the tokenizer's Jinja template, and finds what the assistant wrote in it.

Few templates mark that with `{% generation %}`. So the template's own loop over the messages is
made to print a mark before each. That takes one rendering, and holds where a template treats the
last turn differently, as those of reasoning models do.

A ChatTemplate owns the compiled template, and the threads that encode share it.
"""

import contextlib
import datetime
import itertools
import json
import re
import secrets
from collections.abc import Iterator
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..errors import UsageError
from .content import BadRecord, Chat, NeedsFlag

Span = tuple[int, int]  # characters, without the end

MARK = secrets.token_hex(8)
TRAINED, UNTRAINED, OTHER, BEGIN, END = "tuobe"
MARKS = re.compile(f"{MARK}(.)")
TODAY = datetime.datetime.now()


class Untrained(dict[str, Any]):
    """A message of the assistant that is only context."""


def _print(mark: str) -> nodes.Output:
    return nodes.Output([nodes.TemplateData(MARK + mark)])


class Generation(Extension):
    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return [_print(BEGIN), nodes.Scope(body), _print(END)]


def _mark_of(item: Any) -> str:
    if not (isinstance(item, dict) and item.get("role") == "assistant"):
        return MARK + OTHER
    return MARK + (UNTRAINED if isinstance(item, Untrained) else TRAINED)


def _with_marked_loops(body: list[nodes.Node]) -> list[nodes.Node]:
    """Only outermost loops that print directly, so that no mark can change the text."""
    marked = []
    for node in body:
        marked.append(node)
        if isinstance(node, nodes.If):
            for branch in (node, *node.elif_):
                branch.body = _with_marked_loops(branch.body)
            node.else_ = _with_marked_loops(node.else_)
        elif isinstance(node, nodes.For) and isinstance(node.target, nodes.Name):
            item = nodes.Name(node.target.name, "load")
            mark = nodes.Filter(item, "riffle_mark", [], [], None, None)
            node.body.insert(0, nodes.Output([mark]))
            marked.append(_print(OTHER))
    return marked


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _compile(source: str) -> jinja2.Template:
    """With the settings and functions that `transformers` gives to templates."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
    )
    environment.filters.update(tojson=_to_json, riffle_mark=_mark_of)
    environment.globals.update(raise_exception=_refuse, strftime_now=TODAY.strftime)
    tree = environment.parse(source)
    tree.body = _with_marked_loops(tree.body)
    tree.set_environment(environment).set_lineno(1)
    return environment.from_string(tree)


def _marked_spans(marks: list[tuple[str, int]], opening: str, closing: str) -> list[Span]:
    relevant = [(kind, at) for kind, at in marks if kind in opening + closing]
    pairs = itertools.pairwise(relevant)
    return [(start, end) for (kind, start), (_, end) in pairs if kind == opening and start < end]


class ChatTemplate:
    """`special` finds special tokens in text. `tokens` are variables, such as `eos_token`."""

    def __init__(
        self, source: str, origin: str, tokens: dict[str, str], special: re.Pattern[str]
    ) -> None:
        try:
            self._template = _compile(source)
        except jinja2.TemplateSyntaxError as problem:
            raise UsageError(
                f"{origin}: line {problem.lineno} of the chat template: {problem.message}; mend "
                "it, or give another with --chat-template"
            ) from None
        self._tokens, self._special = tokens, special
        self._pieces = re.compile(rf"{special.pattern}|<[^<>\s]*>|\w+|.", re.DOTALL)
        self._has_tags = bool(re.search(r"\{%[-+]?\s*generation\s*[-+]?%\}", source))
        self._header: str | None = None

    def _render(
        self, messages: list[dict[str, Any]], variables: dict[str, Any], prompts: bool = False
    ) -> tuple[str, list[tuple[str, int]]]:
        """The text, and the kind and place of each mark."""
        fixed = {"messages": messages, "add_generation_prompt": prompts}
        context = {"tools": None, "documents": None} | self._tokens | variables | fixed
        try:
            parts = MARKS.split(self._template.render(context))
        except Exception as problem:  # a template can raise whatever Python does
            raise BadRecord(f"the chat template fails on it: {problem}") from None
        offsets = itertools.accumulate(map(len, parts[::2]))
        return "".join(parts[::2]), list(zip(parts[1::2], offsets, strict=False))

    def _turns_by_prefix(self, chat: Chat, text: str) -> Iterator[tuple[bool, Span]]:
        """For a template whose loop is not over the messages themselves. It is slower."""
        for number, message in enumerate(chat.messages):
            if message["role"] != "assistant":
                continue
            before = self._render(chat.messages[:number], chat.variables)[0] if number else ""
            through = self._render(chat.messages[: number + 1], chat.variables)[0]
            if not (text.startswith(through) and through.startswith(before)):
                raise NeedsFlag(
                    "the chat template does not show where the assistant's turns are; put "
                    "{% generation %} tags around them in a copy, and give it with --chat-template"
                )
            yield number not in chat.untrained, (len(before), len(through))

    def _turns(
        self, chat: Chat, text: str, marks: list[tuple[str, int]]
    ) -> tuple[list[Span], list[Span]]:
        """The assistant's whole turns: those that are trained on, and the others."""
        trained = _marked_spans(marks, TRAINED, UNTRAINED + OTHER)
        untrained = _marked_spans(marks, UNTRAINED, TRAINED + OTHER)
        if (trained or untrained) and bool(untrained) == bool(chat.untrained):
            return trained, untrained
        turns = list(self._turns_by_prefix(chat, text))
        return [s for counts, s in turns if counts], [s for counts, s in turns if not counts]

    def _find_header(self, variables: dict[str, Any]) -> str:
        """What begins a turn of the assistant, and is given to a model and not written by it."""
        answer = f"A{secrets.token_hex(8)}"
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": answer}]
        text, marks = self._render(messages, variables)
        turns, _ = self._turns(Chat(messages, set(), variables, 0), text, marks)
        start = turns[0][0] if turns else len(text)
        before_answer = text[start:].partition(answer)[0]
        prompted = self._render(messages[:1], variables, prompts=True)[0]
        prompt = prompted[start:] if prompted.startswith(text[:start]) else ""
        shared = self._shared_start(before_answer, prompt)
        return shared or ("" if before_answer.isspace() else before_answer)

    def _shared_start(self, one: str, other: str) -> str:
        """It ends at no place inside a special token, a tag or a word."""
        pairs = zip(self._pieces.finditer(one), self._pieces.finditer(other), strict=False)
        return "".join(a[0] for a, _ in itertools.takewhile(lambda p: p[0][0] == p[1][0], pairs))

    def _without_results(self, chat: Chat, text: str, turns: list[Span]) -> list[Span]:
        """Some templates print a tool's result inside the turn that called it."""
        numbers = [n for n, message in enumerate(chat.messages) if message["role"] == "assistant"]
        every_turn = sorted(turns)
        if len(every_turn) != len(numbers):
            return every_turn
        next_starts = [*(start for start, _ in every_turn[1:]), len(text)]
        for at, (number, (start, end)) in enumerate(zip(numbers, every_turn, strict=True)):
            next_roles = [message["role"] for message in chat.messages[number + 1 : number + 2]]
            if next_roles == ["tool"] and not text[end : next_starts[at]].strip():
                through, marks = self._render(chat.messages[: number + 1], chat.variables)
                for own_start, _ in _marked_spans(marks, TRAINED, OTHER)[-1:]:
                    own = self._shared_start(text[start:end], through[own_start:])
                    every_turn[at] = start, start + len(own)
        return every_turn

    def _answer(self, text: str, turn: Span, header: str) -> Span:
        """From after the header through the token that ends the turn."""
        start, end = turn
        if (at := text.find(header, start, end)) >= 0:
            start = at + len(header)
        else:  # only the last turn has all of it, such as an opening `<think>`
            start += len(self._shared_start(text[start:end], header))
        written = text[start:end].rstrip()
        if any(found.end() == len(written) for found in self._special.finditer(written)):
            return start, start + len(written)
        # A model must learn to stop: by an eos after the loop, or by the next role's token.
        next_token = self._special.match(text, end)
        return start, next_token.end() if next_token else end

    def render(self, chat: Chat) -> tuple[str, list[Span]]:
        """The text, and the spans of it that are trained on, in order."""
        messages = [Untrained(m) if n in chat.untrained else m for n, m in enumerate(chat.messages)]
        text, marks = self._render(messages, chat.variables)
        if self._has_tags:
            spans = _marked_spans(marks, BEGIN, END)
            if chat.untrained:
                context = bytearray(len(text))
                for start, end in self._turns(chat, text, marks)[1]:
                    context[start:end] = b"\1" * (end - start)
                spans = [span for span in spans if not context[span[0]]]
            return text, spans
        if self._header is None:
            with contextlib.suppress(BadRecord):  # if it needs variables, each chat gets its own
                self._header = self._find_header({})
        header = self._find_header(chat.variables) if self._header is None else self._header
        trained, untrained = self._turns(chat, text, marks)
        starts = {start for start, _ in trained}
        turns = self._without_results(chat, text, trained + untrained)
        return text, [self._answer(text, turn, header) for turn in turns if turn[0] in starts]
