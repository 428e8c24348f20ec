"""Anthropic's Messages API."""

from dataclasses import replace
from typing import Any

from dice_hf.serving import fields, hosted, replies, schemas, sealing, signatures
from dice_hf.serving.errors import anthropic_error
from dice_hf.serving.fields import identifiers, nested_options
from dice_hf.serving.prompt import PromptWalk
from dice_hf.serving.requests import Route
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Place, Shape, data, each, identifier, keep, within

# The request: documents, tools, content blocks and settings.
_IDS: dict[str, Shape] = {
    **identifiers("type id name tool_use_id tool_name toolset_name status error_code"),
    **fields.CACHING,
    "caller": nested_options("type tool_id"),
}
_DOCUMENT: dict[str, Shape] = _IDS | {"title": data, "context": data}
_OFFSETS = ("start_char_index", "end_char_index")


def _document(prompt: PromptWalk, block: Any, place: Place) -> Any:
    """Hide a document. It becomes a text block, which any engine reads, unless the reply is to cite it."""
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    if source.get("type") == "content":
        prompt.documents.append(None)
        return prompt(_DOCUMENT | {"source": _IDS | {"content": _CONTENT}}, block, place)
    text = source.get("data")
    if not (source.get("type") == "text" and isinstance(text, str)):
        text = fields.file_text(prompt, text, None, source.get("media_type"), place)
    hidden = prompt(_DOCUMENT | {"source": fields.dropped}, block, place)
    text = data(prompt, text, place)
    prompt.documents.append(prompt.piece_index)
    if isinstance(hidden.get("citations"), dict) and hidden["citations"].get("enabled"):
        return hidden | {"source": {"type": "text", "media_type": "text/plain", "data": text}}
    text = "\n\n".join(str(one) for one in (hidden.get("title"), hidden.get("context"), text) if one)
    return {"type": "text", "text": text} | {key: hidden[key] for key in hidden.keys() & {"cache_control"}}


_CLIENT_TOOLS = ("custom", "bash", "text_editor", "memory", "browser_toolset", "wait", "tool_search")
"""The caller runs these tools, except for the last, which only searches the request's own tools."""
_WEB_SEARCH = hosted.web_search(
    schemas.FUNCTION
    | identifiers("allowed_domains blocked_domains response_inclusion")
    | {"user_location": nested_options("type city country region timezone")}
)


def _tool(prompt: PromptWalk, tool: Any, place: Place) -> Any:
    """Choose a tool's shape by the start of its type, since the type ends in the date of its version."""
    if isinstance(tool, list):
        return each(prompt, _tool, tool, place)
    kind = str(tool.get("type") or "custom") if isinstance(tool, dict) else "custom"
    if kind.startswith(_CLIENT_TOOLS):
        return prompt(schemas.FUNCTION, tool, place)
    others = fields.refused_media if kind.startswith("computer") else hosted.refused_tool
    return prompt(_WEB_SEARCH if kind.startswith("web_search") else others, tool, place)


_TOOL_CHANGE: dict[str, Shape] = {
    "tool": _IDS | identifiers("server_name") | {"definition": schemas.tools(_tool)},
    **_IDS,
}
_PAGE: dict[str, Shape] = (
    _IDS | identifiers("tab_id download_id page_age") | dict.fromkeys(("title", "url", "path", "error"), data)
)
_ENGINE_TOOL_BLOCKS = (
    *(f"{name}_tool_result" for name in ("web_fetch", "advisor", "mcp")),
    *(f"{name}code_execution_tool_result" for name in ("", "bash_", "text_editor_")),
    *("mcp_tool_use", "mcp_tool_listing", "container_upload"),
)
_BLOCKS: dict[str, Shape] = {}  # Blocks can hold blocks, so this is filled once `_CONTENT` refers to it.
_CONTENT = Kinds(_BLOCKS)
_BLOCKS |= {
    "text": _IDS | {"text": data, "citations": fields.dropped} | signatures.SIGNED,
    "thinking": signatures.block(_IDS | signatures.SIGNED),
    "redacted_thinking": signatures.block(_IDS | {"data": signatures.encrypted}),
    **dict.fromkeys(
        ("tool_use", "server_tool_use"), _IDS | {"input": fields.json_values} | signatures.SIGNED
    ),
    "tool_result": within(_IDS | {"content": _CONTENT}, role="tool"),
    "tool_reference": _IDS,
    **dict.fromkeys(("tool_addition", "tool_removal"), _TOOL_CHANGE),
    "tool_search_tool_result": _IDS | {"content": _IDS | {"tool_references": _IDS, "error_message": data}},
    "web_search_tool_result": hosted.web_search(_IDS | {"content": _PAGE | signatures.SIGNED}),
    "browser_state": _IDS | dict.fromkeys(("tabs", "state_changes"), _PAGE),
    "search_result": within(_DOCUMENT | {"source": data, "content": _CONTENT}, role=fields.DOCUMENT),
    "document": within(_document, role=fields.DOCUMENT),
    "fallback": _IDS | dict.fromkeys(("from", "to"), nested_options("model")) | {"trigger": fields.dropped},
    "image": fields.refused_media,
    "compaction": hosted.refused_compaction,
    **dict.fromkeys(_ENGINE_TOOL_BLOCKS, hosted.refused_tool),
}
_OUTPUT: dict[str, Shape] = {
    "format": schemas.FORMAT,
    "effort": identifier,
    "task_budget": nested_options("type"),
}
_SETTINGS: dict[str, Shape] = {
    "output_config": _OUTPUT,
    "thinking": nested_options("type display block_binding prefix_mismatch_behavior"),
    **identifiers("speed"),
}
_MESSAGE: dict[str, Shape] = identifiers("role clear_at") | {"content": _CONTENT, "output_config": _OUTPUT}
_CLEARING = nested_options("type trigger keep clear_at_least clear_tool_inputs exclude_tools")


def _context_edit(prompt: PromptWalk, edit: Any, place: Place) -> Any:
    """Allow the edits of `context_management` that only clear content. The others compact it."""
    if isinstance(edit, list):
        return each(prompt, _context_edit, edit, place)
    clears = isinstance(edit, dict) and str(edit.get("type")).startswith("clear_")
    return prompt(_CLEARING if clears else hosted.refused_compaction, edit, place)


def _fallbacks(prompt: PromptWalk, value: Any, place: Place) -> Any:
    return prompt(_SETTINGS | identifiers("model") if isinstance(value, list) else identifier, value, place)


_REQUEST: dict[str, Shape] = {
    "tools": schemas.tools(_tool),
    "system": within(_CONTENT, role="system"),
    "messages": fields.conversation(Kinds(dict.fromkeys(ROLES, _MESSAGE), by="role")),
    "stop_sequences": fields.stop_strings,
    "output_format": schemas.FORMAT,
    "chat_template_kwargs": within(fields.template_values, aside=True),
    "mcp_servers": hosted.refused_tool,
    **dict.fromkeys(("container", "thread"), hosted.refused_state),
    "resumption": Kinds({"disabled": _IDS, "enabled": hosted.refused_state}),
    "compaction": hosted.refused_compaction,
    "context_management": {"edits": _context_edit},
    "fallbacks": _fallbacks,
    "fallback_credit_token": nested_options("token mode"),
    "tool_choice": nested_options("type name"),
    "billing_policy": nested_options("type bill_to"),
    "diagnostics": nested_options("previous_message_id"),
    **identifiers("inference_geo betas workspace_id"),
    **_SETTINGS,
    **fields.COMMON,
    "model": hosted.model,
}


# The reply.
def _original_offset(reply: replies.ReplyWalk, offset: Any, place: Place) -> Any:
    """Convert a citation's offset in the hidden document to its offset in the one that the caller sent."""
    piece = reply.request.prompts[0].documents[place.record["document_index"]]
    edits = (edit for edit in reply.hidden[0].edits if edit.piece == piece and edit.start < offset)
    return offset + sum(len(edit.original) - len(edit.text) for edit in edits)


def _cited_text(reply: replies.ReplyWalk, text: Any, place: Place) -> Any:
    """Return the cited words of the caller's document. In a table, this must come before the offsets."""
    if "start_char_index" not in place.record:
        return replies.json_value(reply, text, place)
    start, end = (_original_offset(reply, place.record[name], place) for name in _OFFSETS)
    prompt = reply.request.prompts[0]
    piece = prompt.documents[place.record["document_index"]]
    return text if piece is None else prompt.pieces[piece].text[start:end]


_CITATION: dict[str, Shape] = {
    "cited_text": _cited_text,
    **dict.fromkeys(("document_title", "title", "source"), replies.json_value),
    **dict.fromkeys(_OFFSETS, _original_offset),
}
_REPLY_BLOCK: dict[str, Shape] = {
    **sealing.PROVIDER_FIELDS,
    "type": hosted.not_compaction,
    "data": sealing.encrypted,
    "text": replies.answer,
    **dict.fromkeys(("citation", "citations"), _CITATION),
    "input": replies.json_value,
    "partial_json": replies.arguments,
}
_REPLY_MESSAGE: dict[str, Shape] = {"content": _REPLY_BLOCK, "stop_sequence": replies.stop_string}
_EVENTS: dict[str, Shape] = {
    "message": _REPLY_MESSAGE,
    "message_start": replies.complete({"message": _REPLY_MESSAGE}),
    "content_block_start": replies.complete({"content_block": _REPLY_BLOCK}),
    "content_block_delta": {"delta": _REPLY_BLOCK},
    **dict.fromkeys(
        ("content_block_stop", "message_delta", "message_stop"),
        {"type": replies.ends_texts, "delta": _REPLY_MESSAGE},
    ),
}

ROUTE = Route(
    path="messages",
    request=_REQUEST,
    needs_one_of=("messages",),
    reply=Kinds(_EVENTS, "message"),
    last_events=("message_stop",),
    error=anthropic_error,
)
COUNT_TOKENS = replace(ROUTE, path="messages/count_tokens", reply=keep)
