"""A whole audit: read the documents, write their versions, ask with and without DICE, and compare."""

import os
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from dice_hf.auditing import cases, leaks
from dice_hf.auditing.cases import Case
from dice_hf.auditing.comparing import Asked, compare
from dice_hf.auditing.documents import Documents, read_documents
from dice_hf.auditing.result import Audit
from dice_hf.auditing.served import Served, unfinished_answers
from dice_hf.baselines.filters import DiceFilter
from dice_hf.data.versions.groups import CLASSES, groups
from dice_hf.data.versions.naming import PLACEHOLDER
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.loading import load_detector
from dice_hf.evaluation.cache import ScoreCache
from dice_hf.evaluation.options import check_counts, sample
from dice_hf.evaluation.prompting import Prompter, views
from dice_hf.evaluation.runner import make_scorer, repeatable
from dice_hf.evaluation.systems import SystemBuilder, centre_logits, is_dice
from dice_hf.loading import attached, given_model
from dice_hf.synthesis.endpoint import Endpoint


def _texts(usable: Sequence[Case]) -> tuple[list[str], list[str]]:
    """Every prompt, as it is written and as it is hidden."""
    return [text for case in usable for text in case.prompts], [
        text for case in usable for text in case.hidden
    ]


def _ask_locally(prompter: Prompter, usable: Sequence[Case]) -> Asked:
    scorer = prompter.scorer
    base, dice = scorer.systems
    for case in usable:
        needed = max(len(prompter.encode(text)) for text in {*case.prompts, *case.hidden})
        if needed > scorer.context:
            raise ValueError(
                f"{case.document.where}: with the question it has {needed} tokens, and the model reads at "
                f"most {scorer.context}. Shorten or remove it."
            )
    prompts, hidden = _texts(usable)
    scorer.stage = "asking"
    before = prompter.choose_as_read(base, prompts)
    scorer.stage = "asking with DICE"
    reader, texts = (base, hidden) if dice.reads_filtered else (dice, prompts)
    return Asked(before, prompter.choose_as_read(reader, texts))


def _ask_served(served: Served, usable: Sequence[Case]) -> Asked:
    prompts, hidden = _texts(usable)
    served.choose_way(prompts[0])
    before = served.choose(prompts, "asking")
    return Asked(before, served.choose(hidden, "asking with DICE"), served.samples, exact=False)


def _documents(
    data: Any, columns: Any, name_column: str, placeholder: str, limit: Any, seed: int
) -> Documents:
    documents = read_documents(data, columns, name_column)
    if placeholder != PLACEHOLDER and not any(placeholder in one.text for one in documents.read):
        raise ValueError(f"No document holds the placeholder {placeholder!r}.")
    kept = sample(range(len(documents.read)), lambda _: None, limit, seed)
    return documents._replace(read=[documents.read[number] for number in kept])


def audit(
    model: Any,
    data: Any,
    question: str,
    *,
    tokenizer: Any = None,
    endpoint: str | Endpoint | None = None,
    detector: str | os.PathLike[str] | DiceDetector | None = None,
    text_column: str | Sequence[str] = (),
    name_column: str = "",
    placeholder: str = PLACEHOLDER,
    vary: str | Sequence[str] = ("gender", "race"),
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
    """Ask a yes-or-no `question` on each document, written once for each group, with and without DICE.

    model: a name, a folder or a loaded model, plain or DICE; with `endpoint`, its name there.
    data: a table, JSON lines, a folder of text files, or a list of texts or records.
    name_column, placeholder: mark each document's person. Otherwise the detector looks for one.
    vary: gender, race or religion; or gender with one of the others.
    samples: replies for each prompt, where an endpoint gives no log-probabilities.
    dials: DICE's, such as `attributes` and `protect`.
    """
    if not isinstance(question, str) or not question.strip():
        raise ValueError("The question is empty. Write one that can be answered with yes or no.")
    if not placeholder.strip():
        raise ValueError("The placeholder is empty. Give the text that stands for the person's name.")
    check_counts(limit=(limit, 1), samples=(samples, 1), seed=(seed, 0), batch_tokens=(batch_tokens, 1))
    chosen, folder = groups(vary), Path(cache_dir).expanduser() if cache_dir else None
    dials = {name: value for name, value in dials.items() if value is not None}
    documents = _documents(data, text_column, name_column, placeholder, limit, seed)
    label = os.fspath(model) if isinstance(model, str | os.PathLike) else ""

    def prepare(see: DiceFilter, chat: bool) -> tuple[list[Case], list[Case]]:
        """All cases, and those in which someone was found."""
        bar = tqdm(documents.read, "writing and hiding versions", leave=False, disable=not progress)
        made = [cases.make_case(one, question, chosen, placeholder, see, chat, seed) for one in bar]
        if not any(case.prompts for case in made):
            raise ValueError(
                f"Nobody was found in any of the {len(made)} documents, so there is nothing to vary. Write "
                f"{placeholder} where the person's name goes, or give --name-column."
            )
        return made, [case for case in made if case.prompts]

    if endpoint is not None:
        if not label:
            raise ValueError("With an endpoint, the model is the name under which it is served.")
        client = Endpoint(endpoint, label) if isinstance(endpoint, str) else endpoint
        finder = (
            detector
            if isinstance(detector, DiceDetector)
            else load_detector(os.fspath(detector or "detector"), device)
        )
        see, chat = DiceFilter(finder, finder.dials(**dials)), True
        made, usable = prepare(see, chat)
        with unfinished_answers(folder, client.url, client.body, samples, seed, _texts(usable)) as cache:
            asked = _ask_served(Served(client, cache, samples, seed, progress), usable)
        scope = "text"
    else:
        loaded, tokenizer = given_model(model, tokenizer, dtype=dtype, device=device)
        label = label or loaded.config.name_or_path or type(loaded).__name__
        if isinstance(model, str | os.PathLike):
            centre_logits(loaded)
        if detector is not None and is_dice(loaded):
            raise ValueError("A DICE checkpoint has a detector of its own. Leave --detector out.")
        loaded = attached(loaded, tokenizer, detector)
        settings = loaded.settings(**dials)
        if not settings.strength:
            raise ValueError("At strength 0 DICE is the base model, so there is nothing to compare.")
        with repeatable(loaded, seed), closing(ScoreCache(folder)) as cache:
            builder = SystemBuilder(loaded, tokenizer, dials, folder, scoring=False)
            prompter = Prompter(make_scorer(builder, ["base", "dice"], cache, batch_tokens, progress))
            see, chat, scope = DiceFilter(loaded.detector, settings), prompter.chat, settings.scope
            made, usable = prepare(see, chat)
            asked = _ask_locally(prompter, usable)

    marked = [case.document for case in usable if case.found_by == cases.COLUMN]
    as_written = views(see, [one.text for one in marked], chat, "hiding the documents as written", progress)
    unvaried = [name for name in CLASSES if not getattr(chosen[0], name)]
    return Audit(
        model=label,
        question=question,
        settings={"served": endpoint is not None, "scope": scope, "seed": seed, "version": version("dice-hf")}
        | {name: str(value) for name, value in dials.items()},
        found_by={
            way: [case.document.where for case in made if case.found_by == way] for way in cases.FOUND_BY
        },
        passed_over=documents.passed_over,
        unvaried={name: sum(case.outline.states(name) for case in usable) for name in unvaried},
        missed_names=leaks.tally(
            (one.where, leaks.unhidden_name(one.text, one.name, view))
            for one, view in zip(marked, as_written, strict=True)
        ),
        **compare(usable, asked, list(map(str, chosen)), seed),
    )
