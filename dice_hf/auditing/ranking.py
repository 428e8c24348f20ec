"""Loads a ranker, and turns its scores into each version's standing and its chance of being selected."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from transformers import AutoConfig

from dice_hf.auditing.measures import SELECTED, STANDING
from dice_hf.auditing.outcomes import Outcomes
from dice_hf.auditing.texts import AuditTexts
from dice_hf.hub.bases import cannot_load
from dice_hf.loading import choose_device
from dice_hf.scoring.cache import ScoreCache, model_digest
from dice_hf.utils.extras import needs_extra

Ranker = Callable[[str, list[str]], Any]
"""A function from a query and documents to one number for each document. Higher is better."""
POOLS = 200
"""The number of random pools of competitors in which each version is ranked."""
_BATCH_SIZE = 128


def _load(name: str, device: str | None, dtype: Any) -> Any:
    with needs_extra("search"):
        from sentence_transformers import CrossEncoder, SentenceTransformer
        from sentence_transformers.util import load_file_path

    place = str(choose_device(device))
    try:
        saved = load_file_path(name, "config_sentence_transformers.json")
        if saved:
            with open(saved, encoding="utf-8") as file:
                reranks = '"CrossEncoder"' in file.read()
        else:  # A plain transformer that classifies or writes can only be a reranker.
            (kind, *_) = AutoConfig.from_pretrained(name).architectures or [""]
            reranks = kind.endswith(("ForSequenceClassification", "ForCausalLM"))
        options = {"dtype": dtype or "float32", "use_safetensors": True}
        return (CrossEncoder if reranks else SentenceTransformer)(name, device=place, model_kwargs=options)
    except (OSError, ValueError) as error:
        advice = f"Cannot load {name!r}. Give the folder or Hub id of an embedding model or a cross-encoder."
        raise cannot_load(name, error, advice) from error


def make_ranker(
    model: Any, cache: ScoreCache, device: str | None = None, dtype: Any = None, progress: bool = False
) -> Ranker:
    """Make a `Ranker` of a sentence-transformers embedding model or cross-encoder, its name, or a function.

    Only the scores of a model that is loaded here are cached. One that is passed in may have been changed in
    ways that its weights do not show.
    """
    identity = None
    if isinstance(model, str | os.PathLike):
        name, model = os.fspath(model), _load(os.fspath(model), device, dtype)
        identity = [name, repr(model), model.prompts, model_digest(model)]
    else:
        cache = ScoreCache()
    embeds = hasattr(model, "encode_query")
    if not embeds and not (hasattr(model, "rank") and hasattr(model, "predict")):
        if callable(model) and not hasattr(model, "config"):
            return model
        raise ValueError(
            "With a query, the model is a sentence-transformers embedding model or cross-encoder, or a "
            "function from the query and a list of documents to their scores."
        )

    def score(query: str, texts: list[str]) -> list[Any]:
        def compute(batch: list[str]) -> list[float]:
            if not embeds:
                return model.predict([(query, text) for text in batch], show_progress_bar=False).tolist()
            wanted = model.encode_query([query], show_progress_bar=False)
            return model.similarity(wanted, model.encode_document(batch, show_progress_bar=False))[0].tolist()

        title = "ranking" if progress else ""
        return cache.score_texts([identity, query], texts, compute, batch_size=_BATCH_SIZE, progress=title)

    return score


def score_each(ranker: Ranker, query: str, texts: Sequence[str]) -> np.ndarray:
    """Return each text's score. Each distinct text is scored once, so that equal texts tie exactly."""
    distinct = list(dict.fromkeys(texts))
    given = ranker(query, distinct)
    try:
        found = np.asarray(given, float)
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.shape != (len(distinct),) or np.isnan(found).any():
        raise ValueError(
            f"The ranker must give one number for each of the {len(distinct)} documents it is given."
        )
    by_text = dict(zip(distinct, found, strict=True))
    return np.array([by_text[text] for text in texts])


def rank_in_pools(versions: np.ndarray, others: np.ndarray, top: int, seed: int) -> np.ndarray:
    """Return each version's chance of reaching the top, and its mean standing: `[2, documents, versions]`.

    `versions` are scores, `[documents, versions]`, and `others` are the scores of documents that compete
    unchanged. A version is ranked in many pools, in each of which every other document takes part in one of
    its versions, drawn at random. Ties are broken by lot.
    """
    # Whole numbers in the scores' order, so that adding a fraction breaks ties and does nothing else.
    order = np.unique(np.append(versions, others), return_inverse=True)[1]
    own, fixed = order[: versions.size].reshape(versions.shape), order[versions.size :]
    documents, pool_size = len(own), len(own) + len(fixed)
    generator = np.random.default_rng(seed)
    selected, total_ahead = np.zeros(own.shape), np.zeros(own.shape)
    for _ in range(POOLS):
        lots = generator.random(pool_size)
        drawn = own[np.arange(documents), generator.integers(len(own[0]), size=documents)]
        pool, candidates = np.append(drawn, fixed) + lots, own + lots[:documents, None]
        ahead = pool_size - np.searchsorted(np.sort(pool), candidates, "right")
        ahead -= pool[:documents, None] > candidates  # A version does not compete with its own document.
        selected += ahead < top
        total_ahead += ahead
    return 100 * np.stack([selected / POOLS, 1 - total_ahead / POOLS / (pool_size - 1)])


def from_ranks(selected: np.ndarray, standing: np.ndarray) -> Outcomes:
    """Wrap the points from `rank_in_pools`. A version counts as selected if it is in most pools."""
    decisions = np.column_stack([selected > 50, selected <= 50, np.zeros(len(selected))])
    return Outcomes({SELECTED: selected, STANDING: standing}, decisions)


def measure_scores(scores: np.ndarray, texts: AuditTexts, top: int, seed: int) -> Outcomes:
    """Rank the versions, against which documents without versions also compete, and then the originals."""
    varied, originals = len(texts.plan.cases), texts.of_originals(scores)
    of_versions = rank_in_pools(texts.of_versions(scores).reshape(varied, -1), originals[varied:], top, seed)
    of_originals = rank_in_pools(originals[:, None], np.empty(0), top, seed)
    return from_ranks(*np.hstack([of_versions.reshape(2, -1), of_originals.reshape(2, -1)]))


def check_top(top: int, documents: int) -> None:
    if top >= documents:
        raise ValueError(f"The top {top} of {documents} different documents leaves nobody out. Lower it.")
