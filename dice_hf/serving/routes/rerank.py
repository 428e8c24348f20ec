"""Reranking, in the API that Cohere, Jina, vLLM, SGLang and llama.cpp share.

Each document is hidden after the query, so a person whom the query names is found in it.
"""

from typing import Any

from dice_hf.serving import fields
from dice_hf.serving.replies import ReplyWalk
from dice_hf.serving.requests import Route
from dice_hf.text.shapes import Place, Shape, data


def _original(reply: ReplyWalk, document: Any, place: Place) -> Any:
    """Return the caller's own document, as a string or an object, whichever the engine gave back."""
    sent = reply.request.body[reply.request.batch_field or "documents"]
    original = sent[place.record["index"]] if reply.request.batch_field else sent
    if isinstance(document, dict):
        return document | (original if isinstance(original, dict) else {"text": original})
    return document and (original.get("text") if isinstance(original, dict) else original)


_TEXT = {"text": data}
_RESULT: dict[str, Shape] = {"document": _original, "text": _original}

ROUTE = Route(
    path="rerank",
    request={
        **dict.fromkeys(("instruction", "instruct", "query", "documents", "texts"), _TEXT),
        **fields.identifiers("rank_fields"),
        **fields.COMMON,
    },
    needs_one_of=("documents", "texts"),
    has_purpose=False,
    batch_fields=("documents", "texts"),
    reply=_RESULT | dict.fromkeys(("results", "data"), _RESULT),
)
