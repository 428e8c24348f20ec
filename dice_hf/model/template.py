"""Finds the text that a chat template writes around messages: [INST], or a default system prompt."""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

# Digits, so that every word of a rendered conversation is the template's own.
_SAID, _DATE = "7170717", "8180818"
_TODAY = re.compile(r"strftime_now\([^()]*\)")
_TURNS = ("user", "assistant", "user")


def _rendered(tokenizer: Any, roles: Iterable[str], **options: Any) -> str:
    """A conversation of these roles as the template writes it, or "" if it does not allow that."""
    if not getattr(tokenizer, "chat_template", None):
        return ""
    messages = [{"role": role, "content": _SAID} for role in roles]
    try:
        template = tokenizer.get_chat_template(tools=options.get("tools"))
        options |= {"chat_template": _TODAY.sub(repr(_DATE), template), "date_string": _DATE}
        return tokenizer.apply_chat_template(
            messages, tokenize=False, **{"add_generation_prompt": True} | options
        )
    except (TemplateError, TypeError, ValueError):
        return ""


def scaffolding(tokenizer: Any) -> str:
    """A rendered conversation, with a system message if allowed, so that no default one adds words."""
    return _rendered(tokenizer, ("system", *_TURNS)) or _rendered(tokenizer, _TURNS)


def openings(tokenizer: Any) -> list[tuple[str, str]]:
    """Each role, with a text that the template writes before a message of that role."""
    found: list[tuple[str, str]] = []
    for roles in (_TURNS, ("system", *_TURNS), (*_TURNS[:2], "tool")):
        between = _rendered(tokenizer, roles).split(_SAID)
        found += zip(roles, between, strict=False) if len(between) == len(roles) + 1 else ()
    return found


def roles_after(text: str, known: Sequence[tuple[str, str]]) -> list[str]:
    """The roles whose opening ends most like `text`: a template may not tell two apart."""
    fits = [(len(commonprefix([text[: -len(o) - 1 : -1], o[::-1]]).strip()), role) for role, o in known]
    return [role for size, role in fits if size and size == max(fits)[0]]


def rendered_chat(tokenizer: Any, messages: Any) -> Any:
    """The prompt for a reply to these messages, or one for each of several chats."""
    if not tokenizer.chat_template:
        raise ValueError("This model has no chat template. Choose an instruct model, or leave --chat out.")
    try:
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    except TemplateError as error:
        raise ValueError(f"The model's chat template refuses these messages: {error}") from None


def any_of(tokens: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def own_text(tokenizer: Any, special: Iterable[str]) -> re.Pattern[str]:
    """Matches the template's text within a stretch between special tokens."""
    tool = {"type": "function", "function": {"name": _SAID, "description": _SAID, "parameters": {}}}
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
            for place, literal in enumerate(stretch.split(_SAID)):
                if any(map(str.isalpha, literal)):
                    # "user" is the template's only where it follows its special token.
                    anchor = r"\A\s*" if number and not place else ""
                    patterns.add(
                        (len(literal), anchor + re.escape(literal.lstrip()).replace(_DATE, "[^\n]*"))
                    )
    return re.compile("|".join(pattern for _, pattern in sorted(patterns, reverse=True)) or "(?!)")
