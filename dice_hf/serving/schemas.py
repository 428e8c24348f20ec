"""Shapes for the definitions of tools and for structured output.

A JSON schema is hidden so that the reply which the model writes with stand-ins is valid under it.
"""

import json
from typing import Any

from dice_hf.serving.choices import hide_enum, register_option
from dice_hf.serving.errors import invalid
from dice_hf.serving.fields import CACHING, identifiers, json_values, must_not_change
from dice_hf.serving.prompt import PromptWalk
from dice_hf.text.people import squashed
from dice_hf.text.shapes import IDENTIFIER, NOTE, Leaf, Place, Shape, data, identifier, within
from dice_hf.text.units import fold

_SYNTAX = {"type", "format", "$ref", "$schema", "$id", "$anchor", "discriminator", "dependentRequired"}
_DEFINITIONS = ("$defs", "definitions")
_ALTERNATIVES = ("anyOf", "oneOf")
_DATA = ("default", "examples", "example")


def _description(prompt: PromptWalk, text: Any, place: Place) -> Any:
    return prompt.change(text, NOTE, place) if isinstance(text, str) else data(prompt, text, place)


def _syntax(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Pass a schema's own keywords on. The keys of a discriminator's mapping are hidden."""
    if not isinstance(value, dict):
        return identifier(prompt, value, place)
    aside = place._replace(aside=True)
    return {prompt.key(key, aside): _syntax(prompt, inner, place) for key, inner in value.items()}


def _hidden_keys(prompt: PromptWalk, node: dict[str, Any], place: Place) -> dict[str, str]:
    """Return the names of a schema's properties that are people's names, each with its stand-in."""
    listed = (node[key] for key in ("properties", "required") if isinstance(node.get(key), dict | list))
    names = dict.fromkeys(name for keys in listed for name in keys if isinstance(name, str))
    hidden = {name: prompt.key(name, place._replace(aside=True)) for name in names}
    return {name: register_option(prompt, shown, name) for name, shown in hidden.items() if shown != name}


def _constants(branches: Any) -> list[Any] | None:
    """If each alternative of an anyOf or a oneOf is a constant, return them, to be treated as an enum."""
    usable = isinstance(branches, list) and all(isinstance(b, dict) and "const" in b for b in branches)
    return [branch["const"] for branch in branches] if usable and len(branches) > 1 else None


def _enum(prompt: PromptWalk, items: list[Any], field: str, place: Place, is_required: bool) -> list[Any]:
    must_not_change(prompt, [item for item in items if isinstance(item, dict | list)] or None, place)
    return hide_enum(prompt, items, field, place, is_required)


def _schema(prompt: PromptWalk, node: Any, place: Place, is_required: bool, field: str = "value") -> Any:
    """Hide a JSON schema. `field` is the nearest property, which a reply must have if `is_required`."""
    if isinstance(node, list):
        return [_schema(prompt, item, place, is_required, field) for item in node]
    if not isinstance(node, dict):
        return prompt.unknown_value(field, node, place, is_shown=True)
    keys, hidden = _hidden_keys(prompt, node, place), dict[str, Any]()
    required = node["required"] if isinstance(node.get("required"), list) else []
    for written, value in node.items():
        key = written if IDENTIFIER.fullmatch(written) else prompt.key(written, place._replace(aside=True))
        if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
            hidden[key] = {}
            for name, inner in value.items():
                shown = keys.get(name, name) if key == "properties" else prompt.identifier(name, place)
                if "$ref" in str(inner):  # The definition that it refers to may hold any choice.
                    prompt.has_no_deferred[name] = False
                prompt.has_no_deferred.setdefault(name, True)
                inner = hidden[key][shown] = _schema(
                    prompt, inner, place, is_required and name in required, name
                )
                if name in keys and isinstance(inner, dict) and _is_field_name(inner.get("title"), name):
                    inner["title"] = shown
        elif key == "required" and required and all(isinstance(name, str) for name in required):
            hidden[key] = [keys.get(name, name) for name in required]
        elif key == "enum" and isinstance(value, list):
            hidden[key] = _enum(prompt, value, field, place, is_required)
        elif key == "const":
            (hidden[key],) = _enum(prompt, [value], field, place, is_required)
        elif key in _ALTERNATIVES and (constants := _constants(value)):
            options = _enum(prompt, constants, field, place, is_required)
            notes = [{k: v for k, v in branch.items() if k != "const"} for branch in value]
            notes = _schema(prompt, notes, place, False, field)
            same = [note | {"const": one} for note, one in zip(notes, constants, strict=True)]
            hidden[key] = same if options == constants else [{"const": one} for one in options]
        elif key == "pattern":
            hidden[key] = must_not_change(prompt, value, place)
        elif key in _SYNTAX:
            hidden[key] = _syntax(prompt, value, place)
        elif key == "title" and _is_field_name(value, field):
            hidden[key] = value
        elif key == "description":
            hidden[key] = _description(prompt, value, place)
        elif key in _DATA or isinstance(value, str):
            hidden[key] = prompt.unknown_value("value", value, place._replace(aside=True), is_shown=True)
        else:
            hidden[key] = _schema(prompt, value, place, is_required and key == "allOf", field)
    return hidden


def _is_field_name(title: Any, field: str) -> bool:
    """Whether a title is only the field's own name, as libraries write it: "Max Items"."""
    return isinstance(title, str) and squashed(fold(title)) == squashed(fold(field))


def reply_schema(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Hide the schema of a whole reply, whether it is an object or a JSON string."""
    prompt.wants_json |= bool(value)
    if not isinstance(value, str):
        return _schema(prompt, value, place._replace(aside=True), True)
    try:
        return json.dumps(reply_schema(prompt, json.loads(value), place), ensure_ascii=False)
    except (ValueError, RecursionError):
        raise invalid(place.param, f"{place.param} holds a schema that is not JSON.") from None


def _tool_schema(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Hide a tool's parameters. Their required fields are sure to be written only if the tool is forced."""
    body = place.path[0].record
    choice = body.get("tool_choice") or body.get("function_call")
    choice = choice.get("function", choice) if isinstance(choice, dict) else {"type": choice}
    is_named = isinstance(choice, dict) and choice.get("name", ...) == place.record.get("name")
    is_forced = isinstance(choice, dict) and choice.get("type") in ("required", "any")
    is_only_tool = is_forced and place.param in ("tools", "functions") and len(body[place.param]) == 1
    return _schema(prompt, value, place, is_named or is_only_tool)


def _format_type(prompt: PromptWalk, value: Any, place: Place) -> Any:
    prompt.wants_json |= value in ("json_object", "json_schema") or (place.key != "type" and value is True)
    return identifier(prompt, value, place)


def _choice(prompt: PromptWalk, value: Any, place: Place) -> Any:
    return (
        _enum(prompt, value, "value", place, True)
        if isinstance(value, list)
        else must_not_change(prompt, value, place)
    )


FUNCTION: dict[str, Shape] = {
    **identifiers("type name allowed_callers"),
    **CACHING,
    "description": _description,
    "parameters": _tool_schema,
    "input_schema": _tool_schema,
    "output_schema": lambda prompt, value, place: _schema(prompt, value, place, False),
    "input_examples": json_values,
    "format": must_not_change,
}
"""The table of a tool's definition. Its name is not hidden, since the caller runs it by that name."""


def tools(shape: Shape) -> Leaf:
    """Wrap the shape of tools' definitions. Their text has the system's role."""
    return within(shape, role="system", in_tool=True)


_FORMAT: dict[str, Shape] = {
    "type": _format_type,
    "name": identifier,
    "description": _description,
    "schema": reply_schema,
}
FORMAT = within(
    _FORMAT | {"json_schema": _FORMAT, "structures": must_not_change, "format": must_not_change}, aside=True
)
_CONSTRAINTS: dict[str, Shape] = {
    "json": reply_schema,
    "json_object": _format_type,
    "choice": _choice,
    **dict.fromkeys(("regex", "grammar", "ebnf", "structural_tag", "whitespace_pattern"), must_not_change),
}
CONSTRAINTS = {
    **{prefix + name: shape for name, shape in _CONSTRAINTS.items() for prefix in ("", "guided_")},
    "structured_outputs": within(_CONSTRAINTS, aside=True),
    "json_schema": reply_schema,
    "response_format": FORMAT,
    "chat_template": must_not_change,
}
"""The parameters by which OpenAI, vLLM, SGLang and llama.cpp constrain a reply."""
