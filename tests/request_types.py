"""Walks the request types of the installed `openai` and `anthropic` packages, field by field."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, NotRequired, Required, Union, get_args, get_origin

import anthropic.types as claude
import anthropic.types.beta as claude_beta
from openai.types import completion_create_params, embedding_create_params
from openai.types.beta import response_create_params as beta_response_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import input_token_count_params, response_create_params
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

TYPES = {
    "chat/completions": [chat_create_params.CompletionCreateParamsBase],
    "completions": [completion_create_params.CompletionCreateParamsBase],
    "embeddings": [embedding_create_params.EmbeddingCreateParams],
    "responses": [
        response_create_params.ResponseCreateParamsBase,
        beta_response_create_params.ResponseCreateParamsBase,
    ],
    "responses/input_tokens": [input_token_count_params.InputTokenCountParams],
    "messages": [
        claude.message_create_params.MessageCreateParamsBase,
        claude_beta.message_create_params.MessageCreateParamsBase,
    ],
    "messages/count_tokens": [claude_beta.message_count_tokens_params.MessageCountTokensParams],
}
_TAGS = ("type", "role")
_hints = cache(get_type_hints)


class Field(NamedTuple):
    path: str
    value: Any
    """The least value of the outermost type that has a string in this field."""
    is_text: bool
    """Whether the string is free, and not one of a few words."""


def _branches(kind):
    if isinstance(kind, TypeAliasType):
        return _branches(kind.__value__)
    if get_origin(kind) in (Union, UnionType, Required, NotRequired):
        return [branch for inner in get_args(kind) for branch in _branches(inner)]
    return [kind]


def _tags(record):
    """The fields by which a record's kind is known."""
    first = {name: _branches(kind)[0] for name, kind in _hints(record).items() if name in _TAGS}
    return {name: get_args(kind)[0] for name, kind in first.items() if get_origin(kind) is Literal}


def fields(kind, text, path="", around=(), seen=None):
    """Each field that can hold a string. A free one gets `text`.

    A record is walked once for each field that holds it, however many ways lead to that field.
    """
    seen = set() if seen is None else seen
    for branch in _branches(kind):
        origin = get_origin(branch)
        if branch in (str, object, Any):
            yield Field(path, text, True)
        elif origin is Literal:
            words = [word for word in get_args(branch) if isinstance(word, str)]
            yield from (Field(path, word, False) for word in words[:1])
        elif is_typeddict(branch):
            if (around, branch) in seen:
                continue
            seen.add((around, branch))
            tags = _tags(branch)
            here = path + "".join(f"<{tag}>" for tag in tags.values())
            for name, inner in _hints(branch).items():
                for one in fields(inner, text, f"{here}.{name}".lstrip("."), (branch, name), seen):
                    yield one._replace(value=tags | {name: one.value})
        elif origin and issubclass(origin, Mapping):
            for one in fields(get_args(branch)[1], text, f"{path}.*", around, seen):
                yield one._replace(value={"description": one.value})
            yield Field(f"{path}.KEY", {text: 1}, True)
        elif origin and get_args(branch)[0] is not bytes:
            for one in fields(get_args(branch)[0], text, path, around, seen):
                yield one._replace(value=[one.value])
