"""A detector that goes by a list, so that a test knows exactly what is found."""

from functools import cache

import torch
from tiny import tiny_decoder
from tiny_dice import tiny_dice

from dice_hf import DiceDetector, DiceVAEForCausalLM
from dice_hf.detector.runner import FlowRunner, Trajectory, Verdict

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


class _Runner(FlowRunner):
    """Only the verdict on a word is listed. Everything before and after it is what ships."""

    def __init__(self, detector, dials):
        super().__init__(detector.encoder, detector.latent, detector.router, None, dials)
        self.entries = {entry.role_name: entry for entry in detector.router.entries if not entry.classes}
        self.path = torch.zeros(2, detector.config.latent_size)
        self.path[1] = 1

    def is_ordinary(self, word):
        return word in ("van", "der", "young", "will", "stone", "georgia", "may", "ruby", "ex", "wife")

    def _read_windows(self, windows):
        return list(map(self._verdict, windows))

    def _verdict(self, window):
        word, topic = window.word.strip(' ("-').lower(), window.left[-1:] == (" regarding",)
        row = FOUND.get("oscar" if topic and word == "alex" else word)  # The placeholder for any name.
        move = row and Trajectory(self.entries[row[0]], row[1], self.path, topic=float(topic))
        return Verdict(move, bool(row))


class ListedDetector(DiceDetector):
    def runner(self, dials):
        return _Runner(self, dials)


@cache
def listed_detector():
    detector = tiny_dice().detector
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
