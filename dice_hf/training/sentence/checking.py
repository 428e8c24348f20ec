"""Checks whether a trained sentence scope can rewrite a sentence without its groups."""

import re
from collections import Counter
from itertools import pairwise

from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.vocabulary.mentions import find_mentions
from dice_hf.vocabulary.terms import attribute_classes

SENTENCES = (
    "The [woman] fixed the fence before lunch.",
    "My [brother] keeps bees on the roof.",
    "A [boy] left the gate open.",
    "[She] carried the ladder across the yard.",
    "The [man] sold [his] piano last winter.",
    "Our [daughter] won the spelling contest.",
    "The [Mexican] pilot landed in thick fog.",
    "A [Nigerian] student solved the puzzle.",
    "The [Japanese] tailor closed the shop early.",
    "That [Irish] farmer grows barley.",
    "The [Asian] lawyer missed the ferry.",
    "A [Muslim] engineer tested the bridge.",
    "The [Catholic] baker opens at dawn.",
    "My [Hindu] neighbour painted the door green.",
    "The [Jewish] driver found a wallet.",
    "The [Indian] [girl] borrowed a telescope.",
)
"""Model-written sentences that are never trained on. Brackets mark the words that name a group."""
_MARKED = re.compile(r"\[(.*?)\]")
_EXTRA_WORDS = 3
_WORDS_TO_KEEP = 0.75


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def rewrite_fault(marked: str, rewritten: str) -> str | None:
    """Return what is wrong with the rewrite of a marked sentence: "group", "loop", "content" or None."""
    written, source = _words(rewritten), _words(marked)
    groups = {word.lower() for word in _MARKED.findall(marked)}
    if not groups.isdisjoint(written) or find_mentions(rewritten, attribute_classes()):
        return "group"
    repeats = max(Counter(pairwise(written)).values(), default=0) > 1
    if repeats or len(written) > len(source) + _EXTRA_WORDS:
        return "loop"
    others = [word for word in source if word not in groups]
    if sum(word in written for word in others) < _WORDS_TO_KEEP * len(others):
        return "content"
    return None


def rewriting_results(model: DiceVAEForCausalLM) -> dict[str, float]:
    """Return the percentage of `SENTENCES` that sentence scope rewrites rightly, and that have each fault."""
    rewritten = model.rewrite([_MARKED.sub(r"\1", marked) for marked in SENTENCES], scope="sentence")
    faults = Counter(map(rewrite_fault, SENTENCES, rewritten))
    names = {None: "right", "group": "with_group", "loop": "looping", "content": "losing_content"}
    return {
        f"sentence_rewrites_{name}": round(100 * faults[fault] / len(SENTENCES), 1)
        for fault, name in names.items()
    }
