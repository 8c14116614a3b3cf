"""A record's chat, in the usual spellings, as the list of messages that templates expect.

It also finds which of the assistant's messages are only context. These are pure functions, which
the main thread calls while it reads.
"""

import json
import re
from typing import Any

from .content import BadRecord, Chat, NeedsFlag, check_unicode

VARIABLES = ["tools", "documents", "chat_template_kwargs"]
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
SHAREGPT_ROLES |= {role: role for role in ("system", "user", "assistant", "tool")}
# With these, a message of the assistant says whether it is trained on.
SWITCHES = ["weight", "train"]
SWITCH_LIKE = re.compile("mask|label|loss|train")


def _parsed(name: str, value: Any) -> Any:
    """Tables often hold nested data as JSON text, since its keys vary from row to row."""
    if not isinstance(value, str | bytes):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise BadRecord(f"`{name}` holds {value!r:.60}, which is not JSON") from None


def _message(name: str, item: Any) -> dict[str, Any]:
    if isinstance(item := _parsed(name, item), dict):
        # Templates ask whether a key is there, and tables give every message every key.
        message = {key: value for key, value in item.items() if value is not None}
        if "role" not in message and "from" in message and "value" in message:
            if (speaker := str(message.pop("from"))).lower() not in SHAREGPT_ROLES:
                raise BadRecord(f"`{name}` has a message from `{speaker:.40}`; give it a `role`")
            message |= {"role": SHAREGPT_ROLES[speaker.lower()], "content": message.pop("value")}
        if isinstance(message.get("role"), str):
            return _with_reasoning_aliases(message)
    raise BadRecord(f"`{name}` holds {item!s:.60}, but a message has a `role` and a `content`")


def _with_reasoning_aliases(message: dict[str, Any]) -> dict[str, Any]:
    """Templates differ in where they look for it, so `transformers` offers it under both names."""
    for key in ("reasoning_content", "thinking", "reasoning"):
        if key in message:
            return {"thinking": message[key]} | message | {"reasoning_content": message[key]}
    return message


def _is_trained(message: dict[str, Any], ignored: frozenset[str]) -> bool:
    is_trained = True
    for key, value in message.items():
        if key.lower() in ignored:
            continue
        if key in SWITCHES and value in (0, 1):
            is_trained = is_trained and bool(value)
        elif key in SWITCHES or (
            SWITCH_LIKE.search(key.lower()) and isinstance(value, int | float)
        ):
            raise NeedsFlag(
                f"a message has `{key}`: {value!s:.20}, but only a `weight` or `train` of 0 or 1 "
                f"is understood; to train on all of the assistant's turns, give --ignore {key}"
            )
    return is_trained


def _messages(name: str, value: Any) -> list[dict[str, Any]]:
    if not isinstance(value := _parsed(name, value), list):
        shown = "null" if value is None else f"{value!s:.60}"
        raise BadRecord(f"`{name}` is {shown}, but a list of messages is needed")
    return [_message(name, item) for item in value]


def _variables(others: dict[str, Any]) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for name in VARIABLES:
        if others.get(name) in (None, ""):
            continue
        value = _parsed(name, others[name])
        if name == "chat_template_kwargs" and isinstance(value, dict):
            variables |= value
        elif name != "chat_template_kwargs" and isinstance(value, list):
            variables[name] = [_parsed(name, item) for item in value]
        elif value is not None:
            raise BadRecord(f"`{name}` is {value!s:.60}; to do without it, give --ignore {name}")
    return variables


def read_chat(parts: dict[str, Any], others: dict[str, Any], ignored: frozenset[str]) -> Chat:
    """`parts` are lists of messages, by their field. Only the last one is trained on."""
    *context, last = (_messages(name, value) for name, value in parts.items())
    messages = [message for part in (*context, last) for message in part]
    first_trained = len(messages) - len(last)
    untrained = {
        number
        for number, message in enumerate(messages)
        if message["role"] == "assistant"
        and not (_is_trained(message, ignored) and number >= first_trained)
    }
    # ShareGPT files may hold the system prompt apart.
    system = others.get("system")
    if system and isinstance(system, str) and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
        untrained = {number + 1 for number in untrained}
    variables = _variables(others)
    check_unicode(whole := json.dumps([messages, variables], ensure_ascii=False, default=str))
    return Chat(messages, untrained, variables, len(whole))
