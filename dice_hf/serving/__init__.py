"""A proxy that puts the detector in front of an engine: a server that speaks OpenAI's or Anthropic's API.

A request takes these steps, which `app` runs in order:

1. `requests` parses it. `prompt` walks its body with the table of its route (`routes`), and lists its text.
2. `batching` runs the detector on that text, with the `cache` of earlier turns.
3. `prompt` walks the body again and puts the hidden text in, and `upstream` sends it to the engine.
4. `replies` walks the engine's reply, or each event of its stream (`streams`), and puts the real names back.

To support a new field or route, start with `routes/__init__.py`.
"""
