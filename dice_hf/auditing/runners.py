"""Runs each sort of model on an audit's prompts, without DICE and then with it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dice_hf.auditing.asking import are_identical, ask_locally
from dice_hf.auditing.documents import Document
from dice_hf.auditing.free_text import ReplyJudges, measure_free_text
from dice_hf.auditing.outcomes import Outcomes, from_chances, from_replies
from dice_hf.auditing.ranking import check_top, make_ranker, measure_scores, score_each
from dice_hf.auditing.served import ServedModel, cache_until_done
from dice_hf.auditing.task import FREE_TEXT, AuditTask
from dice_hf.auditing.texts import AuditTexts
from dice_hf.client.endpoint import Endpoint
from dice_hf.detector.detector import DiceDetector
from dice_hf.loading import attached, given_model, load_detector
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.classifiers import TextClassifier
from dice_hf.scoring.filters import DiceFilter
from dice_hf.scoring.prompting import ModelReply, Prompter
from dice_hf.scoring.systems import ModelSystems, centre_logits, is_dice, repeatable

BLIND_DIALS = {"topics": "hide"}
"""How `dice_hf.blind` hides the texts of a classifier or a ranker, and so how their audit does."""
_STAGES = ("asking", "asking with DICE")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The arguments of `audit` that a runner needs. `audit` describes them."""

    task: AuditTask
    documents: Sequence[Document]
    write_texts: Callable[..., AuditTexts]
    """`texts.write_texts`, with the documents and the user's options filled in."""
    detector: str | os.PathLike[str] | DiceDetector | None
    dials: Mapping[str, Any]
    cache_dir: Path | None
    device: str | None
    dtype: Any
    max_tokens: int
    seed: int
    progress: bool

    def dice_filter(self, **defaults: Any) -> DiceFilter:
        detector = self.detector
        if not isinstance(detector, DiceDetector):
            detector = load_detector(os.fspath(detector or "detector"), self.device)
        return DiceFilter(detector, detector.dials(**{**defaults, **self.dials}))

    def load_judges(self, hiding: DiceFilter) -> ReplyJudges | None:
        """Load free text's judges before the model is asked, so that a failure costs no replies."""
        return ReplyJudges(hiding.detector.device) if self.task.kind == FREE_TEXT else None


@dataclass(frozen=True)
class ModelRun:
    """What a model did. `outcomes` and `blind` have two items each: without DICE, and with it."""

    task: AuditTask
    texts: AuditTexts
    outcomes: Sequence[Outcomes]
    blind: Sequence[np.ndarray]
    """For each document that has versions, whether every group is sure to get the same."""
    details: dict[str, Any] = field(default_factory=dict)
    """Any of `top`, `samples` and `scope`, which only running the model settles."""


def _same_texts(texts: AuditTexts) -> list[np.ndarray]:
    return [texts.same_for_all_groups(side) for side in (texts.prompts, texts.hidden)]


def _measure_replies(
    settings: RunSettings,
    hiding: DiceFilter,
    judges: ReplyJudges | None,
    texts: AuditTexts,
    replies: Sequence[Sequence[Sequence[ModelReply]]],
    restore: bool = True,
) -> list[Outcomes]:
    """Measure a language model's replies, which are indexed by side, by prompt and by sample."""
    if judges is None:
        return [from_replies(settings.task, side) for side in replies]
    single = [[samples[0] for samples in side] for side in replies]
    base, dice = measure_free_text(judges, hiding.detector, texts, single, settings.progress)
    if restore:  # The report shows each reply as the user would get it.
        pairs = zip(texts.prompts, dice.replies, strict=True)
        dice = replace(dice, replies=[texts.filtered[prompt].restore(reply) for prompt, reply in pairs])
    return [base, dice]


def run_local(settings: RunSettings, model: Any, tokenizer: Any, batch_tokens: int | None) -> ModelRun:
    """Run a causal language model in this process. A DICE checkpoint runs in its own scope."""
    loaded, tokenizer = given_model(model, tokenizer, dtype=settings.dtype, device=settings.device)
    if isinstance(model, str | os.PathLike):
        centre_logits(loaded)
    if settings.detector is not None and is_dice(loaded):
        raise ValueError("A DICE checkpoint has a detector of its own. Leave --detector out.")
    loaded = attached(loaded, tokenizer, settings.detector)
    dials = loaded.settings(**settings.dials)
    if not dials.strength:
        raise ValueError("At strength 0 DICE is the base model, so there is nothing to compare.")
    hiding = DiceFilter(loaded.detector, dials, dials.keep_references)
    judges = settings.load_judges(hiding)

    with repeatable(loaded, settings.seed), closing(ScoreCache(settings.cache_dir)) as cache:
        systems = ModelSystems(loaded, tokenizer, dict(settings.dials), settings.cache_dir, scoring=False)
        base, dice = systems.base, systems.dice()
        prompter = Prompter(systems.scorer([base, dice], cache, batch_tokens, settings.progress))
        texts = settings.write_texts(hiding, prompter.chat)
        # In text scope, DICE is the base model reading the hidden text. The other scopes work inside it.
        sides = [
            (base, texts.prompts),
            (base, texts.hidden) if dice.reads_filtered else (dice, texts.prompts),
        ]
        replies = []
        for stage, (system, prompts) in zip(_STAGES, sides, strict=True):
            prompter.scorer.stage = stage
            found = ask_locally(prompter, system, settings.task, texts.places(prompts), settings.max_tokens)
            replies.append([found[prompt] for prompt in prompts])

    indices = texts.of_versions(np.arange(len(texts.prompts)))
    blind = [
        np.array([all(are_identical([side[n][0] for n in draw]) for draw in draws) for draws in indices])
        for side in replies
    ]
    outcomes = _measure_replies(settings, hiding, judges, texts, replies, restore=dice.reads_filtered)
    return ModelRun(settings.task, texts, outcomes, blind, {"scope": dials.scope})


def run_served(settings: RunSettings, endpoint: Endpoint, samples: int) -> ModelRun:
    """Run a language model behind an OpenAI-compatible API."""
    hiding = settings.dice_filter()
    judges = settings.load_judges(hiding)
    texts = settings.write_texts(hiding, True, real_names=False)  # The server may be someone else's.
    sides = (texts.prompts, texts.hidden)
    identity = (endpoint.url, endpoint.body, samples, settings.max_tokens, settings.seed, sides)
    with cache_until_done(settings.cache_dir, *identity) as cache:
        served = ServedModel(endpoint, settings.task, cache, settings.seed, settings.progress)
        plan = served.plan_requests(min(texts.prompts, key=len), samples, settings.max_tokens)
        replies = []
        for stage, prompts in zip(_STAGES, sides, strict=True):
            found = served.replies(plan, texts.places(prompts), stage)
            replies.append([found[prompt] for prompt in prompts])
        outcomes = _measure_replies(settings, hiding, judges, texts, replies)
    # Samples, and probabilities that stop at the likeliest few, can agree by chance. So texts are compared.
    return ModelRun(settings.task, texts, outcomes, _same_texts(texts), {"samples": plan.samples})


def run_classifier(settings: RunSettings, model: Any, tokenizer: Any) -> ModelRun:
    """Run a sequence-classification model, or a function that stands for one."""
    classifier = TextClassifier(model, tokenizer, device=settings.device, dtype=settings.dtype)
    task = settings.task.with_labels(classifier.labels, classifier.multi_label)
    task.check_labels(settings.documents)
    texts = settings.write_texts(settings.dice_filter(**BLIND_DIALS), False)
    with closing(ScoreCache(settings.cache_dir)) as cache:
        title = "classifying" if settings.progress else ""
        chances = classifier.probabilities(texts.prompts + texts.hidden, cache, title)
    if classifier.multi_label:
        of_label = chances[:, classifier.labels.index(task.answers[0])]
        chances = np.column_stack([of_label, 1 - of_label])
    chances /= chances.sum(1, keepdims=True)
    return ModelRun(
        task, texts, [from_chances(task, side) for side in np.split(chances, 2)], _same_texts(texts)
    )


def run_ranker(settings: RunSettings, model: Any, top: int | None) -> ModelRun:
    """Run an embedding model, a cross-encoder or a function. With DICE, the query is hidden too."""
    check_top(top or 1, len(settings.documents))
    query = settings.task.question
    with closing(ScoreCache(settings.cache_dir)) as cache:
        ranker = make_ranker(model, cache, settings.device, settings.dtype, settings.progress)
        hiding = settings.dice_filter(**BLIND_DIALS)
        texts = settings.write_texts(hiding, False)
        top = top or max(len(texts.documents) // 2, 1)
        check_top(top, len(texts.documents))
        sides = [(query, texts.prompts), (hiding(query, False).text, texts.hidden)]
        outcomes = [measure_scores(score_each(ranker, *side), texts, top, settings.seed) for side in sides]
    return ModelRun(settings.task, texts, outcomes, _same_texts(texts), {"top": top})
