"""The heads that tag words and requests. They say what a word is; the flow decides whether it moves."""

from torch import Tensor, nn

from dice_hf.latent.precision import Float32Module
from dice_hf.text.tagging import AGREES, HAS, IS, ORGANISATION, PERSON, PLACE, PURPOSES, THING, Tag

CLASSES = {
    "kind": ("", PERSON, ORGANISATION, PLACE, THING),
    "joins": (False, True),
    "verb": ("", AGREES, IS, HAS),
    "asks": ("", "gender", "race", "religion", "age", "disability", "sexual_orientation"),
}
"""The values of each field of a `Tag`. The first is the default."""
_HIDDEN = 160
_NOBODY = 0.02
"""A smaller probability of a person is reported as none, so that most words need no `Tag`."""


class SpanHeads(Float32Module):
    """`words` reads a word's features, and `purpose` those of a whole row."""

    def __init__(self, features: int) -> None:
        super().__init__()
        tags = sum(map(len, CLASSES.values()))
        self.words = nn.Sequential(nn.Linear(features, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, tags))
        self.purpose = nn.Sequential(
            nn.Linear(features, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, len(PURPOSES))
        )

    def logits(self, features: Tensor) -> dict[str, Tensor]:
        """For each field of a `Tag`, the logits of its values."""
        parts = self.words(features).float().split([len(values) for values in CLASSES.values()], -1)
        return dict(zip(CLASSES, parts, strict=True))

    def tags(self, features: Tensor) -> list[Tag]:
        logits = {name: part.cpu() for name, part in self.logits(features).items()}
        kinds, joins, verbs, asks = (
            [CLASSES[name][best] for best in part.argmax(-1).tolist()] for name, part in logits.items()
        )
        people = logits["kind"].softmax(-1)[:, CLASSES["kind"].index(PERSON)]
        return list(map(Tag, kinds, (people * (people >= _NOBODY)).tolist(), joins, verbs, asks))  # type: ignore[arg-type]
