"""The grammar's slots that take another rule, or that remember a choice until the text ends.

{let.rule} {it}        `it` is written by that rule from here on; with no rule named, `kind` chooses one
{same.rule}            the same alternative of the rule each time
{again.rule}           the same text each time
{either_order.rule}    all the rule's alternatives, shuffled
{an.rule}              the text after "a" or "an"
{any.slot}             a term of that slot of the vocabulary, drawn evenly
{any_term}             any term, drawn evenly, as `it` in the rule `around_ROLE` or `around_SLOT`
"""

from collections.abc import Callable

from dice_hf.text.english import takes_an
from dice_hf.training.texts.grammar import Grammar, Template
from dice_hf.training.texts.labels import Segment, is_labelled, text_of
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import PRONOUNS, Generator
from dice_hf.vocabulary.terms import Term

_TAUGHT_ELSEWHERE = ("name", "number", "thing", "lineage", *PRONOUNS)
"""`any_term` skips the roles in these slots, unless a role has an `around_` rule of its own."""


class Repeats:
    """Fills the slots that are listed above. Call `forget` before each text."""

    def __init__(self, grammar: Grammar, generator: Generator) -> None:
        self.grammar, self.random = grammar, generator.random
        roles = [role for row in generator.slots.values() for role in row]
        self._by_slot = {
            slot: [term for role in row for term in role.terms] for slot, row in generator.slots.items()
        }
        self._given_names = {term.text.lower() for term in vocabulary.roles()["name"].terms}
        self._framed: list[tuple[Term, str]] = []
        for role in (*roles, *vocabulary.optional_roles().values()):
            own = f"around_{role.name}" in grammar.rules
            if own or role.slot not in _TAUGHT_ELSEWHERE:
                self._framed += [(term, f"around_{role.name if own else role.slot}") for term in role.terms]
        self.slots: dict[str, Callable[[str], list[Segment]]] = {
            "let": self._let,
            "it": self._it,
            "same": self._same,
            "again": self._again,
            "either_order": self._either_order,
            "an": self._an,
            "any": lambda slot: [self.random.choice(self._by_slot[slot])],
            "any_term": self._any_term,
        }
        self.forget()

    def forget(self) -> None:
        self._bound: str | Term = ""
        self._alternatives: dict[str, Template] = {}
        self._texts: dict[str, list[Segment]] = {}

    def _let(self, rule: str) -> list[Segment]:
        self._bound = rule
        if not rule:
            self.grammar("kind")
        return []

    def _it(self, _: str) -> list[Segment]:
        if self._bound:
            return self.grammar(self._bound) if isinstance(self._bound, str) else [self._bound]
        # Nothing in the text says what it is, so it must not be a town or a trade that is also a given name.
        while True:
            parts = [*self._let(""), *self._it("")]
            if any(map(is_labelled, parts)) or "".join(map(text_of, parts)).lower() not in self._given_names:
                return parts

    def _same(self, rule: str) -> list[Segment]:
        chosen = self._alternatives.setdefault(rule, self.random.choice(self.grammar.rules[rule]))
        return self.grammar.expand(chosen)

    def _again(self, rule: str) -> list[Segment]:
        return list(self._texts.setdefault(rule, self.grammar(rule)))

    def _either_order(self, rule: str) -> list[Segment]:
        alternatives, gap = self.grammar.rules[rule], self.random.choice(" \n")
        shuffled = self.random.sample(alternatives, len(alternatives))
        return [part for one in shuffled for part in (gap, *self.grammar.expand(one))][1:]

    def _an(self, rule: str) -> list[Segment]:
        parts = self.grammar(rule)
        return ["an " if takes_an("".join(map(text_of, parts))) else "a ", *parts]

    def _any_term(self, _: str) -> list[Segment]:
        self._bound, rule = self.random.choice(self._framed)
        return self.grammar(rule)
