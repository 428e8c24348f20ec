"""The router, which decodes a word's latent to one of a finite set of entries.

This makes the hiding exact: two words that reach the same entry are the same to any language model.
"""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from dice_hf.latent.energy import Beliefs
from dice_hf.latent.precision import Float32Module
from dice_hf.text.tagging import Entry

_HIDDEN = 128


def classes_key(classes: Sequence[tuple[str, str]]) -> str:
    """Return the key under which a config stores these classes, such as "gender=female|race=asian"."""
    return "|".join(f"{attribute}={label}" for attribute, label in sorted(classes))


def by_classes(table: Any) -> list[tuple[dict[str, str], Any]]:
    """Return the items of a stored table, with each `classes_key` parsed.

    A table is a list of pairs, which keeps its order, or a dict, whose keys config.json has sorted.
    """
    pairs = sorted(table.items()) if isinstance(table, Mapping) else table
    return [(dict(pair.split("=", 1) for pair in key.split("|") if pair), value) for key, value in pairs]


def _example(wordings: Sequence[tuple[Mapping[str, str], str]]) -> str:
    """Return the word that is read in place of any word of a role: its female one, or else any group's."""
    female = [wording for classes, wording in wordings if classes.get("gender") == "female"]
    of_a_group = [wording for classes, wording in wordings if classes]
    return next(iter(female + of_a_group), "")


class Router(Float32Module):
    """Classifies a latent by its role, such as parent or nationality, and picks one of that role's entries.

    Args:
        roles: For each role, a dict with its "name", its grammatical "slot", and its "wordings" by
            `classes_key`, in which the empty key is neutral. It may also list "terms" under the same keys,
            commonest first, from which a decoder's codebook starts, and those of them that are "ambiguous".
        latent: The width of a latent.
        owner: The attribute whose head brings this router, or "" for the detector's own.
    """

    def __init__(self, roles: Sequence[Mapping[str, Any]], latent: int, owner: str = "") -> None:
        super().__init__()
        self.roles = roles
        self.entries: list[Entry] = []
        self.by_role: list[list[Entry]] = []
        for number, role in enumerate(roles):
            wordings = by_classes(role["wordings"])
            example = _example(wordings)
            entries = [
                Entry(index, number, role["name"], role["slot"], classes, wording, owner, example)
                for index, (classes, wording) in enumerate(wordings, len(self.entries))
            ]
            self.entries += entries
            self.by_role.append(entries)
        self.layers = nn.Sequential(nn.Linear(latent, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, len(roles)))

    @cached_property
    def terms(self) -> frozenset[str]:
        """All the words that the roles list."""
        lists = (terms for role in self.roles for _, terms in by_classes(role.get("terms", ())))
        return frozenset(term for terms in lists for term in terms.split(", "))

    @cached_property
    def attributes(self) -> frozenset[str]:
        """The attributes in whose classes the entries differ."""
        return frozenset(name for entry in self.entries for name in entry.classes)

    def choose(self, z: Tensor, beliefs: Beliefs, names: Container[int] = ()) -> list[Entry]:
        """Return each latent's entry. The router picks the role, and the heads pick the likeliest classes.

        The rows in `names` are known to be people's names, and get that role.
        """
        log_odds = {
            (name, label): column
            for name, (classes, log_p) in beliefs.items()
            for label, column in zip(classes, (log_p.double() - log_p[:, :1]).T.tolist(), strict=True)
        }

        def log_odds_against_neutral(entry: Entry, row: int) -> float:
            return sum(log_odds[name, label][row] for name, label in entry.classes.items() if name in beliefs)

        roles = self.layers(z).argmax(-1).tolist()
        if name_roles := [number for number, role in enumerate(self.roles) if role["slot"] == "name"]:
            roles = [name_roles[0] if row in names else role for row, role in enumerate(roles)]
        return [
            max(self.by_role[role], key=lambda entry: log_odds_against_neutral(entry, row))
            for row, role in enumerate(roles)
        ]
