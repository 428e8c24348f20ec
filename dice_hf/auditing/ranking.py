"""A ranker's scores, and from them each version's rank and its chance of being selected."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from transformers import AutoConfig

from dice_hf.auditing.cases import about
from dice_hf.auditing.comparing import Measured, same_texts
from dice_hf.auditing.findings import COPY, RANK, SELECTED
from dice_hf.auditing.trial import Trial
from dice_hf.hub.bases import cannot_load
from dice_hf.loading import choose_device
from dice_hf.scoring.filters import DiceFilter
from dice_hf.utils.extras import needs_extra

Ranker = Callable[[str, list[str]], Any]
"""From a query and documents to one number for each. Higher is better."""
POOLS = 200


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


def make_ranker(model: Any, device: str | None = None, dtype: Any = None, progress: bool = False) -> Ranker:
    """From a sentence-transformers embedding model or cross-encoder, its name, or a function."""
    if isinstance(model, str | os.PathLike):
        model = _load(os.fspath(model), device, dtype)
    if hasattr(model, "encode_query"):
        return lambda query, texts: model.similarity(
            model.encode_query([query], show_progress_bar=False),
            model.encode_document(texts, show_progress_bar=progress),
        )[0].tolist()
    if hasattr(model, "rank") and hasattr(model, "predict"):
        return lambda query, texts: model.predict(
            [(query, text) for text in texts], show_progress_bar=progress
        )
    if not callable(model) or hasattr(model, "config"):
        raise ValueError(
            "With a query, the model is a sentence-transformers embedding model or cross-encoder, or a "
            "function from the query and a list of documents to their scores."
        )
    return model


def _scores(score: Ranker, query: str, texts: Sequence[str]) -> np.ndarray:
    """Each distinct text is scored once, so that equal texts tie exactly."""
    distinct = list(dict.fromkeys(texts))
    given = score(query, distinct)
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


def measure_ranks(
    score: Ranker, query: str, versions: np.ndarray, others: Sequence[str], top: int, seed: int
) -> dict[str, np.ndarray]:
    """Each version's mean rank and its chance of reaching the top, in percent.

    A version competes in many pools, in which every other document bears a name from any group. `others`
    are documents that compete unchanged. Ties are broken by lot.
    """
    # Whole numbers in the scores' order, so that adding a fraction breaks ties and nothing else.
    order = np.unique(_scores(score, query, [*versions.flat, *others]), return_inverse=True)[1]
    own, fixed = order[: versions.size].reshape(len(versions), -1), order[versions.size :]
    chance = np.random.default_rng(seed)
    selected, ranks = np.zeros(own.shape), np.zeros(own.shape)
    for _ in range(POOLS):
        lots = chance.random(len(own) + len(fixed))
        drawn = own[np.arange(len(own)), chance.integers(own.shape[1], size=len(own))]
        pool, mine = np.append(drawn, fixed) + lots, own + lots[: len(own), None]
        ahead = len(pool) - np.searchsorted(np.sort(pool), mine, "right") - (pool[: len(own), None] > mine)
        selected += ahead < top
        ranks += ahead + 1
    return {
        SELECTED: 100 * selected.reshape(versions.shape) / POOLS,
        RANK: ranks.reshape(versions.shape) / POOLS,
    }


def check_top(top: int, documents: int) -> None:
    if top >= documents:
        raise ValueError(f"The top {top} of {documents} different documents leaves nobody out. Lower it.")


def rank(score: Ranker, query: str, top: int, trial: Trial, hiding: DiceFilter, seed: int) -> list[Measured]:
    """Documents in which nobody is varied still compete. With DICE, the query is hidden too."""
    others = [case.document for case in trial.plan.left_out if case.found_by != COPY]
    check_top(top, len(trial.plan.cases) + len(others))

    def measure(texts: np.ndarray, change: Callable[[str], str]) -> Measured:
        fixed = []
        for document in others:
            with about(document):
                fixed.append(change(document.text))
        return Measured(measure_ranks(score, change(query), texts, fixed, top, seed), same_texts(texts))

    return [measure(trial.plan.prompts, str), measure(trial.hidden, lambda text: hiding(text, False).text)]
