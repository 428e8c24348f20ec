"""What an engine answers on each route, when a model thinks, speaks and calls a tool."""

import json
from typing import NamedTuple

from served import delta, event, streamed
from starlette.responses import JSONResponse

THOUGHT, TEXT, ARGUMENTS = "It is for Alex", "Dear Mx. Parker, thank you. Alex", '{"to": "Alex Parker"}'
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}


class Turn(NamedTuple):
    thought: str = THOUGHT
    text: str = TEXT
    call: tuple[str, str] | None = ("mail", ARGUMENTS)
    """A tool's name and its arguments. Any that are not JSON are a custom tool's input."""
    signature: str = "signed"


USUAL = Turn()


def _cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat(body, size, turn=USUAL):
    name, arguments = turn.call or ("", "")
    call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": name, "arguments": ""}}
    call["extra_content"] = {"google": {"thought_signature": turn.signature}}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gemini-3"}
    reason = "tool_calls" if turn.call else "stop"
    if not body.get("stream"):
        call["function"]["arguments"] = arguments
        message = {"role": "assistant", "reasoning": turn.thought, "content": turn.text}
        message |= {"tool_calls": [call]} if turn.call else {}
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
    chunks = [
        delta(role="assistant"),
        *(delta(reasoning=piece) for piece in _cut(turn.thought, size)),
        *(delta(content=piece) for piece in _cut(turn.text, size)),
        *[delta(tool_calls=[call])] * bool(turn.call),
        *(delta(tool_calls=[{"index": 0, "function": {"arguments": one}}]) for one in _cut(arguments, size)),
        delta(finish_reason=reason),
    ]
    return [head | chunk for chunk in chunks]


def responses(body, size, turn=USUAL):
    summary = {"type": "summary_text", "text": turn.thought}
    part = {"type": "output_text", "text": turn.text, "annotations": []}
    output = [
        {"type": "reasoning", "id": "r", "summary": [summary], "encrypted_content": turn.signature},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]},
    ]
    tool, arguments = turn.call or ("", "")
    kind, written = ("function_call", "arguments") if arguments[:1] == "{" else ("custom_tool_call", "input")
    call = {"type": kind, "id": "f", "call_id": "call_1", "name": tool, "status": "completed"}
    output += [call | {written: arguments}] * bool(turn.call)
    echoed = {key: body.get(key) for key in ("instructions", "tools", "model")}
    whole = {"id": "resp", "object": "response", "created_at": 1, "output": output, **echoed}
    whole |= {"status": "completed", "usage": USAGE}
    if not body.get("stream"):
        return whole
    events = [{"type": "response.created", "response": whole | {"output": []}}]
    streams = [
        ("reasoning_summary_text", "text", turn.thought, "summary", "reasoning_summary_part", summary),
        ("output_text", "text", turn.text, "content", "content_part", part),
        (f"{kind}_{written}", written, arguments, None, None, None),
    ][: len(output)]
    for number, (item, (name, key, text, field, parted, own)) in enumerate(zip(output, streams, strict=True)):
        at = {"output_index": number}
        inner = at | {"item_id": item["id"]} | ({f"{field}_index": 0} if field else {})
        parts = [
            {"type": f"response.{parted}.{end}", "part": own, **inner} for end in ("added", "done") if own
        ]
        events += [
            {
                "type": "response.output_item.added",
                "item": item | ({field: []} if field else {key: ""}),
                **at,
            },
            *(one | {"part": own | {"text": ""}} for one in parts[:1]),
            *({"type": f"response.{name}.delta", "delta": piece, **inner} for piece in _cut(text, size)),
            {"type": f"response.{name}.done", key: text, **inner},
            *parts[1:],
            {"type": "response.output_item.done", "item": item, **at},
        ]
    events.append({"type": "response.completed", "response": whole})
    return [one | {"sequence_number": number} for number, one in enumerate(events)]


def messages(body, size, turn=USUAL):
    tool, arguments = turn.call or ("", "{}")
    blocks = [
        {"type": "thinking", "thinking": turn.thought, "signature": turn.signature},
        {"type": "text", "text": turn.text},
        {"type": "tool_use", "id": "call_1", "name": tool, "input": json.loads(arguments)},
    ][: 3 if turn.call else 2]
    stop = body.get("stop_sequences", [None])[0]
    reason = "stop_sequence" if stop else "tool_use" if turn.call else "end_turn"
    end = {"stop_reason": reason, "stop_sequence": stop}
    whole = {"type": "message", "id": "m", "role": "assistant", "model": "m", "usage": USAGE}
    if not body.get("stream"):
        return whole | end | {"content": blocks}
    events = [{"type": "message_start", "message": whole | {"content": []}}]
    streams = [
        ("thinking_delta", "thinking", turn.thought, {"thinking": "", "signature": ""}),
        ("text_delta", "text", turn.text, {"text": ""}),
        ("input_json_delta", "partial_json", arguments, {"input": {}}),
    ][: len(blocks)]
    for index, (block, (kind, key, text, empty)) in enumerate(zip(blocks, streams, strict=True)):
        deltas = [{"type": kind, key: piece} for piece in _cut(text, size)]
        deltas += [{"type": "signature_delta", "signature": turn.signature}] * (not index)
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "ping"},
            *({"type": "content_block_delta", "index": index, "delta": one} for one in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    return [*events, {"type": "message_delta", "delta": end, "usage": USAGE}, {"type": "message_stop"}]


PROTOCOLS = {"chat": chat, "responses": responses, "messages": messages}


def answer(protocol, body, size, turn=USUAL):
    said = protocol(body, size, turn)
    return JSONResponse(said) if isinstance(said, dict) else streamed(iter(map(event, said)))


def engine(protocol):
    """A stream's text comes in pieces of as many characters as the request's `model` says."""

    async def reply(body):
        return answer(protocol, body, int(body["model"]))

    return reply
