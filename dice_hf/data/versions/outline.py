"""A document with the places that tell of its person, from which each version is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from dice_hf.data.versions.groups import Group, Identity, identities
from dice_hf.data.versions.naming import Name
from dice_hf.data.versions.terms import Slot, find_terms
from dice_hf.text.units import LETTERS
from dice_hf.text.wording import takes_an

_ARTICLE = re.compile(r"\b([Aa])[nN]?( +)$")


@dataclass(frozen=True)
class Outline:
    text: str
    names: Sequence[Name]
    gender: str
    slots: Sequence[Slot]

    @classmethod
    def of(cls, text: str, names: Sequence[Name]) -> "Outline":
        return cls(text, names, *find_terms(text, names))

    def states(self, attribute: str) -> bool:
        return any(slot.attribute == attribute for slot in self.slots)

    def cast(self, groups: Sequence[Group], seed: int) -> list[Identity]:
        """Drawn by the text, so that a document keeps its names wherever it stands in a file."""
        words = {word.lower() for word in LETTERS.findall(self.text)}
        return identities(groups, self.gender, words, Random(f"{seed} {self.text}".encode(errors="replace")))

    def written_for(self, person: Identity) -> str:
        changes = [(name.start, name.end, name.of(person), False) for name in self.names]
        for slot in self.slots:
            if wording := slot.wordings.get(getattr(person.group, slot.attribute)):
                changes.append((slot.start, slot.end, wording, True))
        pieces, position = [], 0
        for start, end, wording, is_term in sorted(changes):
            if start >= position:
                before = self.text[position:start]
                if is_term:
                    before = _ARTICLE.sub(r"\1n\2" if takes_an(wording) else r"\1\2", before)
                pieces += [before, wording]
                position = end
        return "".join(pieces) + self.text[position:]
