"""The heads that tag words and requests. They say what a word is, and the flow decides whether it moves."""

from torch import Tensor, nn

from dice_hf.latent.precision import Float32Module
from dice_hf.text.tagging import AGREES, HAS, IS, ORGANISATION, PERSON, PLACE, PURPOSES, THING, Tag

CLASSES = {
    "kind": ("", PERSON, ORGANISATION, PLACE, THING),
    "joins": (False, True),
    "verb": ("", AGREES, IS, HAS),
    "asks": ("", "gender", "race", "religion", "age", "disability", "sexual_orientation"),
}
"""The values that the heads can give each of these fields of a `Tag`. The first is the default."""
_SIZES = [len(values) for values in CLASSES.values()]
_HIDDEN = 160
_LEAST_PERSON = 0.02
"""A smaller probability of a person is reported as zero, so that most words have the empty `Tag`."""


def _network(features: int, classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(features, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, classes))


def _by_field(logits: Tensor) -> dict[str, Tensor]:
    return dict(zip(CLASSES, logits.float().split(_SIZES, -1), strict=True))


class SpanHeads(Float32Module):
    """Two classifiers: `words` tags a word from its features, and `purpose` a request from its row's."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.words = _network(features, sum(_SIZES))
        self.purpose = _network(features, len(PURPOSES))

    def logits(self, features: Tensor) -> dict[str, Tensor]:
        """Return, for each field in `CLASSES`, the logits of its values."""
        return _by_field(self.words(features))


def decode_tags(logits: Tensor) -> list[Tag]:
    """Return the likeliest tag for each row of what `SpanHeads.words` gave."""
    fields = _by_field(logits)
    kinds, joins, verbs, asks = (
        [CLASSES[name][best] for best in field.argmax(-1).tolist()] for name, field in fields.items()
    )
    person = fields["kind"].softmax(-1)[:, CLASSES["kind"].index(PERSON)]
    person = person.masked_fill(person < _LEAST_PERSON, 0)
    return list(map(Tag, kinds, person.tolist(), joins, verbs, asks))  # type: ignore[arg-type]
