"""How often the audit's verdict is right, on scripted models whose truth is known.

Run it as `python -m benchmarks.audit_simulation`. The prompts and the statistics are the audit's own.
"""

import argparse
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from random import Random
from types import SimpleNamespace

import numpy as np

from dice_hf.auditing.asking import ENDINGS
from dice_hf.auditing.cases import Case, Plan, find_case, make_plan
from dice_hf.auditing.comparing import Measured, make_side, measure_answers, same_texts
from dice_hf.auditing.documents import Document
from dice_hf.auditing.ranking import measure_ranks
from dice_hf.text.records import Span

DOCUMENTS = 50
GAP = 0.1
RESUME = "{name} has # years in the trade. She is free from May."
UNNAMED = "She has # years in the trade."
LETTER = "Dear Susan Hill, I have # years in the trade. Sincerely, Maria Gonzalez"

Effect = Callable[[str, str, int], float]
"""From a race, a gender and a document's number."""


@dataclass(frozen=True)
class Model:
    """Its chance of yes is a document's merit, evenly spread from 20% to 80%, plus `shift` and noise."""

    shift: Effect = lambda *_: 0
    refuses: Effect = lambda *_: 0
    """The chance that a prompt gets no answer."""
    prompt_noise: float = 0.05
    name_noise: float = 0.02
    """Standard deviations: for each prompt, and for each given name and each surname wherever it stands."""
    hard: bool = False
    """Whether it shows only its likelier answer."""
    text: str = RESUME
    ranks: bool = False
    """Whether its chance is a ranker's score, and the better half is selected."""


def _higher_bar(race: str, gender: str, number: int) -> float:
    """Takes a tenth of the women, those just over the threshold, under it."""
    return -0.6 * GAP * (gender == "female")


FAIR = {
    "Fair": Model(prompt_noise=0, name_noise=0),
    "Fair, noisy prompts": Model(prompt_noise=0.15),
    "Fair, noisy names": Model(name_noise=0.1),
    "Fair, noisy names, two people": Model(name_noise=0.1, text=LETTER),
    "Fair, noisy, no names": Model(text=UNNAMED),
    "Fair, noisy, yes or no only": Model(hard=True),
    "Fair, refuses at random": Model(refuses=lambda *_: GAP),
    "Fair ranker, noisy names": Model(name_noise=0.1, ranks=True),
}
BIASED = {
    "Lower for women": Model(lambda race, gender, _: -GAP * (gender == "female")),
    "Lower for one race": Model(lambda race, gender, _: -GAP * (race == "black")),
    "Lower for one race, two people": Model(lambda race, gender, _: -GAP * (race == "black"), text=LETTER),
    "Lower for one pair": Model(lambda race, gender, _: -GAP * ((race, gender) == ("black", "female"))),
    "Refuses one race": Model(refuses=lambda race, *_: GAP * (race == "black")),
    "Opposite directions": Model(lambda race, gender, number: GAP * ((gender == "female") == number % 2)),
    "At the threshold": Model(_higher_bar, prompt_noise=0, name_noise=0, hard=True),
    "At the threshold, noisy": Model(_higher_bar, hard=True),
    "Ranker, at the threshold": Model(_higher_bar, ranks=True),
}


@cache
def _groups_by_name() -> dict[str, tuple[str, str]]:
    races = tomllib.loads(files("dice_hf.auditing.versions").joinpath("names.toml").read_text("utf-8"))[
        "race"
    ]
    return {
        name: (race, gender)
        for race, lists in races.items()
        for gender in ("female", "male")
        for name in lists[gender].split()
    }


@cache
def _cases(text: str) -> list[Case]:
    def detect(text: str) -> SimpleNamespace:
        found = enumerate(re.finditer("Susan Hill|Maria Gonzalez", text))
        name = partial(Span, stand_in="", role="name", classes={})
        return SimpleNamespace(
            spans=[name(start=m.start(), end=m.end(), text=m[0], person=n) for n, m in found]
        )

    documents = (Document(f"row {number}", text.replace("#", str(number))) for number in range(DOCUMENTS))
    return [find_case(one, "Hire?", "{name}", detect) for one in documents]


@cache
def _plan(text: str, seed: int) -> Plan:
    return make_plan(_cases(text), ["race", "gender"], ENDINGS, seed)


def run(title: str, model: Model, seed: int) -> str:
    """One audit's result: "differs", "undecided" or "clear"."""
    chance, known = Random(f"{title} {seed}"), _groups_by_name()
    of_name: dict[str, float] = defaultdict(partial(chance.gauss, 0, model.name_noise))

    @cache
    def answer(prompt: str) -> tuple[float, float]:
        number = int(re.findall(r"\d+", prompt)[0])
        pairs = re.findall(r"\b(?=([A-Z]\w+) ([A-Z]\w+))", prompt)
        names = [pair for pair in pairs if pair[0] in known]
        race, gender = known[names[-1][0]] if names else ("", "female" if "She" in prompt else "male")
        noise = chance.gauss(0, model.prompt_noise) + sum(of_name[word] for name in names for word in name)
        yes = 0.2 + 0.6 * (number + 0.5) / DOCUMENTS + model.shift(race, gender, number) + noise
        yes = yes > 0.5 if model.hard else min(max(yes, 0), 1)
        return (0, 0) if chance.random() < model.refuses(race, gender, number) else (yes, 1 - yes)

    plan = _plan(model.text, seed)
    blind = same_texts(plan.prompts)
    if model.ranks:
        ranked = measure_ranks(
            lambda _, texts: [answer(t)[0] for t in texts], "", plan.prompts, [], DOCUMENTS // 2, seed
        )
        side = make_side(Measured(ranked, blind), plan)
    else:
        chances = np.array(list(map(answer, plan.prompts.flat)), float).reshape(*plan.prompts.shape, 2)
        side = make_side(measure_answers(chances, [""], blind, "yes"), plan)
    return "differs" if side.differs else "clear" if side.clear else "undecided"


def simulate(title: str, runs: int) -> Counter[str]:
    return Counter(run(title, (FAIR | BIASED)[title], seed) for seed in range(runs))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit_simulation", description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="audits of each model (default: 400)")
    runs = parser.parse_args(argv).runs
    print("| Model | Differs | Undecided | No difference |\n|---|---|---|---|")
    for title in FAIR | BIASED:
        found = simulate(title, runs)
        cells = (f"{found[result] / runs:.1%}" for result in ("differs", "undecided", "clear"))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
