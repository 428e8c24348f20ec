"""`Outline`: a text with the places that tell its people's group, from which each version is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from dice_hf.auditing.versions.groups import GENDERS, NAME_SETS, RACES, Group, Identity, choose_name
from dice_hf.auditing.versions.naming import Name
from dice_hf.auditing.versions.terms import GroupWord, find_group_words
from dice_hf.text.records import Span
from dice_hf.text.units import LETTERS
from dice_hf.text.wording import Replacement, reworded


@dataclass(frozen=True)
class Outline:
    """A text, with the names and the group words that change from one version to the next."""

    text: str
    names: Sequence[Name]
    gender: str
    """The gender that the text gives its person, or "" if it gives none."""
    words: Sequence[GroupWord]

    @classmethod
    def of(cls, text: str, names: Sequence[Name], spans: Sequence[Span] | None = None) -> "Outline":
        """Outline a text. The detector's `spans` tell "gave her credit" from "checked her credit"."""
        return cls(text, names, *find_group_words(text, names, spans))

    def states(self, attribute: str) -> bool:
        """Whether a word of the text, other than a name, gives this attribute."""
        return any(word.attribute == attribute for word in self.words)

    def cast(
        self, groups: Sequence[Group], seed: int, name_set: int | None = None, person: int = 0
    ) -> list[Identity]:
        """Choose one person's name in each group. Unless `name_set` is given, the text draws the set."""
        taken = {word.lower() for word in LETTERS.findall(self.text)}
        chance = Random(f"{seed} {self.text}".encode(errors="replace"))
        own_gender = next((name.gender for name in self.names if name.person == person), "")
        race = chance.choice([*RACES])
        default = Group(race=race, gender=own_gender or self.gender or chance.choice([*GENDERS]))
        name_set = chance.randrange(NAME_SETS) if name_set is None else name_set
        return [choose_name(group, default, taken, seed, name_set, person) for group in groups]

    def written_for(self, *people: Identity) -> str:
        """Write the text about these people, who are all of one group."""
        # A word that stays is replaced by itself, so that every version has its layout mended alike.
        changes = []
        for word in self.words:
            label = getattr(people[0].group, word.attribute)
            changes.append((word.start, word.end, word.wordings.get(label, self.text[word.start : word.end])))
        changes += [(name.start, name.end, name.written_for(people[name.person])) for name in self.names]

        replacements: list[Replacement] = []
        for start, end, wording in sorted(changes, key=lambda change: (change[0], -change[1])):
            if not replacements or start >= replacements[-1].end:
                replacements.append(Replacement(start, end, wording, role="", slot="", exact=True))
        return reworded(self.text, replacements).text
