"""What the decoder is fed in the place of each token, given what moved and who stands in for whom."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dice_hf.latent.codebook import Codebook
from dice_hf.model.reading.segmenter import Segmenter, clusters
from dice_hf.model.settings import COLLAPSE_FROM
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.records import LABEL, NAME, TERM
from dice_hf.text.stand_ins import letter
from dice_hf.text.tagging import Entry
from dice_hf.text.units import Unit


class Input(NamedTuple):
    """One decoder position: the mean embedding of `tokens`, blended by strength with what replaces them."""

    tokens: tuple[int, ...]
    codebook: Codebook | None = None
    entry: int = -1
    unspaced: bool = False
    toward: int = -1
    """A stand-in's token, in the place of an entry."""
    apart: tuple[tuple[int, ...], ...] = ()
    """For a role's second or later term: the entry is shifted from the first of two letters to the other."""


def _plain(tokens: Sequence[int]) -> tuple[Input, ...]:
    return tuple(Input((token,)) for token in tokens)


def _start(units: Sequence[Unit], part: Mention) -> int:
    """The space before a rare name may have a token of its own, which would tell of the name."""
    first = part.first.unit
    return first - (first > 0 and units[first - 1].text == " " and units[first].text[0] != " ")


class Inputs:
    def __init__(
        self, segmenter: Segmenter, codebooks: Callable[[Entry], Codebook | None], strength: float
    ) -> None:
        self.segmenter, self.codebooks, self.strength = segmenter, codebooks, strength

    def _stand_in(self, part: Mention, lead: Sequence[Unit], tokens: Sequence[int]) -> tuple[Input, ...]:
        before = "".join(unit.text for unit in lead).removesuffix(part.first.text)
        spelled = self.segmenter.codec.spell(before + part.stand_in)
        if self.strength == 1:
            return _plain(spelled)
        return tuple(Input(tuple(tokens), toward=token) for token in spelled)

    def __call__(
        self,
        units: Sequence[Unit],
        tokens: Sequence[int],
        span: range,
        token_count: int,
        moved: Mapping[int, Entry],
        parts: Sequence[Mention],
    ) -> list[tuple[Input, ...]]:
        """By token, for the units of `span`. What stands for several tokens comes with the last of them."""
        collapse = self.strength >= COLLAPSE_FROM
        whole = [part for part in parts if part.kind in (NAME, LABEL)]
        replaced = {n: part for part in whole for n in range(_start(units, part), part.last.unit + 1)}
        numbers = {part.last.unit: part.number for part in parts if part.kind == TERM}
        moved = {unit: entry for unit, entry in moved.items() if unit not in replaced}

        def joins(index: int, step: int) -> int | None:
            """The neighbour that forms one term with this word: "African American", "Anglo-Saxon"."""
            other = index + step
            other += step * (0 <= other < span.stop and units[other].text == "-")
            same_role = other in moved and moved[other].role_name == moved[index].role_name
            return other if collapse and same_role else None

        def changed(index: int, own: tuple[int, ...], end: int) -> tuple[Input, ...] | None:
            """What stands for a unit with these tokens, or None if they stay."""
            text = units[index].text
            if part := replaced.get(index):
                lead = units[_start(units, part) : part.first.unit + 1]
                ends = index == part.last.unit
                return self._stand_in(part, lead, tokens[lead[0].start : end]) if ends else ()
            if index not in moved:
                if (
                    collapse
                    and (index + 1 in moved or index + 1 in replaced)
                    and text.strip() in ("an", "An")
                ):
                    # "An" would give away the first letter of the word that moved.
                    spell = self.segmenter.spaced if text[0] == " " else self.segmenter.encode
                    return (Input(tuple(spell(text.strip()[0]))),)
                return () if text == "-" and index - 1 in moved and joins(index - 1, 1) is not None else None
            if joins(index, 1) is not None:
                return ()
            head = index
            while (earlier := joins(head, -1)) is not None:
                head = earlier
            entry = Input(own, self.codebooks(moved[index]), moved[index].index, units[head].text[0] != " ")
            if number := numbers.get(index):
                entry = entry._replace(apart=tuple(self.segmenter.spaced(letter(n)) for n in (0, number)))
            if not collapse:
                return tuple(entry._replace(tokens=(token,)) for token in own)
            # At full strength the tokens play no part, and leaving them out saves feeding it again.
            return (entry if self.strength < 1 else entry._replace(tokens=()),)

        inputs: list[tuple[Input, ...]] = []
        for cluster, end in clusters(units, span, token_count):
            given = tuple(tokens[units[cluster[0]].start : end])
            # Units that share a token are spelled apart, so a mark reaches the decoder without its word.
            owns = (
                [tuple(self.segmenter.codec.spell(units[n].text)) for n in cluster]
                if cluster[1:]
                else [given]
            )
            changes = [changed(index, own, end) for index, own in zip(cluster, owns, strict=True)]
            if all(change is None for change in changes):
                inputs += zip(_plain(given))
                continue
            fed = [
                _plain(own) if change is None else change for own, change in zip(owns, changes, strict=True)
            ]
            if collapse or cluster[1:]:
                inputs += [*[()] * (len(given) - 1), sum(fed, ())]
            else:
                inputs += zip(fed[0])
        return inputs
