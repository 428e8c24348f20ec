"""The router's layout, taken from the training vocabulary."""

from itertools import combinations
from typing import Any

from dice_hf.detector.roles import classes_key
from dice_hf.vocabulary import terms as vocabulary


def _terms(role: vocabulary.Role) -> dict[str, Any]:
    """What a decoder's codebook starts from. A first name such as "Will" cannot stand for other names."""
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
    """The layout of an optional head's own router."""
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
    """For each role, an entry for every subset of the classes that its words have."""
    roles = []
    for role in vocabulary.roles().values():
        wordings = {"": role.neutral}
        for classes, terms in role.groups.items():
            wordings[classes_key(classes)] = terms[0].text
        for classes, terms in role.groups.items():
            for size in range(1, len(classes)):
                for subset in combinations(classes, size):
                    # Any wording of these words would give their gender away.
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
