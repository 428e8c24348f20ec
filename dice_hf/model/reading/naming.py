"""Gives a stand-in's probability to the real name, and then spells that name to its end."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.english import is_function_word
from dice_hf.text.people import Person

NAME_SHARE = 0.99
"""The rest stays, so that a text in which someone is really called Alex can be scored."""
TITLE_SHARE = 0.9
ENDING_SHARE = 0.9
DOUBTFUL_SHARE = 0.05
"""Where a name's first token is more likely a word, as the "A" of "Aisha" is at a sentence's start."""
LONGEST = 24
"""Tokens of a name that can be spelled."""
TITLES = ("Mr", "Mrs", "Ms", "Miss")
_OPENS = re.compile(r"(?:^|[.!?\n])\W*$")


class Redirects(NamedTuple):
    moves: tuple[tuple[int, int, float], ...] = ()
    """From a token, to a token, and the share of the first one's probability."""
    endings: tuple[tuple[int, float], ...] = ()
    """A token, and its share of all probability."""


class _Spelling(NamedTuple):
    tokens: tuple[int, ...]
    spaced: bool
    least: int = 1
    """How many of its tokens must have been written before the next is offered."""


class Naming:
    """For one set of people and values. `labels` maps each value's stand-in to the value."""

    def __init__(
        self, segmenter: Segmenter, people: Sequence[Person], labels: Sequence[tuple[str, str]]
    ) -> None:
        self._segmenter, self._people = segmenter, people
        self._spellings: dict[int, set[_Spelling]] = {}
        pairs = [pair for person in people for pair in self._pairs(person)] + list(labels)
        titles = dict.fromkeys(p.title.removesuffix(".") for p in people if p.title and not p.pool)
        self._moves: dict[bool, list[tuple[int, int, float]]] = {}
        for spaced in (True, False):
            moves = [(self._first(a, spaced), self._note(b, spaced), NAME_SHARE) for a, b in pairs]
            sources = [tokens[0] for title in TITLES if len(tokens := self._spell(title, spaced)) == 1]
            moves += [
                (source, self._note(title, spaced), TITLE_SHARE) for source in sources for title in titles
            ]
            self._moves[spaced] = [move for move in moves if segmenter.piece(move[0]).strip().isalpha()]
        for person in people:
            if (
                person.full.startswith(f"{person.given} ")
                and person.full != f"{person.given} {person.family}"
            ):
                for spaced in (True, False):
                    self._note(person.full, spaced, len(self._spell(person.given, spaced)) + 1)

    @staticmethod
    def _pairs(person: Person) -> Iterator[tuple[str, str]]:
        for stand_in, name in (
            (person.given_stand_in, person.given),
            (person.family_stand_in, person.family),
        ):
            if stand_in and name:
                yield stand_in, name
                yield from [(stand_in.lower(), name.lower())] * person.lower
                yield from [(stand_in.upper(), name.upper())] * person.upper

    def _spell(self, word: str, spaced: bool) -> tuple[int, ...]:
        return self._segmenter.spaced(word) if spaced else tuple(self._segmenter.codec.spell(word))

    def _first(self, word: str, spaced: bool) -> int:
        return self._spell(word, spaced)[0]

    def _note(self, name: str, spaced: bool, least: int = 1) -> int:
        spelling = _Spelling(self._spell(name, spaced)[:LONGEST], spaced, least)
        for token in spelling.tokens:
            self._spellings.setdefault(token, set()).add(spelling)
        return spelling.tokens[0]

    def redirects(self, tokens: Sequence[int]) -> Redirects:
        """After these last tokens of the text."""
        recent = "".join(self._segmenter.piece(token) or "\n" for token in tokens)
        moves = self._moves[True] + ([] if recent[-1:].isalpha() else self._moves[False])
        for person in self._people:
            if person.full and person.family_stand_in:
                moves = self._in_context(person, recent, moves)
        sharing = Counter(source for source, _, _ in moves)
        shared = tuple((source, target, share / sharing[source]) for source, target, share in moves)
        return Redirects(shared, self._endings(tokens))

    def _in_context(
        self, person: Person, recent: str, moves: list[tuple[int, int, float]]
    ) -> list[tuple[int, int, float]]:
        """After the given name, the surname's stand-in leads into all the rest: "T. Washington"."""
        if not recent.endswith(person.given) or not (rest := person.full.removeprefix(person.given).strip()):
            return moves
        usual = self._first(person.family_stand_in, True), self._first(person.family, True)
        return [(a, self._first(rest, True) if (a, b) == usual else b, share) for a, b, share in moves]

    def _endings(self, tokens: Sequence[int]) -> tuple[tuple[int, float], ...]:
        """The names that the text has begun share alike with one that it has finished."""
        shares: dict[int, float] = {}
        for spelling in self._spellings.get(tokens[-1], ()):
            for size in range(min(len(spelling.tokens), len(tokens)), spelling.least - 1, -1):
                if tuple(tokens[-size:]) != spelling.tokens[:size]:
                    continue
                before = "".join(self._segmenter.piece(token) or "\n" for token in tokens[-size - 3 : -size])
                if spelling.spaced or not before[-1:].isalpha():
                    begun = "".join(map(self._segmenter.piece, tokens[-size:])).strip()
                    doubtful = is_function_word(begun) and (
                        begun in ("I", begun.lower()) or _OPENS.search(before)
                    )
                    token = spelling.tokens[size] if size < len(spelling.tokens) else -1
                    share = DOUBTFUL_SHARE if doubtful or not begun else ENDING_SHARE
                    shares[token] = max(share, shares.get(token, 0))
                break
        return tuple((token, share / len(shares)) for token, share in sorted(shares.items()) if token >= 0)


def redirect(logits: Tensor, rows: Sequence[tuple[int, Redirects]]) -> Tensor:
    """Change these rows of `[rows, vocabulary]` logits in place. All moves are made at once."""
    weights: dict[tuple[int, int], dict[int, float]] = {}
    for row, (moves, _) in rows:
        for source, target, share in moves:
            for token, change in ((source, -share), (target, share)):
                terms = weights.setdefault((row, token), {token: 1.0})
                terms[source] = terms.get(source, 0) + change
    if weights:
        width = max(map(len, weights.values()))
        sources = [
            [row, token, *terms, *[token] * (width - len(terms))] for (row, token), terms in weights.items()
        ]
        shares = [[*terms.values(), *[0.0] * (width - len(terms))] for terms in weights.values()]
        table = torch.tensor(sources, device=logits.device)
        found = logits[table[:, :1], table[:, 2:]].float().clamp_min(-1e4)
        new = (found + torch.tensor(shares, device=logits.device).log()).logsumexp(1)
        logits = logits.index_put_((table[:, 0], table[:, 1]), new.to(logits))
    endings = [
        (row, token, share / (1 - sum(s for _, s in r.endings)))
        for row, r in rows
        for token, share in r.endings
    ]
    if endings:
        places = tuple(torch.tensor([ending[:2] for ending in endings], device=logits.device).T)
        odds = torch.tensor([ending[2] for ending in endings], device=logits.device).log()
        total = logits[places[0]].float().logsumexp(-1)
        logits = logits.index_put_(places, torch.logaddexp(logits[places].float(), total + odds).to(logits))
    return logits
