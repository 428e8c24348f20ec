"""Decodes a word's latent to one of a finite set of entries.

Quantising is what makes the result exact: two words that reach the same entry are the same to any decoder.
"""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from dice_hf.latent.energy import Beliefs
from dice_hf.latent.precision import Float32Module
from dice_hf.text.tagging import Entry


def classes_key(classes: Sequence[tuple[str, str]]) -> str:
    return "|".join(f"{attribute}={label}" for attribute, label in sorted(classes))


def by_classes(table: Any) -> list[tuple[dict[str, str], Any]]:
    """config.json sorts a dict's keys, so only a list of pairs can keep an order of its own."""
    pairs = sorted(table.items()) if isinstance(table, Mapping) else table
    return [(dict(pair.split("=", 1) for pair in key.split("|") if pair), value) for key, value in pairs]


class Router(Float32Module):
    """`roles` holds `{"name", "slot", "wordings": {classes_key: wording}}`; the empty key is neutral.

    A role may also list `"terms"` by the same keys, commonest first, from which a decoder's codebook starts,
    and those of them that are `"ambiguous"`.
    """

    def __init__(
        self, roles: Sequence[Mapping[str, Any]], latent: int, owner: str = "", hidden: int = 128
    ) -> None:
        super().__init__()
        self.roles = roles
        self.entries: list[Entry] = []
        self.by_role: list[list[Entry]] = []
        for number, role in enumerate(roles):
            first = len(self.entries)
            wordings = by_classes(role["wordings"])
            examples = [wording for classes, wording in wordings if classes.get("gender") == "female"]
            example = next(iter(examples or [wording for classes, wording in wordings if classes]), "")
            for classes, wording in wordings:
                self.entries.append(
                    Entry(
                        len(self.entries),
                        number,
                        role["name"],
                        role["slot"],
                        classes,
                        wording,
                        owner,
                        example,
                    )
                )
            self.by_role.append(self.entries[first:])
        self.layers = nn.Sequential(nn.Linear(latent, hidden), nn.GELU(), nn.Linear(hidden, len(roles)))

    @cached_property
    def terms(self) -> frozenset[str]:
        """The words that its roles list."""
        lists = (terms for role in self.roles for _, terms in by_classes(role.get("terms", ())))
        return frozenset(term for terms in lists for term in terms.split(", "))

    @cached_property
    def attributes(self) -> frozenset[str]:
        """Those whose classes tell its entries apart."""
        return frozenset(name for entry in self.entries for name in entry.classes)

    def choose(self, z: Tensor, beliefs: Beliefs, names: Container[int] = ()) -> list[Entry]:
        """The router picks each latent's role, and the heads the likeliest classes that the role has.

        The rows in `names` are known to be people's names.
        """
        odds = {
            (name, label): column
            for name, (classes, log_p) in beliefs.items()
            for label, column in zip(classes, (log_p.double() - log_p[:, :1]).T.tolist(), strict=True)
        }

        def likelihood(entry: Entry, row: int) -> float:
            """Against that of being neutral in everything."""
            return sum([odds[pair][row] for pair in entry.classes.items() if pair[0] in beliefs])

        roles = self.layers(z).argmax(-1).tolist()
        if named := [number for number, role in enumerate(self.roles) if role["slot"] == "name"]:
            roles = [named[0] if row in names else role for row, role in enumerate(roles)]
        return [
            max(self.by_role[role], key=lambda entry: likelihood(entry, row))
            for row, role in enumerate(roles)
        ]
