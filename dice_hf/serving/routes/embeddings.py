"""OpenAI's embeddings. Each input is hidden by itself, and the reply holds no text to restore."""

from typing import Any

from dice_hf.serving import fields
from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import PromptWalk
from dice_hf.serving.requests import Route
from dice_hf.serving.routes import chat
from dice_hf.text.shapes import Place, data


def _input(prompt: PromptWalk, text: Any, place: Place) -> Any:
    if not isinstance(text, str | None):
        advice = "Send strings. In LangChain, pass check_embedding_ctx_length=False."
        raise unreadable("input", "an input of token ids", advice)
    return data(prompt, text, place)


ROUTE = Route(
    path="embeddings",
    request={
        "input": _input,
        "messages": chat.MESSAGES,
        **fields.identifiers("encoding_format embed_dtype embedding_types input_type"),
        **fields.COMMON,
    },
    needs_one_of=("input", "messages"),
    has_purpose=False,
    batch_fields=("input",),
)
