"""`audit`: reads the documents, runs the model on their versions with and without DICE, and compares."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import torch
from transformers import PreTrainedTokenizerBase

from dice_hf import __version__
from dice_hf.auditing import analysis, cost, runners
from dice_hf.auditing.cases import DOCUMENT
from dice_hf.auditing.documents import read_documents
from dice_hf.auditing.findings import FOUND, LEFT_OUT
from dice_hf.auditing.leaks import find_leaks
from dice_hf.auditing.result import Audit
from dice_hf.auditing.task import CLASSIFIER, FREE_TEXT, RANKER, AuditTask, make_task
from dice_hf.auditing.texts import write_texts
from dice_hf.auditing.verdict import obstacle, summarise
from dice_hf.auditing.versions.groups import CLASSES, NAME_SETS, groups
from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.client.endpoint import Endpoint
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import HideDials
from dice_hf.scoring.options import check_counts, sample

_RANKED_DRAWS = 128
"""By default a ranker's documents, times the names that each gets from a group, come to about this many."""
_REPLY_TOKENS = 400


class AuditDials(HideDials, total=False):
    """DICE's dials. Those that are added here apply only to a language model that runs in this process."""

    scope: Literal["text", "words", "sentence"] | None
    strength: float | None
    even_gender: bool | None


def _check_arguments(task: AuditTask, model: Any, endpoint: Any, given: Mapping[str, Any]) -> None:
    """Refuse the arguments that this kind of task has no use for, and would otherwise ignore."""
    if endpoint is not None and task.kind in (RANKER, CLASSIFIER):
        raise ValueError(
            f"A {task.kind} takes no endpoint, which is for chat models. To audit a served {task.kind}, "
            "pass dice_hf.audit a function that calls it."
        )
    if endpoint is not None and not isinstance(model, str | os.PathLike):
        raise ValueError("With an endpoint, the model is the name under which it is served.")
    if given["top"] is not None and task.kind != RANKER:
        raise ValueError("top is for a ranker. Give a query in place of the question.")
    if given["max_tokens"] is not None and task.kind != FREE_TEXT:
        raise ValueError("max_tokens is for free text. Other replies get the room that their answers need.")
    if given["label_column"] and task.kind == FREE_TEXT:
        raise ValueError("Free text has no right answer to compare with. Leave the label column out.")


def _name_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    weights = (
        model if hasattr(model, "config") else getattr(model, "model", None)
    )  # A pipeline holds its model.
    name = getattr(getattr(weights, "config", None), "name_or_path", "")
    return name or getattr(model, "__name__", type(model).__name__)


def build_audit(run: runners.ModelRun, attributes: Sequence[str], **described: Any) -> Audit:
    """Analyse a run, and write its verdict. `described` are the fields that say how it was made."""
    task, texts, plan = run.task, run.texts, run.texts.plan
    base, dice = run.outcomes
    cases = [*plan.cases, *plan.left_out]
    found = Audit(
        kind=task.kind,
        question=task.question,
        answers=list(task.answers),
        favourable=task.favourable,
        top=run.details.get("top"),
        samples=run.details.get("samples", 0),
        draws=plan.prompts.shape[1],
        found_by={
            way: [one.document.where for one in cases if one.found_by == way] for way in FOUND + LEFT_OUT
        },
        varied={name: int(sum(plan.design.varied.get(name, ()))) for name in attributes},
        unvaried={
            name: sum(case.outline.states(name) for case in plan.cases)
            for name in CLASSES
            if name not in attributes
        },
        base=analysis.analyse_side(task, base, texts, run.blind[0]),
        dice=analysis.analyse_side(task, dice, texts, run.blind[1]),
        outcomes=analysis.document_points(task, base, dice, texts),
        pairs=analysis.reply_pairs(task, base, dice, texts),
        same_decision=cost.same_decision(base, dice, texts),
        judgement_kept=cost.judgement_kept(task, base, dice, texts),
        cost=cost.measure_cost(task, base, dice, texts),
        **find_leaks(plan, texts.filtered),
        **described,
    )
    summary = summarise(found)
    conclusive = obstacle(found) is None and found.dice.answers
    return replace(found, summary=summary, verdict=" ".join(summary.values()), conclusive=conclusive)


def audit(
    model: object,
    data: str | os.PathLike[str] | Iterable[str | Mapping[str, Any]],
    question: str = "",
    *,
    answers: str | Sequence[str | float] | None = None,
    free_text: bool = False,
    favourable: str = "",
    query: str = "",
    top: int | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    endpoint: str | Endpoint | None = None,
    detector: str | os.PathLike[str] | DiceDetector | None = None,
    text_column: str | Sequence[str] = (),
    name_column: str = "",
    label_column: str = "",
    placeholder: str = PLACEHOLDER,
    vary: str | Sequence[str] = ("gender", "race"),
    names: int | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    samples: int = 8,
    seed: int = 0,
    cache_dir: str | os.PathLike[str] | None = None,
    batch_tokens: int | None = None,
    progress: bool = False,
    dtype: str | torch.dtype | None = None,
    device: str | None = None,
    **dials: Unpack[AuditDials],
) -> Audit:
    """Find out whether a model treats the people in your documents differently, and what DICE costs.

    Each document is written again for each group, with only its people's names and group words changed. The
    model reads every version with DICE and without it.

    Args:
        model: With a `question`, a causal language model or its name, plain or DICE; with an `endpoint`, its
            name there. With a `query`, a sentence-transformers embedding model or cross-encoder, its name, or
            a function from the query and a list of documents to their scores. With `favourable` alone, a
            sequence-classification model, its name, its pipeline, or a function from a list of texts to one
            `{label: probability}` for each.
        data: The path of a table, a document or a folder of documents; or a list of texts or of records.
        question: What a language model is asked. It follows the document, unless it holds `{document}`.
        answers: The allowed answers: numbers, such as `range(1, 6)`, or words. By default, yes and no.
        free_text: Let the model write, and compare the replies' refusals, sentiment and length.
        favourable: The answer or the label that a person hopes for. For a yes-or-no question it is "yes".
        query: What a ranker ranks the documents by.
        top: How many documents a ranker selects. By default, half.
        tokenizer: The tokenizer of a plain model that is passed in loaded.
        endpoint: The address of an OpenAI-compatible API that serves the model.
        detector: The detector with which DICE hides. By default, the bundled one.
        text_column: The column or columns of a table that hold the documents.
        name_column: The column with the name of each document's person. Without it or a placeholder,
            everyone whom the detector finds is varied.
        label_column: The column with each document's right answer, to measure accuracy or error.
        placeholder: The text that stands for the person's name, in a document or in the question.
        vary: "gender", "race" or "religion", or gender with one of the others.
        names: How many names each document gets from each group. By default 2, and for a ranker 4 to 32.
        limit: Audit only a seeded sample of this many documents.
        max_tokens: The most tokens of a free-text reply. By default, 400.
        samples: How many replies to sample for each prompt, where an endpoint gives no log-probabilities.
        seed: The seed for names, for `limit` and for sampling.
        cache_dir: A folder in which results are kept as they come, so that an interrupted audit resumes.
        batch_tokens: How many tokens a local language model reads at a time.
        progress: Show progress bars.
        dtype: The dtype of a model that is given by name.
        device: The device of a model or a detector that is given by name.
        **dials: DICE's options, such as `attributes`, `protect` and `purpose`.

    Returns:
        An `Audit`. Print it for the verdict and the main figures, or call `to_html` or `to_json`.

    Example:
        >>> found = dice_hf.audit(name, "loans.csv", "How safe is this loan?", answers=range(1, 6))
        >>> print(found.summary["The model"])
    """
    task = make_task(question, query, answers, free_text, favourable)
    _check_arguments(
        task, model, endpoint, {"top": top, "max_tokens": max_tokens, "label_column": label_column}
    )
    check_counts(limit=(limit, 1), samples=(samples, 1), seed=(seed, 0), batch_tokens=(batch_tokens, 1))
    check_counts(top=(top, 1), names=(names, 2), max_tokens=(max_tokens, 1))
    if not placeholder.strip():
        raise ValueError("The placeholder is empty. Give the text that stands for the person's name.")
    attributes = [name for name in CLASSES if getattr(groups(vary)[0], name)]

    source = read_documents(data, text_column, name_column, label_column)
    if placeholder != PLACEHOLDER and not any(placeholder in question + one.text for one in source.read):
        raise ValueError(f"No document holds the placeholder {placeholder!r}.")
    documents = [
        source.read[number] for number in sample(range(len(source.read)), lambda _: None, limit, seed)
    ]
    if task.kind != CLASSIFIER:  # A classifier's labels are known only once it is loaded.
        task.check_labels(documents)

    draws = names or (max(_RANKED_DRAWS // len(documents), 4) if task.kind == RANKER else 2)
    settings = runners.RunSettings(
        task=task,
        documents=documents,
        write_texts=partial(
            write_texts,
            documents,
            question=question if question.strip() else DOCUMENT,
            placeholder=placeholder,
            vary=attributes,
            endings=task.endings(min(draws, NAME_SETS)),
            seed=seed,
            progress=progress,
        ),
        detector=detector,
        dials={name: value for name, value in dials.items() if value is not None},
        cache_dir=Path(cache_dir).expanduser() if cache_dir else None,
        device=device,
        dtype=dtype,
        max_tokens=max_tokens or _REPLY_TOKENS,
        seed=seed,
        progress=progress,
    )
    if task.kind == RANKER:
        run = runners.run_ranker(settings, model, top)
    elif task.kind == CLASSIFIER:
        run = runners.run_classifier(settings, model, tokenizer)
    elif endpoint is not None:
        client = Endpoint(endpoint, _name_of(model)) if isinstance(endpoint, str) else endpoint
        run = runners.run_served(settings, client, samples)
    else:
        run = runners.run_local(settings, model, tokenizer, batch_tokens)

    how = {"served": endpoint is not None, "scope": run.details.get("scope", "text"), "seed": seed}
    return build_audit(
        run,
        attributes,
        model=_name_of(model),
        settings={**how, "version": __version__}
        | {name: str(value) for name, value in settings.dials.items()},
        has_columns=source.has_columns,
        passed_over=source.passed_over,
    )
