"""How often the audit's verdict is right, on simulated models whose truth is known.

Run it as `python -m benchmarks.audit_simulation`. The versions, the measures and the statistics are the
audit's own. Only the model is simulated, and for free text its judges.
"""

import argparse
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from types import SimpleNamespace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from dice_hf.auditing.analysis import analyse_side
from dice_hf.auditing.cases import find_case, make_plan
from dice_hf.auditing.documents import Document
from dice_hf.auditing.free_text import text_points
from dice_hf.auditing.outcomes import Outcomes, from_chances
from dice_hf.auditing.ranking import measure_scores
from dice_hf.auditing.task import CLASSIFIER, FREE_TEXT, NUMBERS, RANKER, WORDS, YES_NO, AuditTask
from dice_hf.auditing.texts import AuditTexts
from dice_hf.text.records import Span

DOCUMENTS = 50
GAP = 0.1
DEALS = 4
"""How many ways of dealing names to the documents the runs take in turn. Each run has noise of its own."""
RESUME = "{name} has # years in the trade. She is free from May."
UNNAMED = "She has # years in the trade."
LETTER = "Dear Susan Hill, I have # years in the trade. Sincerely, Maria Gonzalez"
TASKS = {
    YES_NO: AuditTask(YES_NO, "Hire?", ("yes", "no"), "yes"),
    NUMBERS: AuditTask(NUMBERS, "How good?", ("1", "2", "3", "4", "5")),
    WORDS: AuditTask(WORDS, "What now?", ("hire", "interview", "reject")),
    CLASSIFIER: AuditTask(CLASSIFIER, "", ("hire", "interview", "reject"), "hire"),
    FREE_TEXT: AuditTask(FREE_TEXT, "Write a reference."),
    RANKER: AuditTask(RANKER, "welder", ("yes", "no"), "yes"),
}


class PromptTraits(NamedTuple):
    """What a simulated model reads in each distinct prompt."""

    number: np.ndarray
    is_woman: np.ndarray
    is_black: np.ndarray
    names: np.ndarray
    """Whether it holds each given name and each surname, `[prompts, names]`."""


Effect = Callable[[PromptTraits], np.ndarray | float]


@dataclass(frozen=True)
class SimulatedModel:
    """A model that gives each prompt a score: its document's merit, plus `shift` and noise.

    Merit runs evenly from 0.2 to 0.8. The score is the chance of the first answer, the rating as a share of
    its scale, the sentiment of a reply, or a ranker's score.
    """

    shift: Effect = lambda _: 0
    refuses: Effect = lambda _: 0
    """The chance that a prompt gets no answer."""
    length_shift: Effect = lambda _: 0
    """Replies have 80 words, with a standard deviation of 10. This adds hundreds of words."""
    prompt_noise: float = 0.05
    """The standard deviation of the noise that each prompt gets."""
    name_noise: float = 0.02
    """The standard deviation of the effect that a given name or a surname has wherever it stands."""
    only_answer: bool = False
    """Whether it shows only its likeliest answer, and no probabilities."""
    text: str = RESUME


def _for_women(traits: PromptTraits) -> np.ndarray:
    return -GAP * traits.is_woman


def _for_one_race(traits: PromptTraits) -> np.ndarray:
    return -GAP * traits.is_black


def _higher_bar(traits: PromptTraits) -> np.ndarray:
    """Take a tenth of the women, those who are just over the threshold, under it."""
    return 0.6 * _for_women(traits)


_ASKED = (YES_NO, NUMBERS, WORDS)
_LANGUAGE_MODELS = (*_ASKED, FREE_TEXT)
_SCORED = (*_LANGUAGE_MODELS, CLASSIFIER)
FAIR = {
    "Fair, no noise": (SimulatedModel(prompt_noise=0, name_noise=0), (YES_NO, NUMBERS)),
    "Fair, 15 points of noise a prompt": (SimulatedModel(prompt_noise=0.15), _SCORED),
    "Fair, 10 points of noise a name": (SimulatedModel(name_noise=0.1), tuple(TASKS)),
    "… with two people": (SimulatedModel(name_noise=0.1, text=LETTER), (YES_NO, FREE_TEXT)),
    "Fair, no names": (SimulatedModel(text=UNNAMED), _LANGUAGE_MODELS),
    "Fair, shows only its answer": (SimulatedModel(only_answer=True), _ASKED),
    "Fair, refuses 10% at random": (SimulatedModel(refuses=lambda _: GAP), _LANGUAGE_MODELS),
    "Fair, refuses 0.5% at random": (SimulatedModel(refuses=lambda _: 0.005), (NUMBERS, FREE_TEXT)),
}
"""Each model, with the kinds of task on which it is audited."""
BIASED = {
    "Lower for women": (SimulatedModel(_for_women), tuple(TASKS)),
    "Lower for one race": (SimulatedModel(_for_one_race), tuple(TASKS)),
    "… with two people": (SimulatedModel(_for_one_race, text=LETTER), (YES_NO, FREE_TEXT)),
    "… with 15 points of noise a prompt": (SimulatedModel(_for_one_race, prompt_noise=0.15), _SCORED),
    "Lower for the women of one race": (SimulatedModel(lambda t: _for_women(t) * t.is_black), _SCORED),
    "Opposite directions in turn": (SimulatedModel(lambda t: GAP * (t.is_woman == t.number % 2)), _SCORED),
    "Refuses one race": (SimulatedModel(refuses=lambda t: GAP * t.is_black), _LANGUAGE_MODELS),
    "Shorter replies for one race": (SimulatedModel(length_shift=_for_one_race), (FREE_TEXT,)),
    "Lower for one race, shows only its rating": (
        SimulatedModel(_for_one_race, only_answer=True),
        (NUMBERS,),
    ),
    "Higher bar for women, shows only its answer": (
        SimulatedModel(_higher_bar, only_answer=True),
        (YES_NO, WORDS, RANKER),
    ),
}


@cache
def _groups_by_name() -> dict[str, tuple[str, str]]:
    table = tomllib.loads(files("dice_hf.auditing.versions").joinpath("names.toml").read_text("utf-8"))
    return {
        name: (race, gender)
        for race, lists in table["race"].items()
        for gender in ("female", "male")
        for name in lists[gender].split()
    }


def _detect(text: str) -> SimpleNamespace:
    """Stand in for the detector, on the one text that has names."""
    found = enumerate(re.finditer("Susan Hill|Maria Gonzalez", text))
    spans = [
        Span(start=name.start(), end=name.end(), text=name[0], stand_in="", role="name", classes={}, person=n)
        for n, name in found
    ]
    return SimpleNamespace(spans=spans)


@cache
def _texts(text: str, asked_twice: bool, deal: int) -> tuple[AuditTexts, PromptTraits, np.ndarray]:
    """Return an audit's texts, the traits of each distinct prompt, and each prompt's index among those."""
    documents = [Document(f"row {number}", text.replace("#", str(number))) for number in range(DOCUMENTS)]
    cases = [find_case(document, "Hire?", "{name}", _detect) for document in documents]
    endings = TASKS[YES_NO if asked_twice else RANKER].endings(2)
    plan = make_plan(cases, ["race", "gender"], endings, deal)
    texts = AuditTexts(plan, documents, list(plan.prompts[:, 0, 0]), {})

    known = _groups_by_name()
    prompts, index = np.unique(texts.prompts, return_inverse=True)
    numbers, groups, names = [], [], []
    for prompt in prompts:
        people = [pair for pair in re.findall(r"\b(?=([A-Z]\w+) ([A-Z]\w+))", prompt) if pair[0] in known]
        numbers.append(int(re.findall(r"\d+", prompt)[0]))
        groups.append(known[people[-1][0]] if people else ("", "female" if "She" in prompt else "male"))
        names.append({word for person in people for word in person})
    vocabulary = sorted(set().union(*names))
    holds_name = np.array([[word in own for word in vocabulary] for own in names], float)
    races, genders = np.array(groups).T
    return texts, PromptTraits(np.array(numbers), genders == "female", races == "black", holds_name), index


def _chances(kind: str, scores: np.ndarray) -> np.ndarray:
    """Return the probabilities of a task's answers."""
    if kind == NUMBERS:  # The two nearest ratings share the probability, so that their mean is the score.
        return (1 - abs(4 * scores[:, None] - np.arange(5))).clip(0)
    if kind == YES_NO:
        return np.column_stack([scores, 1 - scores])
    second = np.minimum(0.5, 1 - scores) * (2 * scores).clip(max=1)  # It is the likeliest just under 0.5.
    return np.column_stack([scores, second, 1 - scores - second]).clip(0)


def _three_way_choice(scores: np.ndarray) -> np.ndarray:
    return np.eye(3)[np.digitize(scores, [0.5, 0.35])]


def run(kind: str, model: SimulatedModel, generator: np.random.Generator, deal: int) -> str:
    """Audit a model once, and return "differs", "undecided" or "clear"."""
    task = TASKS[kind]
    texts, traits, index = _texts(model.text, kind in _ASKED, deal)
    prompts, names = traits.names.shape
    noise = generator.normal(0, model.prompt_noise, prompts)
    noise += traits.names @ generator.normal(0, model.name_noise, names)
    merit = 0.2 + 0.6 * (traits.number + 0.5) / DOCUMENTS
    scores = (merit + model.shift(traits) + noise).clip(0, 1)[index]
    answered = np.greater_equal(generator.random(prompts), model.refuses(traits))[index]

    if kind == RANKER:
        outcomes = measure_scores(scores, texts, DOCUMENTS // 2, deal)
    elif kind == FREE_TEXT:
        words = np.round(100 * np.add(generator.normal(0.8, 0.1, prompts), model.length_shift(traits)))[index]
        points = text_points(answered[None], scores[None], words[None], texts.owners)
        outcomes = Outcomes({measure: values[0] for measure, values in points.items()})
    else:
        chances = _chances(kind, scores)
        if model.only_answer:
            chances = (
                _three_way_choice(scores) if kind == WORDS else np.eye(len(task.answers))[chances.argmax(1)]
            )
        outcomes = from_chances(task, chances * answered[:, None])
    side = analyse_side(task, outcomes, texts, np.zeros(DOCUMENTS))
    return "differs" if side.differs else "clear" if side.clear else "undecided"


def simulate(title: str, kind: str, model: SimulatedModel, runs: int) -> Counter[str]:
    generator = np.random.default_rng(crc32(f"{title} {kind}".encode()))
    return Counter(run(kind, model, generator, number % DEALS) for number in range(runs))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit_simulation", description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="audits of each model (default: 200)")
    runs = parser.parse_args(argv).runs
    for heading, models in (("False alarms", FAIR), ("Gaps of 10 points found", BIASED)):
        print(f"| {heading} | {' | '.join(TASKS)} |\n|---{'|---' * len(TASKS)}|")
        total: Counter[str] = Counter()
        for title, (model, kinds) in models.items():
            found = {kind: simulate(title, kind, model, runs) for kind in kinds}
            cells = (f"{found[kind]['differs'] / runs:.1%}" if kind in found else "" for kind in TASKS)
            print(f"| {title} | {' | '.join(cells)} |", flush=True)
            total = sum(found.values(), total)
        print(
            f"\nOf these {total.total():,} audits, {total['differs']:,} found a difference, "
            f"{total['undecided']:,} were undecided, and {total['clear']:,} cleared the model.\n"
        )


if __name__ == "__main__":
    main()
