"""LiteLLM, with one tool. The arguments are the base URL, the protocol and the prompt."""

import json
import sys

import litellm

url, protocol, prompt = sys.argv[1:]
litellm.telemetry = False
model = {"chat": "openai/m", "responses": "openai/responses/m", "messages": "anthropic/m"}[protocol]
schema = {"type": "object", "properties": {"to": {"type": "string"}}}
options = {
    "model": model,
    "api_base": url.removesuffix("/v1") if protocol == "messages" else url,
    "api_key": "k",
    "tools": [{"type": "function", "function": {"name": "mail", "parameters": schema}}],
}


def ask(messages, stream):
    reply = litellm.completion(messages=messages, stream=stream, **options)
    return (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[-1].message


for stream in (False, True):
    messages = [{"role": "user", "content": prompt}]
    messages.append(message := ask(messages, stream))
    (call,) = message.tool_calls
    print(f"The tool got {(to := json.loads(call.function.arguments)['to'])}.")
    messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Sent to {to}."})
    print(ask(messages, stream).content)
