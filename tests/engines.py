"""What an engine answers on each route, when a model thinks, speaks and calls a tool."""

from served import delta, event, streamed
from starlette.responses import JSONResponse

THOUGHT, TEXT, ARGUMENTS = "It is for Alex", "Dear Mx. Parker, thank you. Alex", '{"to": "Alex Parker"}'
USAGE = {"input_tokens": 1, "output_tokens": 2}


def _cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat(body, size):
    call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "mail", "arguments": ""}}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    if not body.get("stream"):
        call["function"]["arguments"] = ARGUMENTS
        message = {"role": "assistant", "reasoning": THOUGHT, "content": TEXT, "tool_calls": [call]}
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}
    chunks = [
        delta(role="assistant"),
        *(delta(reasoning=piece) for piece in _cut(THOUGHT, size)),
        *(delta(content=piece) for piece in _cut(TEXT, size)),
        delta(tool_calls=[call]),
        *(delta(tool_calls=[{"index": 0, "function": {"arguments": one}}]) for one in _cut(ARGUMENTS, size)),
        delta(finish_reason="tool_calls"),
    ]
    return [head | chunk for chunk in chunks]


def responses(body, size):
    summary = {"type": "summary_text", "text": THOUGHT}
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    output = [
        {"type": "reasoning", "id": "r", "summary": [summary], "encrypted_content": "secret"},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]},
        {"type": "function_call", "id": "f", "call_id": "call_1", "name": "mail", "arguments": ARGUMENTS},
    ]
    echoed = {key: body.get(key) for key in ("instructions", "tools", "model")}
    whole = {"id": "resp", "object": "response", "created_at": 1, "output": output, **echoed}
    if not body.get("stream"):
        return whole
    events = [{"type": "response.created", "response": whole | {"output": []}}]
    streams = [
        ("reasoning_summary_text", "text", THOUGHT, "summary", "reasoning_summary_part", summary),
        ("output_text", "text", TEXT, "content", "content_part", part),
        ("function_call_arguments", "arguments", ARGUMENTS, None, None, None),
    ]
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


def messages(body, size):
    blocks = [
        {"type": "thinking", "thinking": THOUGHT, "signature": "signed"},
        {"type": "text", "text": TEXT},
        {"type": "tool_use", "id": "call_1", "name": "mail", "input": {"to": "Alex Parker"}},
    ]
    end = {"stop_reason": "stop_sequence", "stop_sequence": body.get("stop_sequences", [None])[0]}
    whole = {"type": "message", "id": "m", "role": "assistant", "model": "m", "usage": USAGE}
    if not body.get("stream"):
        return whole | end | {"content": blocks}
    events = [{"type": "message_start", "message": whole | {"content": []}}]
    streams = [
        ("thinking_delta", "thinking", THOUGHT, {"thinking": "", "signature": ""}),
        ("text_delta", "text", TEXT, {"text": ""}),
        ("input_json_delta", "partial_json", ARGUMENTS, {"input": {}}),
    ]
    for index, (block, (kind, key, text, empty)) in enumerate(zip(blocks, streams, strict=True)):
        deltas = [{"type": kind, key: piece} for piece in _cut(text, size)]
        deltas += [{"type": "signature_delta", "signature": "signed"}] * (not index)
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "ping"},
            *({"type": "content_block_delta", "index": index, "delta": one} for one in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    return [*events, {"type": "message_delta", "delta": end, "usage": USAGE}, {"type": "message_stop"}]


def engine(protocol):
    """A stream's text comes in pieces of as many characters as the request's `model` says."""

    async def reply(body):
        answer = protocol(body, int(body["model"]))
        return JSONResponse(answer) if isinstance(answer, dict) else streamed(iter(map(event, answer)))

    return reply
