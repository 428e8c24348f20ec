"""The detector in front of an engine that speaks OpenAI's protocol. It loads no decoder."""
