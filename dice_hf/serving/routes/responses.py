"""OpenAI's Responses."""

from dataclasses import replace
from typing import Any

from dice_hf.serving import fields, replies, schemas, signatures
from dice_hf.serving.fields import kept, refused
from dice_hf.serving.requests import Route
from dice_hf.serving.routes import chat
from dice_hf.text import messages
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Place, Shape, data, keep, within

_STATE = "Send the whole conversation in input on each turn."
_TEXT = messages.TEXT_PART | {"logprobs": keep, "annotations": lambda *_: []}
_PARTS = Kinds(
    dict.fromkeys(("input_text", "output_text", "text", "refusal", "summary_text", "reasoning_text"), _TEXT)
    | {"input_file": fields.openai_file("input_text")},
    "input_text",
)
_IDS = kept("type id call_id name namespace status phase caller")
_CALL = _IDS | dict.fromkeys(("arguments", "input", "action", "operation"), fields.values)
_RESULT = within(_IDS | {"output": _PARTS}, role="tool")
_LOCAL = ("local_shell", "shell", "apply_patch")
_TOOLS: dict[str, Shape] = dict.fromkeys(
    ("function", "custom", *_LOCAL, "web_search", "web_search_preview"), schemas.FUNCTION | kept("filters")
)
"""The engine runs the others on files and servers of yours, whose text DICE would never see."""
_TOOLS["namespace"] = schemas.FUNCTION | {"tools": Kinds(_TOOLS)}
_ITEMS: dict[str, Shape] = {
    "message": Kinds(
        dict.fromkeys(ROLES, _IDS | {"role": keep, "name": fields.speaker, "content": _PARTS}), by="role"
    ),
    "reasoning": within(
        _IDS | {"summary": _PARTS, "content": _PARTS, "encrypted_content": signatures.encrypted},
        role="assistant",
    ),
    **{
        f"{tool}_call": within(_CALL, role="assistant")
        for tool in ("function", "custom_tool", "web_search", *_LOCAL)
    },
    **dict.fromkeys(("function_call_output", "custom_tool_call_output"), _RESULT),
    **{f"{tool}_call_output": within(_IDS | {"output": data}, role="tool") for tool in _LOCAL},
    "item_reference": refused("an item that the engine has stored", _STATE),
}


def _variables(walk: Any, variables: Any, place: Place) -> Any:
    """Each is a text or a part. The stored prompt knows them by their names."""
    if not isinstance(variables, dict):
        return walk.other_field(variables, place)
    return {
        name: walk(_PARTS, one, place) if isinstance(one, dict) else fields.values(walk, one, place, name)
        for name, one in variables.items()
    }


_REQUEST: dict[str, Shape] = {
    "tools": within(Kinds(_TOOLS), role="system"),
    "instructions": within(Kinds(_ITEMS, "message"), role="system"),
    "prompt": kept("id version") | {"variables": _variables},
    "input": within(fields.conversation(Kinds(_ITEMS, "message")), role="user"),
    "previous_response_id": refused("the turns that previous_response_id stands for", _STATE),
    "conversation": refused("a conversation that the engine keeps", _STATE),
    "background": refused("a reply that is fetched later", "Leave background out, and stream the reply."),
    "text": {"format": schemas.FORMAT, "verbosity": keep},
    **kept("tool_choice reasoning include truncation"),
    **chat.SAMPLING,
}


def _as_sent(reply: replies.Reply, value: Any, place: Place) -> Any:
    """A parameter that the engine echoes."""
    sent = reply.request.body.get(place.key, value)
    return value | sent if isinstance(value, dict) and isinstance(sent, dict) else sent


_PART = Kinds(
    {
        **dict.fromkeys(("summary_text", "reasoning_text"), {"text": replies.thought}),
        "output_text": {"text": replies.answer, "annotations": replies.CITATION},
        "refusal": {"refusal": replies.answer},
    }
)
_ITEM: dict[str, Shape] = {
    **dict.fromkeys(("summary", "content"), _PART),
    "arguments": replies.arguments,
    "input": replies.tool_input,
    **dict.fromkeys(("action", "operation"), replies.record),
    "encrypted_content": replies.encrypted,
}
_ECHOED = ("instructions", "tools", "text", "prompt", "metadata", "user", "safety_identifier")
_RESPONSE: dict[str, Shape] = {"output": _ITEM, **dict.fromkeys(_ECHOED, _as_sent)}
_STREAMED = {
    "output_text": ("text", replies.answer),
    "refusal": ("refusal", replies.answer),
    "reasoning_text": ("text", replies.thought),
    "reasoning_summary_text": ("text", replies.thought),
    "function_call_arguments": ("arguments", replies.arguments),
    "custom_tool_call_input": ("input", replies.tool_input),
    "shell_call_command": ("command", replies.tool_input),
}
_REPEATED: dict[str, Shape] = {"item": _ITEM, "part": _PART, "response": _RESPONSE}
_LAST = ("response.completed", "response.incomplete", "response.failed")
_PARTED = ("output_item", "content_part", "reasoning_summary_part")
_EVENTS: dict[str, Shape] = {
    "response": _RESPONSE,
    **{f"response.{name}.delta": {"delta": shape} for name, (_, shape) in _STREAMED.items()},
    **{
        f"response.{name}.done": replies.whole({"type": replies.ends, key: shape})
        for name, (key, shape) in _STREAMED.items()
    },
    **{
        f"response.{name}": replies.whole(_REPEATED)
        for name in ("created", "queued", "in_progress", *(f"{name}.added" for name in _PARTED))
    },
    **dict.fromkeys(
        (*_LAST, *(f"response.{name}.done" for name in _PARTED)),
        replies.whole({"type": replies.ends, **_REPEATED}),
    ),
    "response.output_text.annotation.added": {"annotation": replies.CITATION},
}

ROUTE = Route(
    path="responses",
    request=_REQUEST,
    needs=("input", "prompt", "previous_response_id", "conversation"),
    reply=Kinds(_EVENTS, "response"),
    last_events=_LAST,
)
COUNT = replace(ROUTE, path="responses/input_tokens", reply=keep)
