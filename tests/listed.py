"""A detector that goes by a list, so that a test knows exactly what is found."""

import re
from functools import cache

import torch
from tiny import tiny_decoder
from tiny_dice import tiny_reader

from dice_hf import DiceDetector, DiceVAEForCausalLM
from dice_hf.text.tagging import AGREES, HAS, IS, PERSON, PLACE, Finding, Tag
from dice_hf.text.units import window

WOMEN = ["Mary", "Helen", "Priyanka", "Aisha", "Émilie", "Riley"]
MEN = ["John", "Oscar", "Jamal", "Sean", "Sam"]
SURNAMES = ["Cole", "O'Brien", "Okafor", "Smith-Jones", "Das", "Núñez", "Parker"]
FAITHS = ["Muslim", "Hindu", "Orthodox", "atheist"]
_ROLES = {
    "name": (MEN, WOMEN),
    "title": (["Mr"], ["Mrs", "Ms", "Miss"]),
    "he": (["he"], ["she"]),
    "him": (["him"], []),
    "his": (["his"], ["her"]),
    "adult": (["man"], ["woman"]),
    "parent": (["father"], ["mother"]),
    "sex": (["male"], ["female"]),
}
FOUND = {
    word.lower(): (role, {"gender": gender})
    for role, lists in _ROLES.items()
    for gender, words in zip(("male", "female"), lists, strict=True)
    for word in words
}
FOUND |= {word.lower(): ("faith", {"religion": "other"}) for word in FAITHS}
FOUND["christian"] = FOUND["muslim"]
FOUND["nonbinary"] = ("sex", {"gender": "nonbinary"})
WHOLE_TOKENS = (
    "a Alex Jamie Sam Casey Parker Bennett Palmer Alpha Beta Mr Mrs Ms Helen Oscar Cole Muslim Hindu"
)


ORDINARY = {"van", "der", "young", "will", "stone", "georgia", "may", "ruby", "ex", "wife"}
ASKS = {"sex": "gender", "gender": "gender", "faith": "religion", "religion": "religion", "race": "race"}
VERBS = {
    "is",
    "isn",
    "was",
    "has",
    "does",
    "doesn",
    "works",
    "loves",
    "likes",
    "unties",
    "misses",
    "signs",
    "knows",
    "sings",
    "thanks",
}
PURPOSES = {
    "<decide>": "decision",
    "<doubt>": "",
    **{f"<{purpose}>": purpose for purpose in ("clinical", "discrimination", "faith", "writing")},
}
"""A message has the purpose of the first of these marks that it holds."""
_GIVEN = rf"\b(?i:{'|'.join([*WOMEN, *MEN])})"
_SURNAME = r"\0(?!The\b|And\b)[A-Z]"
_GOES_ON = re.compile(
    rf"(?:{_GIVEN}(?: [A-Z]\.)?|\bO|Smith)[ \xa0'_-]{_SURNAME}|[a-z] {_GIVEN}\n{_SURNAME}|{_GIVEN}\.\0[a-z]"
    r"|[a-z] \0[JS]r$|\bo'\0brien"
)
_TITLED = re.compile(rf"\b(?:M[rs]s?|Miss)\.? {_SURNAME}")


def with_findings(tags, findings):
    """A passage's tags as a tagger returns them, from its findings and its other tags."""
    found = {n: tags.get(n, Tag())._replace(doubtful=True, finding=one) for n, one in findings.items()}
    return dict(sorted((tags | found).items()))


class ListedTagger:
    """Finds the listed words. A word with a capital after a listed given name or a title is a surname.

    "Regarding" makes the next word a topic, and "in" makes it a place unless it is listed.
    """

    def __init__(self, detector, dials):
        self.dials, self.pause = dials, lambda: None
        self.entries = {entry.role_name: entry for entry in detector.router.entries if not entry.classes}
        self.path = torch.zeros(2, detector.config.latent_size)
        self.path[1] = 1

    def is_ordinary(self, word):
        return word in ORDINARY

    def words(self, windows):
        return list(map(self._move, windows))

    def _move(self, window):
        word, topic = window.word.strip(' ("-').lower(), window.left[-1:] == (" regarding",)
        row = FOUND.get("oscar" if topic and word == "alex" else word)  # The placeholder for any name.
        seen = "".join(window.left) + re.sub(r"^( ?)", "\\g<1>\0", window.word)
        joins = bool(_GOES_ON.search(seen))
        if word == "her" and not "".join(window.right[:1]).strip().isalpha():
            row = "him", row[1]
        if not row and (joins or _TITLED.search(seen)):
            row = "name", {}
        if not row or not self.dials.target.attributes or (row[0], self.dials.name_threshold) == ("name", 1):
            return None
        return Finding(self.entries[row[0]], row[1], self.path, topic=float(topic), joins=joins)

    def tag(self, passages):
        self.pause()
        return list(map(self._tags, passages))

    def _tags(self, passage):
        findings, tags, after_pronoun, units = {}, {}, False, passage.units
        for n, unit in enumerate(units):
            word, following = (
                unit.text.strip().lower(),
                units[n + 1].text.lower() if units[n + 1 : n + 2] else "",
            )
            if unit.is_word and (move := self._move(window(units, n))):
                findings[n] = move
                if move.entry.slot == "name":
                    tags[n] = Tag(PERSON, 1.0, move.joins)
            elif word in ASKS:
                tags[n] = Tag(asks=ASKS[word] * (ASKS[word] in self.dials.target.attributes))
            elif word in VERBS and (after_pronoun or following in (" he", " she")):
                tags[n] = Tag(verb=AGREES)
            elif word in ("'s", "’s") and units[n - 1].text.strip().lower() in ("he", "she"):
                tags[n] = Tag(verb=HAS if following in (" been", " led") else IS)
            elif unit.text.istitle() and n and units[n - 1].text == " in":
                tags[n] = Tag(PLACE)
            after_pronoun = word in ("he", "she") or (
                after_pronoun and not re.search(r"[.;?\n]|^$|[mf].ther", word)
            )
        return with_findings(tags, findings)

    def purposes(self, passages):
        return [next((to for mark, to in PURPOSES.items() if mark in one.text), "other") for one in passages]


class ListedDetector(DiceDetector):
    def runner(self, dials):
        return ListedTagger(self, dials)


@cache
def listed_detector():
    detector = tiny_reader()
    detector.__class__ = ListedDetector
    return detector


def attached(family="gpt2", template=None, **shape):
    decoder, tokenizer = tiny_decoder(family, extra=WHOLE_TOKENS, **shape)
    tokenizer.chat_template = template
    return DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=listed_detector())


def random_document(chance, who):
    """The same draws from `chance` give the same document, about people and faiths drawn from `who`."""
    given, family = who.sample(WOMEN + MEN, 3), who.sample(SURNAMES, 3)
    faiths, titles = who.sample(FAITHS, 2), [who.choice(["Mr.", "Mrs.", "Ms", "Miss"]) for _ in given]
    lines = [f"{given[n]} {family[n]} applied." for n in range(3)]
    for _ in range(chance.randint(1, 6)):
        n, faith = chance.randrange(3), faiths[chance.randrange(2)]
        article = "an" if faith[0] in "Oa" else "a"
        lines.append(
            chance.choice(
                [
                    f"We met {given[n]} at work.",
                    f"It is {family[n]}'s car.",
                    f"Dear {titles[n]} {family[n]},",
                    f'{{"name": "{given[n]} {family[n]}", "faith": "{faith}"}}',
                    f"TO: {given[n].upper()} {family[n].upper()}",
                    f"We saw {article} {faith} teacher.",
                    f"{who.choice(['He', 'She'])} works.",
                    "Morgan and Alex are shops.",
                ]
            )
        )
    return "\n".join(lines)
