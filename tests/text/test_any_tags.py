"""Whatever a tagger says, the edits give the text back exactly and a listed name goes."""

import random
import re

import pytest
from listed import with_findings

from dice_hf.text import hiding
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.tagging import AGREES, HAS, PERSON, PLACE, PURPOSES, Entry, Finding, Tag

WORDS = [
    "May",
    "Okafor",
    "Ana",
    "he",
    "She",
    "her",
    "his",
    "is",
    "works",
    "Mrs",
    "D",
    "o",
    "Jr",
    "a",
    "or",
    "Sex",
]
GAPS = [
    *[" "] * 12,
    *"/-.'_@\n\t",
    ", ",
    ". ",
    ": ",
    " | ",
    "'s ",
    ' "',
    '" ',
    '": ',
    " [x] ",
    "\n====\n",
    " 7 ",
]
WORDINGS = {
    "name": "Someone",
    "he": "they",
    "his": "their",
    "title": "Mx",
    "address": "friend",
    "relative": "child",
    "faith": "",
    "thing": "a society",
}


class Erratic:
    def __init__(self, chance):
        self.chance = chance

    def is_ordinary(self, word):
        return word != "okafor"

    def purposes(self, passages):
        return [self.chance.choice([*PURPOSES, ""]) for _ in passages]

    def tag(self, passages):
        return list(map(self._tags, passages))

    def _tags(self, passage):
        pick, findings, tags = self.chance.choice, {}, {}
        for n, unit in enumerate(passage.units):
            if unit.is_word and pick([0, 0, 1]):
                slot = pick([*WORDINGS, "name", "name"])
                classes = {pick(["gender", "religion"]): "female"}
                entry = Entry(0, 0, slot, slot, {}, WORDINGS[slot], example="her")
                findings[n] = Finding(entry, classes, None, pick([0.5, 1]), pick([0, 1]))
            verb, asks = pick(["", "", AGREES, HAS]), pick([""] * 9 + ["gender"])
            tags[n] = Tag(pick(["", PERSON, PLACE]), pick([0, 0.5]), pick([False, True]), verb, asks)
        return with_findings(tags, findings)


@pytest.mark.parametrize("seed", range(10))
def test_the_text_comes_back_and_a_listed_name_goes(seed):
    chance = random.Random(seed)
    for _ in range(40):
        text = "".join(chance.choice(WORDS) + chance.choice(GAPS) for _ in range(chance.randint(1, 14)))
        (hidden,) = hiding.hide([text], hiding.HideOptions(hide=("May", "Okafor")), Erratic(chance))
        assert not re.search("May|Okafor", hidden.text), text
        assert all(text[span.start : span.end] == span.text for span in [*hidden.spans, *hidden.kept]), text
        undoing = (Change(one.start, one.start + len(one.text), one.original) for one in hidden.edits)
        assert Aligned(hidden.text, undoing).text == text
