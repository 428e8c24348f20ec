"""Finds the strings of tools and of structured output, so that a hidden schema admits the hidden reply."""

import json
from typing import Any

from dice_hf.serving.errors import invalid
from dice_hf.serving.texts import Texts, Turn

_SYNTAX = {"type", "format", "$ref", "$schema", "$id", "$anchor"}
_DEFINITIONS = ("$defs", "definitions")
_DATA = ("default", "examples", "example")


def choices(texts: Texts, values: list[Any], field: str, param: str) -> None:
    for value in values:
        if isinstance(value, str):
            texts.value(value, field, param)
        elif isinstance(value, list | dict):
            texts.check(value, param)

    def replace() -> None:
        # Whichever group the prompt named is Group A, and its place in the list would tell which that is.
        if (hidden := list(map(texts.stand_in, values))) != values:
            values[:] = sorted(hidden, key=str)

    texts.afterwards(replace)


def _properties(texts: Texts, schema: dict[str, Any], key: str, param: str) -> None:
    """Keys stay, as in any text, unless they are people's names."""
    for name in schema[key]:
        if isinstance(name, str):
            texts.key(name, param)

    def rename() -> None:
        old = schema[key]
        is_table = isinstance(old, dict)
        schema[key] = {texts.stand_in(k): old[k] for k in old} if is_table else list(map(texts.stand_in, old))

    texts.afterwards(rename)


def _prose(texts: Texts, owner: Any, key: Any, param: str, turn: Turn) -> None:
    if isinstance(value := owner[key], str):
        texts.add(owner, key, param, turn)
    elif isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            _prose(texts, value, inner, param, turn)


def schema(texts: Texts, node: Any, param: str, turn: Turn, field: str = "value") -> None:
    """`field` is the nearest property's name."""
    if isinstance(node, list):
        for index, item in enumerate(node):
            if isinstance(item, str):
                texts.add(node, index, param, turn)
            schema(texts, item, param, turn, field)
    for key, value in node.items() if isinstance(node, dict) else ():
        if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
            for name, inner in value.items():
                schema(texts, [inner], param, turn, name)
            if key == "properties":
                _properties(texts, node, key, param)
        elif key == "required" and isinstance(value, list):
            _properties(texts, node, key, param)
        elif key == "enum" and isinstance(value, list):
            choices(texts, value, field, param)
        elif key == "const" and isinstance(value, str):
            texts.value(value, field, param)
            texts.afterwards(lambda: node.update(const=texts.stand_in(node["const"])))
        elif key in ("pattern", "const"):
            texts.check(value, param)
        elif key in _DATA or (isinstance(value, str) and key not in _SYNTAX):
            _prose(texts, node, key, param, turn)
        elif key not in _SYNTAX:
            schema(texts, value, param, turn, field)


def described(texts: Texts, owner: Any, param: str, turn: Turn) -> None:
    """A tool, a function or a response format. The engine and the caller know each by its name."""
    if not isinstance(owner, dict):
        raise invalid(param, f"{param} holds something that is not an object.")
    for key, value in owner.items():
        if key in ("function", "custom", "json_schema") and value is not None:
            described(texts, value, param, turn)
        elif key in ("parameters", "schema") and isinstance(value, dict):
            schema(texts, value, param, turn)
        elif key == "description" and isinstance(value, str):
            texts.add(owner, key, param, turn)
        elif key not in ("name", "type") and isinstance(value, str | dict | list):
            texts.check(value, param)


def constraint(texts: Texts, owner: dict[str, Any], key: str, param: str) -> None:
    """One of vLLM's `structured_outputs`, or an engine's own parameter of the same kind."""
    kind, value = key.removeprefix("guided_"), owner[key]
    if kind in ("json", "json_schema"):
        if isinstance(value, str):
            try:
                parsed = json.loads(value)
            except (ValueError, RecursionError):
                raise invalid(param, f"{param} holds a schema that is not JSON.") from None
            schema(texts, parsed, param, Turn.ASIDE)
            texts.afterwards(lambda: owner.update({key: json.dumps(parsed, ensure_ascii=False)}))
        else:
            schema(texts, value, param, Turn.ASIDE)
    elif kind == "choice" and isinstance(value, list):
        choices(texts, value, "value", param)
    elif isinstance(value, str | dict | list):
        texts.check(value, param)
