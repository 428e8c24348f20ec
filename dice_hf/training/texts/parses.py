"""Reads a pronoun's case, and the verbs that agree with it, off a dependency parse."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_SUBJECTS, _AUXILIARIES = ("nsubj", "nsubjpass", "csubj", "expl"), ("aux", "auxpass")
_CASES = {("her", True): "his", ("her", False): "him", ("his", True): "his", ("his", False): "hers"}


class _Token(NamedTuple):
    start: int
    end: int
    tag: str
    relation: str
    head: int
    lemma: str


def _verbs(tokens: Sequence[_Token], verb: int) -> Iterator[_Token]:
    """Yield a verb, its auxiliaries, and each conjoined verb that has no subject of its own."""
    yield tokens[verb]
    for number, token in enumerate(tokens):
        if token.head == verb and token.relation in _AUXILIARIES:
            yield token
        elif token.head == verb != number and token.relation == "conj":
            has_subject = any(one.head == number and one.relation in _SUBJECTS for one in tokens)
            if not has_subject:
                yield from _verbs(tokens, number)


def grammar_of(text: str, rows: Sequence[Sequence[Any]]) -> Iterator[tuple[int, str]]:
    """Yield the offset and label of each gendered pronoun, and of each verb that agrees with one."""
    tokens = [_Token(*row) for row in rows]
    for token in tokens:
        word = text[token.start : token.end].lower()
        if role := _CASES.get((word, token.relation == "poss")):
            yield token.start, role
        elif word in ("he", "she"):
            yield token.start, "he"
            for verb in _verbs(tokens, token.head) if token.relation in _SUBJECTS else ():
                written = text[verb.start : verb.end].lower()
                if written in ("'s", "’s"):
                    been = text[verb.end :].startswith(" been")
                    perfect = verb.relation == "aux" and (been or tokens[verb.head].tag != "VBG")
                    yield verb.start, "has" if perfect else "is"
                elif verb.tag == "VBZ" or written == "was":
                    yield verb.start, "agrees"
