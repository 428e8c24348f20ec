"""One file for each protocol."""

from dice_hf.serving.routes import chat, completions, embeddings, messages, rerank, responses

ROUTES = (
    chat.ROUTE,
    completions.ROUTE,
    responses.ROUTE,
    responses.COUNT,
    messages.ROUTE,
    messages.COUNT,
    embeddings.ROUTE,
    rerank.ROUTE,
)
