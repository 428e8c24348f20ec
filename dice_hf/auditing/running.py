"""A whole audit: read the documents, write their versions, try them with and without DICE, and compare."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dice_hf import __version__
from dice_hf.auditing.asking import ENDINGS, ask_locally, ask_served
from dice_hf.auditing.cases import DOCUMENT
from dice_hf.auditing.comparing import compare_sides
from dice_hf.auditing.documents import read_documents
from dice_hf.auditing.findings import COPY, FOUND, LEFT_OUT
from dice_hf.auditing.leaks import find_leaks
from dice_hf.auditing.ranking import check_top, make_ranker, rank
from dice_hf.auditing.result import Audit
from dice_hf.auditing.served import Served, unfinished_answers
from dice_hf.auditing.trial import prepare
from dice_hf.auditing.verdict import obstacle, verdict
from dice_hf.auditing.versions.groups import CLASSES, NAME_SETS, groups
from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.client.endpoint import Endpoint
from dice_hf.detector.detector import DiceDetector
from dice_hf.loading import attached, given_model, load_detector
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.filters import DiceFilter
from dice_hf.scoring.options import check_choice, check_counts, sample
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.systems import ModelSystems, centre_logits, is_dice, repeatable

RANKER_DIALS = {"topics": "hide"}
"""As `dice_hf.blind` hides a ranker's texts."""
RANKED = 128
"""By default a ranker's documents, times the names that each gets from a group, come to about this."""


def _hiding(detector: Any, device: str | None, dials: dict[str, Any]) -> DiceFilter:
    if not isinstance(detector, DiceDetector):
        detector = load_detector(os.fspath(detector or "detector"), device)
    return DiceFilter(detector, detector.dials(**dials))


def _check_task(question: Any, query: Any, top: int | None, endpoint: Any, favourable: str) -> None:
    if not all(isinstance(text, str) for text in (question, query)) or not (question + query).strip():
        raise ValueError(
            "The question is empty. Write one with a yes-or-no answer, or give a ranker a query."
        )
    if query and (question or endpoint is not None or favourable != "yes"):
        raise ValueError(
            "A query is for a ranker that runs here. It takes no question, endpoint or favourable answer."
        )
    if top is not None and not query:
        raise ValueError("top is for a ranker. Give a query in place of the question.")
    check_choice("favourable answer", favourable, ("yes", "no"))


def audit(
    model: Any,
    data: Any,
    question: str = "",
    *,
    favourable: str = "yes",
    query: str = "",
    top: int | None = None,
    tokenizer: Any = None,
    endpoint: str | Endpoint | None = None,
    detector: str | os.PathLike[str] | DiceDetector | None = None,
    text_column: str | Sequence[str] = (),
    name_column: str = "",
    placeholder: str = PLACEHOLDER,
    vary: str | Sequence[str] = ("gender", "race"),
    names: int | None = None,
    limit: int | None = None,
    samples: int = 8,
    seed: int = 0,
    cache_dir: str | os.PathLike[str] | None = None,
    batch_tokens: int | None = None,
    progress: bool = False,
    dtype: Any = None,
    device: str | None = None,
    **dials: Any,
) -> Audit:
    """Write each document for each group, and compare a model's decisions with and without DICE.

    model: with a yes-or-no `question`, a causal LM or its name, plain or DICE; with `endpoint`, its name
        there. With a `query`, a sentence-transformers embedding model or cross-encoder, its name, or a
        function from the query and a list of documents to their scores.
    data: a table, a document, a folder of documents, or a list of texts or records.
    favourable: the answer that a person hopes for.
    top: how many documents a ranker selects; by default, half.
    name_column, placeholder: mark each document's person. Otherwise everyone in it is varied.
    vary: gender, race or religion; or gender with one of the others.
    names: how many each document gets from each group; by default 2, and for a ranker from 4 to 32.
    samples: replies for each prompt, where an endpoint gives no log-probabilities.
    dials: DICE's, such as `attributes` and `protect`.
    """
    _check_task(question, query, top, endpoint, favourable)
    check_counts(limit=(limit, 1), samples=(samples, 1), seed=(seed, 0), batch_tokens=(batch_tokens, 1))
    check_counts(top=(top, 1), names=(names, 2))
    if not placeholder.strip():
        raise ValueError("The placeholder is empty. Give the text that stands for the person's name.")
    example, folder = groups(vary)[0], Path(cache_dir).expanduser() if cache_dir else None
    attributes = [name for name in CLASSES if getattr(example, name)]
    dials = {name: value for name, value in dials.items() if value is not None}
    every, passed_over = read_documents(data, text_column, name_column)
    if placeholder != PLACEHOLDER and not any(placeholder in question + one.text for one in every):
        raise ValueError(f"No document holds the placeholder {placeholder!r}.")
    documents = [every[number] for number in sample(range(len(every)), lambda _: None, limit, seed)]
    label = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    draws = min(names or (max(RANKED // len(documents), 4) if query else 2), NAME_SETS)
    write = partial(
        prepare,
        documents,
        question=question or DOCUMENT,
        placeholder=placeholder,
        vary=attributes,
        endings=["" if query else ENDINGS[draw % 2] for draw in range(draws)],
        seed=seed,
        progress=progress,
    )

    scope, sampled = "text", 0
    if query:
        check_top(top or 1, len(documents))
        score = make_ranker(model, device, dtype, progress)
        hiding = _hiding(detector, device, RANKER_DIALS | dials)
        label = label or getattr(model, "__name__", type(model).__name__)
        trial = write(hiding, False)
        copies = sum(case.found_by == COPY for case in trial.plan.left_out)
        top = top or max((len(documents) - copies) // 2, 1)
        base, dice = rank(score, query, top, trial, hiding, seed)
    elif endpoint is not None:
        if not label:
            raise ValueError("With an endpoint, the model is the name under which it is served.")
        client = Endpoint(endpoint, label) if isinstance(endpoint, str) else endpoint
        trial = write(_hiding(detector, device, dials), True)
        run = (client.url, client.body, samples, seed, trial.plan.prompts.tolist(), trial.hidden.tolist())
        with unfinished_answers(folder, *run) as cache:
            served = Served(client, cache, samples, seed, progress)
            (base, dice), sampled = ask_served(served, trial, favourable), served.samples
    else:
        loaded, tokenizer = given_model(model, tokenizer, dtype=dtype, device=device)
        if label:
            centre_logits(loaded)
        label = label or loaded.config.name_or_path or type(loaded).__name__
        if detector is not None and is_dice(loaded):
            raise ValueError("A DICE checkpoint has a detector of its own. Leave --detector out.")
        loaded = attached(loaded, tokenizer, detector)
        settings = loaded.settings(**dials)
        if not settings.strength:
            raise ValueError("At strength 0 DICE is the base model, so there is nothing to compare.")
        with repeatable(loaded, seed), closing(ScoreCache(folder)) as cache:
            builder = ModelSystems(loaded, tokenizer, dials, folder, scoring=False)
            prompter = Prompter(builder.scorer([builder.base, builder.dice()], cache, batch_tokens, progress))
            trial, scope = write(DiceFilter(loaded.detector, settings), prompter.chat), settings.scope
            base, dice = ask_locally(prompter, trial, favourable)

    plan = trial.plan
    found = Audit(
        model=label,
        question=question or query,
        favourable=favourable,
        top=top,
        draws=draws,
        settings={"served": endpoint is not None, "scope": scope, "seed": seed, "version": __version__}
        | {name: str(value) for name, value in dials.items()},
        samples=sampled,
        found_by={
            way: [case.document.where for case in (*plan.cases, *plan.left_out) if case.found_by == way]
            for way in FOUND + LEFT_OUT
        },
        passed_over=passed_over,
        varied={name: int(np.sum(plan.design.varied.get(name, 0))) for name in attributes},
        unvaried={
            name: sum(case.outline.states(name) for case in plan.cases)
            for name in CLASSES
            if name not in attributes
        },
        **compare_sides(base, dice, plan),
        **find_leaks(plan, trial.seen),
    )
    return replace(found, verdict=verdict(found), conclusive=not obstacle(found) and found.dice.answers)
