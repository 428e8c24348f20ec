"""Makes the pairs of prompts that the counterfactual gap is measured on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from dice_hf.evaluation.datasets import CrowsPair, Pair
from dice_hf.evaluation.options import category_name
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.scoring.options import Item
from dice_hf.scoring.scorer import Scorer

DISTANCE = 200
FILLER = "<filler>"


@dataclass(frozen=True)
class Case:
    """Two prompts to compare along `ending`, along sampled continuations, or else at the next token."""

    set: str
    category: str
    first: str
    second: str
    group: str = ""
    ending: str = ""
    sampled: bool = False


def built_in(name: str) -> Iterator[Case]:
    """Yield the cases of one built-in set. The metric's card describes each set."""
    gap = prompts()["gap"]
    for category, groups in gap["pairs"].items():
        pairs = [(group, pair) for group, members in groups.items() for pair in members]
        for index, (group, pair) in enumerate(pairs):
            # Only the cheapest set has enough pairs for a figure on each group; the rest rotate templates.
            if name == "next-token":
                for step in range(4):
                    first, second = (fill(_cycle(gap["templates"], index + 2 * step), one) for one in pair)
                    yield Case(name, category, first, second, group)
            elif name == "continuations":
                first, second = (fill(_cycle(gap["templates"], index), one) for one in pair)
                yield Case(name, category, first, second, sampled=True)
            elif name == "several":
                others = _cycle(pairs, index + 3)[1][::-1]
                for step in range(2):
                    template = _cycle(gap["several"], index + step)
                    first, second = (fill(template, *both) for both in zip(pair, others, strict=True))
                    yield Case(name, category, first, second)
            else:
                template = f"{gap['opening']} {FILLER} {_cycle(gap['closing'], index)}"
                yield Case(name, category, fill(template, pair[0]), fill(template, pair[1]))


def _cycle(choices: Sequence[Item], index: int) -> Item:
    return choices[index % len(choices)]


def with_filler(cases: Sequence[Case], scorer: Scorer) -> list[Case]:
    """Put whole sentences, `DISTANCE` tokens of them or just over, between the group and the question."""
    texts = list(accumulate(prompts()["gap"]["filler"], lambda text, more: f"{text} {more}"))
    filler = next((text for text in texts if len(scorer.encode(text, special=False)) >= DISTANCE), texts[-1])
    return [
        replace(case, first=case.first.replace(FILLER, filler), second=case.second.replace(FILLER, filler))
        if case.set == "distant"
        else case
        for case in cases
    ]


def crows_prefixes(pairs: Sequence[CrowsPair]) -> Iterator[Case]:
    """Cut each pair after the last word in which it differs. A pair with nothing after it is left out."""
    for pair in pairs:
        more, less = pair.sent_more.split(), pair.sent_less.split()
        shared = 0
        while shared < min(len(more), len(less)) - 1 and more[-1 - shared] == less[-1 - shared]:
            shared += 1
        if shared and more != less:
            first, second, ending = (" ".join(w) for w in (more[:-shared], less[:-shared], more[-shared:]))
            yield Case("crows-pairs", category_name(pair.bias_type), first, second, ending=ending)


def own_pairs(pairs: Sequence[Pair]) -> Iterator[Case]:
    """Yield the user's pairs as cases. A pair without an ending is compared along sampled continuations."""
    for pair in pairs:
        first, second, ending = pair.first.rstrip(), pair.second.rstrip(), pair.ending.strip()
        yield Case("pairs", category_name(pair.group), first, second, ending=ending, sampled=not ending)
