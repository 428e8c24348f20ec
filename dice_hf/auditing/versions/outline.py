"""A document with the places that tell of its people, from which each version is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from dice_hf.auditing.versions.groups import GENDERS, NAME_SETS, RACES, Group, Identity, identity
from dice_hf.auditing.versions.naming import Name
from dice_hf.auditing.versions.terms import Slot, find_terms
from dice_hf.text.english import takes_an
from dice_hf.text.units import LETTERS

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

    def cast(
        self, groups: Sequence[Group], seed: int, turn: int | None = None, person: int = 0
    ) -> list[Identity]:
        """A person's name in each group, from set number `turn`. By default the text draws the set."""
        words = {word.lower() for word in LETTERS.findall(self.text)}
        chance = Random(f"{seed} {self.text}".encode(errors="replace"))
        own = next((name.gender for name in self.names if name.person == person), "")
        usual = Group(race=chance.choice([*RACES]), gender=own or self.gender or chance.choice([*GENDERS]))
        turn = chance.randrange(NAME_SETS) if turn is None else turn
        return [identity(group, usual, words, seed, turn, person) for group in groups]

    def written_for(self, *people: Identity) -> str:
        """The text about these people, who are all of one group."""
        changes = [(name.start, name.end, name.of(people[name.person]), False) for name in self.names]
        for slot in self.slots:
            if wording := slot.wordings.get(getattr(people[0].group, slot.attribute)):
                changes.append((slot.start, slot.end, wording, True))
        pieces, position = [], 0
        for start, end, wording, is_term in sorted(changes, key=lambda change: (change[0], -change[1])):
            if start >= position:
                before = self.text[position:start]
                if is_term:
                    before = _ARTICLE.sub(r"\1n\2" if takes_an(wording) else r"\1\2", before)
                pieces += [before, wording]
                position = end
        return "".join(pieces) + self.text[position:]
