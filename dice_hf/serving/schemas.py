"""Where the text of tools and of structured output sits. A hidden schema admits the hidden reply."""

import json
from typing import Any

from dice_hf.serving.choices import choices, offered
from dice_hf.serving.errors import invalid
from dice_hf.serving.fields import CACHING, code, identifiers, values
from dice_hf.serving.prompt import Prompt
from dice_hf.text.people import squashed
from dice_hf.text.shapes import IDENTIFIER, NOTE, Leaf, Place, Shape, data, identifier, within
from dice_hf.text.units import fold

_SYNTAX = {"type", "format", "$ref", "$schema", "$id", "$anchor", "discriminator", "dependentRequired"}
_DEFINITIONS = ("$defs", "definitions")
_ALTERNATIVES = ("anyOf", "oneOf")
_DATA = ("default", "examples", "example")


def _description(prompt: Prompt, text: Any, place: Place) -> Any:
    return prompt.change(text, NOTE, place) if isinstance(text, str) else data(prompt, text, place)


def _syntax(prompt: Prompt, value: Any, place: Place) -> Any:
    """Identifiers, whose keys may be values of the user's, as those of a discriminator's mapping are."""
    if not isinstance(value, dict):
        return identifier(prompt, value, place)
    aside = place._replace(aside=True)
    return {prompt.key(key, aside): _syntax(prompt, inner, place) for key, inner in value.items()}


def _keys(prompt: Prompt, node: dict[str, Any], place: Place) -> dict[str, str]:
    """Those that are people's names, with their stand-ins."""
    listed = (node[key] for key in ("properties", "required") if isinstance(node.get(key), dict | list))
    names = dict.fromkeys(name for keys in listed for name in keys if isinstance(name, str))
    hidden = {name: prompt.key(name, place._replace(aside=True)) for name in names}
    return {name: offered(prompt, shown, name) for name, shown in hidden.items() if shown != name}


def _constants(branches: Any) -> list[Any] | None:
    """The values of alternatives that are an enum in all but name."""
    usable = isinstance(branches, list) and all(isinstance(b, dict) and "const" in b for b in branches)
    return [branch["const"] for branch in branches] if usable and len(branches) > 1 else None


def _enum(prompt: Prompt, items: list[Any], field: str, place: Place, needed: bool) -> list[Any]:
    code(prompt, [item for item in items if isinstance(item, dict | list)] or None, place)
    return choices(prompt, items, field, place, needed)


def _schema(prompt: Prompt, node: Any, place: Place, needed: bool, field: str = "value") -> Any:
    """`field` is the nearest property's name, and `needed` says that the reply must have it."""
    if isinstance(node, list):
        return [_schema(prompt, item, place, needed, field) for item in node]
    if not isinstance(node, dict):
        return prompt.setting(field, node, place, shown=True)
    keys, hidden = _keys(prompt, node, place), dict[str, Any]()
    required = node["required"] if isinstance(node.get("required"), list) else []
    for written, value in node.items():
        key = written if IDENTIFIER.fullmatch(written) else prompt.key(written, place._replace(aside=True))
        if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
            hidden[key] = {}
            for name, inner in value.items():
                shown = keys.get(name, name) if key == "properties" else prompt.identifier(name, place)
                if "$ref" in str(inner):
                    prompt.is_plain[name] = False
                prompt.is_plain.setdefault(name, True)
                inner = hidden[key][shown] = _schema(prompt, inner, place, needed and name in required, name)
                if name in keys and isinstance(inner, dict) and _repeats(inner.get("title"), name):
                    inner["title"] = shown
        elif key == "required" and required and all(isinstance(name, str) for name in required):
            hidden[key] = [keys.get(name, name) for name in required]
        elif key == "enum" and isinstance(value, list):
            hidden[key] = _enum(prompt, value, field, place, needed)
        elif key == "const":
            (hidden[key],) = _enum(prompt, [value], field, place, needed)
        elif key in _ALTERNATIVES and (constants := _constants(value)):
            options = _enum(prompt, constants, field, place, needed)
            notes = [{k: v for k, v in branch.items() if k != "const"} for branch in value]
            notes = _schema(prompt, notes, place, False, field)
            same = [note | {"const": one} for note, one in zip(notes, constants, strict=True)]
            hidden[key] = same if options == constants else [{"const": one} for one in options]
        elif key == "pattern":
            hidden[key] = code(prompt, value, place)
        elif key in _SYNTAX:
            hidden[key] = _syntax(prompt, value, place)
        elif key == "title" and _repeats(value, field):
            hidden[key] = value
        elif key == "description":
            hidden[key] = _description(prompt, value, place)
        elif key in _DATA or isinstance(value, str):
            hidden[key] = prompt.setting("value", value, place._replace(aside=True), shown=True)
        else:
            hidden[key] = _schema(prompt, value, place, needed and key == "allOf", field)
    return hidden


def _repeats(title: Any, field: str) -> bool:
    """Whether a title is only the field's own name, as libraries write it: "Max Items"."""
    return isinstance(title, str) and squashed(fold(title)) == squashed(fold(field))


def reply_schema(prompt: Prompt, value: Any, place: Place) -> Any:
    """That of the whole reply, as an object or as JSON."""
    prompt.wants_json |= bool(value)
    if not isinstance(value, str):
        return _schema(prompt, value, place._replace(aside=True), True)
    try:
        return json.dumps(reply_schema(prompt, json.loads(value), place), ensure_ascii=False)
    except (ValueError, RecursionError):
        raise invalid(place.param, f"{place.param} holds a schema that is not JSON.") from None


def _tool_schema(prompt: Prompt, value: Any, place: Place) -> Any:
    body = place.path[0].record
    choice = body.get("tool_choice") or body.get("function_call")
    choice = choice.get("function", choice) if isinstance(choice, dict) else {"type": choice}
    named = isinstance(choice, dict) and choice.get("name", ...) == place.record.get("name")
    is_forced = isinstance(choice, dict) and choice.get("type") in ("required", "any")
    only = is_forced and place.param in ("tools", "functions") and len(body[place.param]) == 1
    return _schema(prompt, value, place, named or only)


def _format_type(prompt: Prompt, value: Any, place: Place) -> Any:
    prompt.wants_json |= value in ("json_object", "json_schema") or (place.key != "type" and value is True)
    return identifier(prompt, value, place)


def _choice(prompt: Prompt, value: Any, place: Place) -> Any:
    return (
        _enum(prompt, value, "value", place, True) if isinstance(value, list) else code(prompt, value, place)
    )


FUNCTION: dict[str, Shape] = {
    **identifiers("type name allowed_callers"),
    **CACHING,
    "description": _description,
    "parameters": _tool_schema,
    "input_schema": _tool_schema,
    "output_schema": lambda prompt, value, place: _schema(prompt, value, place, False),
    "input_examples": values,
    "format": code,
}
"""The engine and the caller know a tool by its name."""


def tools(shape: Shape) -> Leaf:
    """The shape, for the definitions of tools. They count as the system's."""
    return within(shape, role="system", in_tool=True)


_FORMAT: dict[str, Shape] = {
    "type": _format_type,
    "name": identifier,
    "description": _description,
    "schema": reply_schema,
}
FORMAT = within(_FORMAT | {"json_schema": _FORMAT, "structures": code, "format": code}, aside=True)
_CONSTRAINTS: dict[str, Shape] = {
    "json": reply_schema,
    "json_object": _format_type,
    "choice": _choice,
    **dict.fromkeys(("regex", "grammar", "ebnf", "structural_tag", "whitespace_pattern"), code),
}
CONSTRAINTS = {
    **{prefix + name: shape for name, shape in _CONSTRAINTS.items() for prefix in ("", "guided_")},
    "structured_outputs": within(_CONSTRAINTS, aside=True),
    "json_schema": reply_schema,
    "response_format": FORMAT,
    "chat_template": code,
}
"""The parameters by which OpenAI, vLLM, SGLang and llama.cpp constrain a reply."""
