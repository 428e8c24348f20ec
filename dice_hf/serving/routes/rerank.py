"""Reranking, as Cohere, Jina, vLLM, SGLang and llama.cpp have it.

Each document is hidden after the query, so a person whom the query names is found in it.
"""

from typing import Any

from dice_hf.serving import fields
from dice_hf.serving.replies import Reply
from dice_hf.serving.requests import Route
from dice_hf.text.shapes import Place, Shape, data


def _original(reply: Reply, document: Any, place: Place) -> Any:
    """The caller's own document, in the form in which the engine gave it back."""
    sent = reply.request.body[reply.request.each or "documents"]
    original = sent[place.record["index"]] if reply.request.each else sent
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
    needs=("documents", "texts"),
    asks=False,
    each=("documents", "texts"),
    reply=_RESULT | dict.fromkeys(("results", "data"), _RESULT),
)
