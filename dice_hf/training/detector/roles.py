"""Lays out a new detector's routers from the roles of the vocabulary. `Router` describes the format."""

from itertools import combinations
from typing import Any

from dice_hf.detector.roles import classes_key
from dice_hf.vocabulary import terms as vocabulary


def _terms(role: vocabulary.Role) -> dict[str, Any]:
    """List the words from which a codebook starts, and the names such as "Will" that it must not use."""
    trained = {
        classes_key(classes): [term.text for term in terms if not vocabulary.is_held_out(term)]
        for classes, terms in role.groups.items()
    }
    listed: dict[str, Any] = {"terms": [[key, ", ".join(words)] for key, words in trained.items()]}
    if role.slot == "name":
        listed["ambiguous"] = ", ".join(
            t.text for t in role.terms if t.text.lower() in vocabulary.ambiguous_words()
        )
    return listed


def optional_roles(attribute: str) -> list[dict[str, Any]]:
    """Return the layout of an optional head's own router."""
    roles = []
    for role in vocabulary.optional_roles().values():
        groups = {
            classes_key(c): [t.text for t in terms]
            for c, terms in role.groups.items()
            if c[0][0] == attribute
        }
        if groups:
            wordings = [["", role.neutral], *([key, words[0]] for key, words in groups.items())]
            roles.append({"name": role.name, "slot": role.slot, "wordings": wordings})
    return roles


def vocabulary_roles() -> list[dict[str, Any]]:
    """Return the main router's layout. A role has an entry for every subset of its words' classes."""
    roles = []
    for role in vocabulary.roles().values():
        wordings = {"": role.neutral}
        for classes, terms in role.groups.items():
            wordings[classes_key(classes)] = terms[0].text
        for classes, terms in role.groups.items():
            for size in range(1, len(classes)):
                for subset in combinations(classes, size):
                    # Each of these words shows a gender, so only a subset that has one can use them.
                    wordings.setdefault(
                        classes_key(subset), terms[0].text if "gender" in dict(subset) else role.neutral
                    )
        roles.append(
            {
                "name": role.name,
                "slot": role.slot,
                "wordings": list(map(list, wordings.items())),
                **_terms(role),
            }
        )
    return roles
