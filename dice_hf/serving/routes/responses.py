"""OpenAI's Responses API."""

from dataclasses import replace
from typing import Any

from dice_hf.serving import fields, hosted, replies, schemas, sealing, signatures
from dice_hf.serving.fields import identifiers, nested_options, refused
from dice_hf.serving.prompt import PromptWalk
from dice_hf.serving.requests import Route
from dice_hf.serving.routes import chat
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import DROPPED, Kinds, Place, Shape, data, identifier, keep, within

# The request: the parts of a message, tools, input items and settings.
_TEXT: dict[str, Shape] = (
    chat.TEXT_PART | {"logprobs": lambda *_: [], "annotations": lambda *_: []} | signatures.SIGNED
)
_PARTS = Kinds(
    {
        **dict.fromkeys(("input_text", "output_text", "text", "refusal"), _TEXT),
        **dict.fromkeys(("summary_text", "reasoning_text"), _TEXT),
        **dict.fromkeys(("input_image", "input_audio", "input_video_reference"), fields.refused_media),
        "input_file": fields.openai_file("input_text"),
        "encrypted_content": refused("another agent's encrypted message", "Turn sub-agents off."),
    },
    "input_text",
)

_SKILL = identifiers("name") | {"description": data, "path": data}
_ENVIRONMENT = Kinds(
    {
        "local": {"type": identifier, "skills": _SKILL},
        **dict.fromkeys(("container_auto", "container_reference"), hosted.refused_tool),
    }
)
_WEB_SEARCH = nested_options(
    f"{chat.WEB_SEARCH_FIELDS} filters allowed_domains search_content_types image_settings"
)
_SEARCHES = ("web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11")
_ENGINE_TOOLS = ("file_search", "code_interpreter", "mcp", "programmatic_tool_calling")
_TOOL: dict[str, Shape] = {
    **dict.fromkeys(("function", "custom", "local_shell", "apply_patch", "clock"), schemas.FUNCTION),
    "shell": schemas.FUNCTION | {"environment": _ENVIRONMENT},
    "tool_search": schemas.FUNCTION | identifiers("execution"),  # It searches only the request's own tools.
    **dict.fromkeys(_SEARCHES, hosted.web_search(_WEB_SEARCH)),
    **dict.fromkeys(_ENGINE_TOOLS, hosted.refused_tool),
    **dict.fromkeys(
        ("computer", "computer_use_preview", "image_generation", "video_read"), fields.refused_media
    ),
}
_TOOLS = schemas.tools(Kinds(_TOOL, "function"))
_TOOL["namespace"] = schemas.FUNCTION | {"tools": _TOOLS}
_TOOL_NAME = nested_options("type name namespace server_label")
_TOOL_ENTRY: dict[str, Shape] = {"definition": _TOOLS, "reference": _TOOL_NAME}
_SETTINGS: dict[str, Shape] = {
    "text": {"format": schemas.FORMAT, "verbosity": identifier},
    "reasoning": chat.SETTINGS["reasoning"],
}


def _id(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Drop an item's id if reasoning was dropped, since the engine would ask for the item's reasoning."""
    value = identifier(prompt, value, place)
    return DROPPED if prompt.dropped_reasoning and place.record.get("type") != "reasoning" else value


_IDS: dict[str, Shape] = {
    "id": _id,
    **identifiers("type call_id name namespace status phase execution created_by"),
    "caller": nested_options("type caller_id"),
    "agent": nested_options("agent_name"),
}
_CALL: dict[str, Shape] = {
    **_IDS,
    **dict.fromkeys(("arguments", "input", "action", "operation", "results"), fields.json_values),
    "environment": _ENVIRONMENT,
    **signatures.SIGNED,
}
_TOOLS_WITH_PARTS = ("function", "custom_tool")
_TOOLS_WITH_DATA = ("clock", "local_shell", "shell", "apply_patch")
_CALLED_TOOLS = (*_TOOLS_WITH_PARTS, "tool_search", *_TOOLS_WITH_DATA)
"""The kinds of tool whose calls may be among the input. They differ in what their output holds."""
_MESSAGE: dict[str, Shape] = {
    **_IDS,
    "role": identifier,
    "name": fields.speaker,
    "content": _PARTS,
    **signatures.SIGNED,
}
_STORED_ITEM = refused(
    "an item that the engine has stored",
    f"{hosted.WHOLE_CONVERSATION} Vercel's AI SDK does so with store: false in providerOptions.openai.",
)
_RUN_BY_THE_ENGINE = (
    "file_search_call code_interpreter_call mcp_call mcp_list_tools mcp_approval_request "
    "mcp_approval_response program program_output multi_agent_call multi_agent_call_output"
)
_MEDIA_ITEMS = (
    "computer_call computer_call_output image_generation_call "
    "video_read_call video_read_call_output video_metadata_call video_metadata_call_output"
)


def _message(prompt: PromptWalk, item: Any, place: Place) -> Any:
    """Hide a message. An item with an id and nothing else refers to a stored one, and is refused."""
    is_reference = item.keys() <= {"id", "type"} and "id" in item
    return prompt(
        _STORED_ITEM if is_reference else Kinds(dict.fromkeys(ROLES, _MESSAGE), by="role"), item, place
    )


_ITEMS: dict[str, Shape] = {
    "message": _message,
    "agent_message": _IDS | identifiers("author recipient") | {"content": _PARTS},
    "reasoning": within(
        signatures.block(
            _IDS | dict.fromkeys(("summary", "content"), signatures.signed_parts(_PARTS)) | signatures.SIGNED
        ),
        role="assistant",
    ),
    **{f"{tool}_call": within(_CALL, role="assistant") for tool in _CALLED_TOOLS},
    "web_search_call": hosted.web_search(within(_CALL, role="assistant")),
    **{f"{tool}_call_output": within(_IDS | {"output": data}, role="tool") for tool in _TOOLS_WITH_DATA},
    **{f"{tool}_call_output": within(_IDS | {"output": _PARTS}, role="tool") for tool in _TOOLS_WITH_PARTS},
    **dict.fromkeys(("additional_tools", "tool_search_output"), _IDS | {"role": identifier, "tools": _TOOLS}),
    "configuration_update": {
        **_IDS,
        **_SETTINGS,
        "tools": {"replace": _TOOL_ENTRY, "add": _TOOL_ENTRY, "remove": _TOOL_NAME},
    },
    "reasoning_deadline": _IDS | identifiers("deadline reason"),
    "current_time_reminder": _IDS | identifiers("current_time"),
    "item_reference": _STORED_ITEM,
    **dict.fromkeys(("compaction", "compaction_trigger"), hosted.refused_compaction),
    **dict.fromkeys(_RUN_BY_THE_ENGINE.split(), hosted.refused_tool),
    **dict.fromkeys(_MEDIA_ITEMS.split(), fields.refused_media),
}


def _variables(prompt: PromptWalk, variables: Any, place: Place) -> Any:
    """Hide the variables of a stored prompt. Each is a text or a part, and their names must not change."""
    if not isinstance(variables, dict):
        return prompt.other_field(variables, place)
    return {
        prompt.identifier(name, place): (
            prompt(_PARTS, one, place)
            if isinstance(one, dict)
            else fields.json_values(prompt, one, place, name)
        )
        for name, one in variables.items()
    }


_BACKGROUND = refused("a reply that is fetched later", "Leave background out, and stream the reply.")
_REQUEST: dict[str, Shape] = {
    "tools": _TOOLS,
    "instructions": within(Kinds(_ITEMS, "message"), role="system"),
    "prompt": identifiers("id version") | {"variables": _variables},
    "input": within(fields.conversation(Kinds(_ITEMS, "message")), role="user"),
    **dict.fromkeys(("previous_response_id", "conversation"), hosted.refused_state),
    "background": _BACKGROUND,
    "background_options": {"completion_window": identifier, "continuation_id": _BACKGROUND},
    "context_management": hosted.refused_compaction,
    "multi_agent": {"enabled": hosted.refused_tool},
    "tool_choice": chat.tool_choice(_TOOLS),
    "personality": within(fields.template_values, aside=True),
    "access_programs": nested_options("cyber"),
    "image": nested_options("context_compression"),
    "storage_routing": {"routing_key": fields.cache_key},
    **identifiers("include truncation betas"),
    **chat.SETTINGS,
    **_SETTINGS,
}


def _request(prompt: PromptWalk, body: Any, place: Place) -> Any:
    """Hide a request. If anyone is hidden, add `store: false`, since the default is to store the response."""
    return prompt(_REQUEST, body, place) | ({"store": False} if prompt.hides_anyone else {})


# The reply.
def _as_sent(reply: replies.ReplyWalk, value: Any, place: Place) -> Any:
    """Replace a parameter that the engine echoes with what the caller sent."""
    sent = reply.request.body.get(place.key, value)
    return value | sent if isinstance(value, dict) and isinstance(sent, dict) else sent


_REPLY_PART = Kinds(
    {
        **dict.fromkeys(("summary_text", "reasoning_text"), {"text": replies.thought}),
        "output_text": {"text": replies.answer, "annotations": replies.CITATION},
        "refusal": {"refusal": replies.answer},
    }
)
_REPLY_ITEM: dict[str, Shape] = {
    "encrypted_content": sealing.encrypted,
    **dict.fromkeys(("summary", "content"), _REPLY_PART),
    "arguments": replies.arguments,
    "input": replies.tool_input,
    **dict.fromkeys(("action", "operation", "tools"), replies.json_value),
    **sealing.PROVIDER_FIELDS,
    "type": hosted.not_compaction,
}
_ECHOED = (
    *("instructions", "tools", "tool_choice", "text", "prompt"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key"),
)
_RESPONSE: dict[str, Shape] = {"output": _REPLY_ITEM, **dict.fromkeys(_ECHOED, _as_sent)}
_STREAMED = {
    "output_text": ("text", replies.answer),
    "refusal": ("refusal", replies.answer),
    "reasoning_text": ("text", replies.thought),
    "reasoning_summary_text": ("text", replies.thought),
    "function_call_arguments": ("arguments", replies.arguments),
    "custom_tool_call_input": ("input", replies.tool_input),
    "shell_call_command": ("command", replies.tool_input),
}
"""Each text that is streamed in `.delta` events, with the field that holds it in its `.done` event."""
_REPEATED: dict[str, Shape] = {"item": _REPLY_ITEM, "part": _REPLY_PART, "response": _RESPONSE}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ADDED_AND_DONE = ("output_item", "content_part", "reasoning_summary_part")
_EVENTS: dict[str, Shape] = {
    "response": _RESPONSE,
    **{f"response.{name}.delta": {"delta": shape} for name, (_, shape) in _STREAMED.items()},
    **{
        f"response.{name}.done": replies.complete({"type": replies.ends_texts, key: shape})
        for name, (key, shape) in _STREAMED.items()
    },
    **{
        f"response.{name}": replies.complete(_REPEATED)
        for name in ("created", "queued", "in_progress", *(f"{name}.added" for name in _ADDED_AND_DONE))
    },
    **dict.fromkeys(
        (*_LAST_EVENTS, *(f"response.{name}.done" for name in _ADDED_AND_DONE)),
        replies.complete({"type": replies.ends_texts, **_REPEATED}),
    ),
    "response.shell_call_command.added": {"command": replies.json_value},
    "response.output_text.annotation.added": {"annotation": replies.CITATION},
}

ROUTE = Route(
    path="responses",
    request=_request,
    needs_one_of=("input", "prompt", "previous_response_id", "conversation"),
    reply=Kinds(_EVENTS, "response"),
    last_events=_LAST_EVENTS,
)
COUNT_TOKENS = replace(ROUTE, path="responses/input_tokens", request=_REQUEST, reply=keep)
