"""OpenAI's Responses."""

from dataclasses import replace
from typing import Any

from dice_hf.serving import fields, hosted, replies, schemas, sealing, signatures
from dice_hf.serving.fields import identifiers, options, refused
from dice_hf.serving.prompt import Prompt
from dice_hf.serving.requests import Route
from dice_hf.serving.routes import chat
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import DROPPED, Kinds, Place, Shape, data, identifier, keep, within

_TEXT: dict[str, Shape] = (
    chat.TEXT_PART | {"logprobs": lambda *_: [], "annotations": lambda *_: []} | signatures.SIGNED
)
_PARTS = Kinds(
    {
        **dict.fromkeys(("input_text", "output_text", "text", "refusal"), _TEXT),
        **dict.fromkeys(("summary_text", "reasoning_text"), _TEXT),
        **dict.fromkeys(("input_image", "input_audio", "input_video_reference"), fields.media),
        "input_file": fields.openai_file("input_text"),
        "encrypted_content": refused("another agent's encrypted message", "Turn sub-agents off."),
    },
    "input_text",
)

_SKILL = identifiers("name") | {"description": data, "path": data}
_ENVIRONMENT = Kinds(
    {
        "local": {"type": identifier, "skills": _SKILL},
        **dict.fromkeys(("container_auto", "container_reference"), hosted.tool),
    }
)
_WEB_SEARCH = options(f"{chat.WEB_SEARCH} filters allowed_domains search_content_types image_settings")
_SEARCHES = ("web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11")
_HOSTED = ("file_search", "code_interpreter", "mcp", "programmatic_tool_calling")
_TOOL: dict[str, Shape] = {
    **dict.fromkeys(("function", "custom", "local_shell", "apply_patch", "clock"), schemas.FUNCTION),
    "shell": schemas.FUNCTION | {"environment": _ENVIRONMENT},
    "tool_search": schemas.FUNCTION | identifiers("execution"),  # It searches only the request's own tools.
    **dict.fromkeys(_SEARCHES, hosted.search(_WEB_SEARCH)),
    **dict.fromkeys(_HOSTED, hosted.tool),
    **dict.fromkeys(("computer", "computer_use_preview", "image_generation", "video_read"), fields.media),
}
_TOOLS = schemas.tools(Kinds(_TOOL, "function"))
_TOOL["namespace"] = schemas.FUNCTION | {"tools": _TOOLS}
_NAMED = options("type name namespace server_label")
_TOOL_ENTRY: dict[str, Shape] = {"definition": _TOOLS, "reference": _NAMED}
_SETTINGS: dict[str, Shape] = {
    "text": {"format": schemas.FORMAT, "verbosity": identifier},
    "reasoning": chat.SAMPLING["reasoning"],
}


def _id(prompt: Prompt, value: Any, place: Place) -> Any:
    """The engine would ask for the reasoning that came with an item that it knows."""
    value = identifier(prompt, value, place)
    return DROPPED if prompt.lost_reasoning and place.record.get("type") != "reasoning" else value


_IDS: dict[str, Shape] = {
    "id": _id,
    **identifiers("type call_id name namespace status phase execution created_by"),
    "caller": options("type caller_id"),
    "agent": options("agent_name"),
}
_CALL: dict[str, Shape] = {
    **_IDS,
    **dict.fromkeys(("arguments", "input", "action", "operation", "results"), fields.values),
    "environment": _ENVIRONMENT,
    **signatures.SIGNED,
}
_CALLED = ("function", "custom_tool", "tool_search", "clock", "local_shell", "shell", "apply_patch")
_SAID: dict[str, Shape] = {
    **_IDS,
    "role": identifier,
    "name": fields.speaker,
    "content": _PARTS,
    **signatures.SIGNED,
}
_STORED = refused(
    "an item that the engine has stored",
    f"{hosted.WHOLE_CONVERSATION} Vercel's AI SDK does so with store: false in providerOptions.openai.",
)
_RUN_BY_THE_ENGINE = (
    "file_search_call code_interpreter_call mcp_call mcp_list_tools mcp_approval_request "
    "mcp_approval_response program program_output multi_agent_call multi_agent_call_output"
)
_MEDIA = (
    "computer_call computer_call_output image_generation_call "
    "video_read_call video_read_call_output video_metadata_call video_metadata_call_output"
)


def _message(prompt: Prompt, item: Any, place: Place) -> Any:
    """An item may leave out its type. With an id and no role, it is then a reference."""
    is_reference = item.keys() <= {"id", "type"} and "id" in item
    return prompt(_STORED if is_reference else Kinds(dict.fromkeys(ROLES, _SAID), by="role"), item, place)


_ITEMS: dict[str, Shape] = {
    "message": _message,
    "agent_message": _IDS | identifiers("author recipient") | {"content": _PARTS},
    "reasoning": within(
        signatures.block(
            _IDS | dict.fromkeys(("summary", "content"), signatures.signed_parts(_PARTS)) | signatures.SIGNED
        ),
        role="assistant",
    ),
    **{f"{tool}_call": within(_CALL, role="assistant") for tool in _CALLED},
    "web_search_call": hosted.search(within(_CALL, role="assistant")),
    **{f"{tool}_call_output": within(_IDS | {"output": data}, role="tool") for tool in _CALLED[3:]},
    **{f"{tool}_call_output": within(_IDS | {"output": _PARTS}, role="tool") for tool in _CALLED[:2]},
    **dict.fromkeys(("additional_tools", "tool_search_output"), _IDS | {"role": identifier, "tools": _TOOLS}),
    "configuration_update": {
        **_IDS,
        **_SETTINGS,
        "tools": {"replace": _TOOL_ENTRY, "add": _TOOL_ENTRY, "remove": _NAMED},
    },
    "reasoning_deadline": _IDS | identifiers("deadline reason"),
    "current_time_reminder": _IDS | identifiers("current_time"),
    "item_reference": _STORED,
    **dict.fromkeys(("compaction", "compaction_trigger"), hosted.compaction),
    **dict.fromkeys(_RUN_BY_THE_ENGINE.split(), hosted.tool),
    **dict.fromkeys(_MEDIA.split(), fields.media),
}


def _variables(prompt: Prompt, variables: Any, place: Place) -> Any:
    """Each is a text or a part. The stored prompt knows them by their names."""
    if not isinstance(variables, dict):
        return prompt.other_field(variables, place)
    return {
        prompt.identifier(name, place): (
            prompt(_PARTS, one, place) if isinstance(one, dict) else fields.values(prompt, one, place, name)
        )
        for name, one in variables.items()
    }


_LATER = refused("a reply that is fetched later", "Leave background out, and stream the reply.")
_REQUEST: dict[str, Shape] = {
    "tools": _TOOLS,
    "instructions": within(Kinds(_ITEMS, "message"), role="system"),
    "prompt": identifiers("id version") | {"variables": _variables},
    "input": within(fields.conversation(Kinds(_ITEMS, "message")), role="user"),
    **dict.fromkeys(("previous_response_id", "conversation"), hosted.state),
    "background": _LATER,
    "background_options": {"completion_window": identifier, "continuation_id": _LATER},
    "context_management": hosted.compaction,
    "multi_agent": {"enabled": hosted.tool},
    "tool_choice": chat.tool_choice(_TOOLS),
    "personality": within(fields.shown, aside=True),
    "access_programs": options("cyber"),
    "image": options("context_compression"),
    "storage_routing": {"routing_key": fields.cache_key},
    **identifiers("include truncation betas"),
    **chat.SAMPLING,
    **_SETTINGS,
}


def _request(prompt: Prompt, body: Any, place: Place) -> Any:
    """An engine stores a response unless it is told not to."""
    return prompt(_REQUEST, body, place) | ({"store": False} if prompt.hides_anyone else {})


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
    "encrypted_content": sealing.encrypted,
    **dict.fromkeys(("summary", "content"), _PART),
    "arguments": replies.arguments,
    "input": replies.tool_input,
    **dict.fromkeys(("action", "operation", "tools"), replies.record),
    **sealing.PROVIDED,
    "type": hosted.not_compaction,
}
_ECHOED = (
    *("instructions", "tools", "tool_choice", "text", "prompt"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key"),
)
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
    "response.shell_call_command.added": {"command": replies.record},
    "response.output_text.annotation.added": {"annotation": replies.CITATION},
}

ROUTE = Route(
    path="responses",
    request=_request,
    needs=("input", "prompt", "previous_response_id", "conversation"),
    reply=Kinds(_EVENTS, "response"),
    last_events=_LAST,
)
COUNT = replace(ROUTE, path="responses/input_tokens", request=_REQUEST, reply=keep)
