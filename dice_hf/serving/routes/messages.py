"""Anthropic's Messages."""

from dataclasses import replace
from typing import Any

from dice_hf.serving import fields, replies, schemas, signatures
from dice_hf.serving.errors import anthropic_error
from dice_hf.serving.fields import kept, refused
from dice_hf.serving.prompt import Prompt
from dice_hf.serving.requests import Route
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Place, Shape, data, keep, within

_IDS = kept("type id name tool_use_id tool_name cache_control caller")
_QUOTED = ("cited_text", "document_title", "title", "source")


def _document(prompt: Prompt, block: Any, place: Place) -> Any:
    """Any engine reads a text block, so it stays a document only where the reply is to cite it."""
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    if source.get("type") == "content":
        prompt.documents.append(None)
        return prompt(_IDS | {"source": _IDS | {"content": _CONTENT}, "title": data}, block, place)
    text = source.get("data")
    if not (source.get("type") == "text" and isinstance(text, str)):
        text = fields.file_text(prompt, text, None, source.get("media_type"), place)
    hidden = prompt(_IDS | {"source": keep, "title": data, "context": data}, block, place)
    text = data(prompt, text, place)
    prompt.documents.append(prompt.number)
    if isinstance(hidden.get("citations"), dict) and hidden["citations"].get("enabled"):
        return hidden | {"source": {"type": "text", "media_type": "text/plain", "data": text}}
    text = "\n\n".join(str(one) for one in (hidden.get("title"), hidden.get("context"), text) if one)
    return {"type": "text", "text": text} | {key: hidden[key] for key in hidden.keys() & {"cache_control"}}


_BLOCKS: dict[str, Shape] = {}
_CONTENT = Kinds(_BLOCKS)
_BLOCKS |= {
    "text": _IDS | {"text": data, "citations": fields.dropped},
    "thinking": _IDS | {"thinking": signatures.signed_text, "signature": signatures.signature},
    "redacted_thinking": _IDS | {"data": signatures.encrypted},
    "tool_use": _IDS | {"input": fields.values},
    "tool_result": within(_IDS | {"content": _CONTENT}, role="tool"),
    "tool_reference": _IDS,
    "search_result": _IDS | {"title": data, "source": data, "content": _CONTENT},
    "document": _document,
}
_HOSTED = "Use tools that your own program runs."


def _tool(prompt: Prompt, tools: Any, place: Place) -> Any:
    """The engine's own tools would fetch text that DICE never sees."""
    for tool in tools if isinstance(tools, list) else ():
        kind = str(tool.get("type") or "custom") if isinstance(tool, dict) else "custom"
        if not kind.startswith(("custom", "bash", "text_editor", "memory")):
            refused(f"what the tool {kind!r} finds", _HOSTED)(prompt, tool, place)
    return prompt(schemas.FUNCTION, tools, place._replace(role="system"))


_REQUEST: dict[str, Shape] = {
    "tools": _tool,
    "system": within(_CONTENT, role="system"),
    "messages": fields.conversation(
        Kinds(dict.fromkeys(ROLES, {"role": keep, "content": _CONTENT}), by="role")
    ),
    "stop_sequences": fields.stops,
    "output_config": {"format": schemas.FORMAT, "effort": keep},
    "output_format": schemas.FORMAT,
    "chat_template_kwargs": within(fields.shown, aside=True),
    "mcp_servers": refused("what mcp_servers send to the engine", _HOSTED),
    "container": refused("a container that the engine keeps", _HOSTED),
    **kept("tool_choice thinking cache_control context_management inference_geo speed"),
    **fields.COMMON,
}


def _in_the_original(reply: replies.Reply, offset: Any, place: Place) -> Any:
    """A citation's place in the document that the caller sent."""
    piece = reply.request.prompts[0].documents[place.record["document_index"]]
    edits = (edit for edit in reply.hidden[0].edits if edit.piece == piece and edit.start < offset)
    return offset + sum(len(edit.original) - len(edit.text) for edit in edits)


_CITATION = {
    **dict.fromkeys(_QUOTED, replies.record),
    **dict.fromkeys(("start_char_index", "end_char_index"), _in_the_original),
}
_BLOCK: dict[str, Shape] = {
    "thinking": replies.thought,
    "signature": replies.signature,
    "data": replies.encrypted,
    "text": replies.answer,
    **dict.fromkeys(("citation", "citations"), _CITATION),
    "input": replies.record,
    "partial_json": replies.arguments,
}
_MESSAGE: dict[str, Shape] = {"content": _BLOCK, "stop_sequence": replies.stop}
_EVENTS: dict[str, Shape] = {
    "message": _MESSAGE,
    "message_start": replies.whole({"message": _MESSAGE}),
    "content_block_start": replies.whole({"content_block": _BLOCK}),
    "content_block_delta": {"delta": _BLOCK},
    **dict.fromkeys(
        ("content_block_stop", "message_delta", "message_stop"), {"type": replies.ends, "delta": _MESSAGE}
    ),
}

ROUTE = Route(
    path="messages",
    request=_REQUEST,
    needs=("messages",),
    reply=Kinds(_EVENTS, "message"),
    last_events=("message_stop",),
    error=anthropic_error,
)
COUNT = replace(ROUTE, path="messages/count_tokens", reply=keep)
