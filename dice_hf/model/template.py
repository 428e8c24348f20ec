"""Finds the text that a chat template writes around messages, such as [INST] or a default system prompt.

That text must never be hidden. It is found by rendering conversations whose messages are all one number.
"""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

# Placeholders for a message and for today's date. Every word around them is then the template's own.
_MESSAGE, _DATE = "7170717", "8180818"
_TODAY = re.compile(r"strftime_now\([^()]*\)")
_TURNS = ("user", "assistant", "user")


def _rendered(tokenizer: Any, roles: Iterable[str], **options: Any) -> str:
    """Render a conversation of these roles, or return "" if the template does not allow it."""
    if not getattr(tokenizer, "chat_template", None):
        return ""
    messages = [{"role": role, "content": _MESSAGE} for role in roles]
    try:
        template = tokenizer.get_chat_template(tools=options.get("tools"))
        options |= {"chat_template": _TODAY.sub(repr(_DATE), template), "date_string": _DATE}
        return tokenizer.apply_chat_template(
            messages, tokenize=False, **{"add_generation_prompt": True} | options
        )
    except (TemplateError, TypeError, ValueError):
        return ""


def scaffolding(tokenizer: Any) -> str:
    """Render a short conversation, with a system message if allowed, so that no default one adds words."""
    return _rendered(tokenizer, ("system", *_TURNS)) or _rendered(tokenizer, _TURNS)


def openings(tokenizer: Any) -> list[tuple[str, str]]:
    """Return pairs of a role and a text that the template writes before a message of that role."""
    found: list[tuple[str, str]] = []
    for roles in (_TURNS, ("system", *_TURNS), (*_TURNS[:2], "tool")):
        between = _rendered(tokenizer, roles).split(_MESSAGE)
        if len(between) == len(roles) + 1:
            found += zip(roles, between, strict=False)
    return found


def _shared_ending(text: str, opening: str) -> int:
    """Return the length of the ending that two texts share, without the space around it."""
    return len(commonprefix([text[-len(opening) :][::-1], opening[::-1]]).strip())


def roles_after(text: str, known: Sequence[tuple[str, str]]) -> list[str]:
    """Return the roles whose opening ends most like `text`. There are several if they open alike."""
    fits = [(_shared_ending(text, opening), role) for role, opening in known]
    return [role for size, role in fits if size and size == max(fits)[0]]


def rendered_chat(tokenizer: Any, messages: Any) -> Any:
    """Return the prompt for a reply to these messages, or one for each of several chats."""
    if not tokenizer.chat_template:
        raise ValueError("This model has no chat template. Choose an instruct model, or leave --chat out.")
    try:
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    except TemplateError as error:
        raise ValueError(f"The model's chat template refuses these messages: {error}") from None


def any_of(tokens: Iterable[str]) -> str:
    """Return a regular expression for any of these tokens, which prefers the longest."""
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def own_text(tokenizer: Any, special: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches the template's own text, in a text between two special tokens."""
    tool = {"type": "function", "function": {"name": _MESSAGE, "description": _MESSAGE, "parameters": {}}}
    conversations = [
        _rendered(tokenizer, (*opening, *turns), **options)
        for opening in ((), ("system",))
        for turns, options in (
            (_TURNS, {}),
            (_TURNS[:2], {"add_generation_prompt": False}),
            ((*_TURNS[:2], "tool"), {"tools": [tool]}),
        )
    ]
    tokens, patterns = any_of(special), set()
    for conversation in conversations:
        for number, stretch in enumerate(re.split(tokens, conversation)):
            for place, literal in enumerate(stretch.split(_MESSAGE)):
                if any(map(str.isalpha, literal)):
                    # "user" is the template's only where it follows its special token.
                    anchor = r"\A\s*" if number and not place else ""
                    patterns.add(
                        (len(literal), anchor + re.escape(literal.lstrip()).replace(_DATE, "[^\n]*"))
                    )
    return re.compile("|".join(pattern for _, pattern in sorted(patterns, reverse=True)) or "(?!)")
