"""Works out what the decoder is fed in place of each token, given the moved words and their stand-ins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dice_hf.latent.codebook import Codebook
from dice_hf.model.reading.segmenter import Segmenter, clusters
from dice_hf.model.settings import COLLAPSE_FROM
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.records import LABEL, NAME, TERM
from dice_hf.text.stand_ins import letter
from dice_hf.text.tagging import Entry
from dice_hf.text.units import Unit


class DecoderInput(NamedTuple):
    """One position of the decoder's input: the mean embedding of `tokens`, blended toward a replacement.

    The replacement is a codebook's vector, or a stand-in's token. The strength says how far to blend.
    """

    tokens: tuple[int, ...]
    codebook: Codebook | None = None
    entry: int = -1
    """The replacement's row in the codebook."""
    unspaced: bool = False
    """Whether the word has no space before it, which the codebook marks with an offset."""
    toward: int = -1
    """The stand-in's token, if that is the replacement."""
    apart: tuple[tuple[int, ...], ...] = ()
    """The tokens of two letters. The vector is shifted from the first toward the second, so that a role's
    second term ("Hindu" after "Muslim") differs from its first."""


TokenInputs = tuple[DecoderInput, ...]


def unchanged(tokens: Sequence[int]) -> TokenInputs:
    """Return the inputs that feed these tokens as they are."""
    return tuple(DecoderInput((token,)) for token in tokens)


def _first_unit(units: Sequence[Unit], mention: Mention) -> int:
    """Return where a mention starts, counting a lone space before it: that would reveal a rare name."""
    first = mention.first.unit
    has_lone_space = first > 0 and units[first - 1].text == " " and units[first].text[0] != " "
    return first - 1 if has_lone_space else first


@dataclass
class _Changes:
    """The changes to make in one stretch of a text. Each mapping is keyed by the index of a unit."""

    units: Sequence[Unit]
    tokens: Sequence[int]
    end: int
    """The index after the stretch's last unit."""
    moved: Mapping[int, Entry]
    """The words that become a codebook's vector."""
    replaced: Mapping[int, Mention]
    """The units that become a stand-in."""
    term_numbers: Mapping[int, int]
    """Which term of its role a word is, counting from 0."""


class InputBuilder:
    """Builds the decoder's inputs at one strength.

    From `COLLAPSE_FROM` up, a moved word takes one position however many tokens it has. Below that, each of
    its tokens keeps its position, and is blended.
    """

    def __init__(
        self, segmenter: Segmenter, codebooks: Callable[[Entry], Codebook | None], strength: float
    ) -> None:
        self.segmenter, self.codebooks, self.strength = segmenter, codebooks, strength
        self._collapse = strength >= COLLAPSE_FROM

    def build(
        self,
        units: Sequence[Unit],
        tokens: Sequence[int],
        span: range,
        token_count: int,
        moved: Mapping[int, Entry],
        mentions: Sequence[Mention],
    ) -> list[TokenInputs]:
        """Return the inputs of each token in the units of `span`.

        What replaces several tokens comes with the last of them, and the others get nothing.
        """
        replaced = {
            index: mention
            for mention in mentions
            if mention.kind in (NAME, LABEL)
            for index in range(_first_unit(units, mention), mention.last.unit + 1)
        }
        moved = {index: entry for index, entry in moved.items() if index not in replaced}
        term_numbers = {mention.last.unit: mention.number for mention in mentions if mention.kind == TERM}
        changes = _Changes(units, tokens, span.stop, moved, replaced, term_numbers)
        inputs: list[TokenInputs] = []
        for cluster, end in clusters(units, span, token_count):
            inputs += self._for_cluster(changes, cluster, end)
        return inputs

    def _for_cluster(self, changes: _Changes, cluster: range, end: int) -> list[TokenInputs]:
        """Return the inputs of each token in a run of units that share tokens. Most runs have one unit."""
        given = tuple(changes.tokens[changes.units[cluster[0]].start : end])
        spellings = [given]
        if len(cluster) > 1:
            # Tokenize each unit alone, so that the "/" of "/she" reaches the decoder without the word.
            spellings = [tuple(self.segmenter.codec.spell(changes.units[index].text)) for index in cluster]
        new = [
            self._for_unit(changes, index, own, end) for index, own in zip(cluster, spellings, strict=True)
        ]
        if all(inputs is None for inputs in new):
            return [(one,) for one in unchanged(given)]
        fed: TokenInputs = ()
        for own, inputs in zip(spellings, new, strict=True):
            fed += unchanged(own) if inputs is None else inputs
        if self._collapse or len(cluster) > 1:
            return [*[()] * (len(given) - 1), fed]
        return [(one,) for one in fed]

    def _for_unit(self, changes: _Changes, index: int, own: tuple[int, ...], end: int) -> TokenInputs | None:
        """Return what replaces a unit whose tokens are `own`, or None if they stay."""
        if mention := changes.replaced.get(index):
            return self._stand_in(changes, mention, end) if index == mention.last.unit else ()
        if index in changes.moved:
            return self._codebook_vector(changes, index, own)
        text = changes.units[index].text
        next_changes = index + 1 in changes.moved or index + 1 in changes.replaced
        if self._collapse and next_changes and text.strip() in ("an", "An"):
            # "An" would give away the first letter of the hidden word.
            spell = self.segmenter.spaced if text[0] == " " else self.segmenter.encode
            return (DecoderInput(tuple(spell(text.strip()[0]))),)
        if text == "-" and index - 1 in changes.moved and self._partner(changes, index - 1, 1) is not None:
            return ()
        return None

    def _partner(self, changes: _Changes, index: int, step: int) -> int | None:
        """Return the next or previous word if it forms one term with this one, as in "Anglo-Saxon"."""
        other = index + step
        if 0 <= other < changes.end and changes.units[other].text == "-":
            other += step
        same_role = (
            other in changes.moved and changes.moved[other].role_name == changes.moved[index].role_name
        )
        return other if self._collapse and same_role else None

    def _stand_in(self, changes: _Changes, mention: Mention, end: int) -> TokenInputs:
        opening = changes.units[_first_unit(changes.units, mention) : mention.first.unit + 1]
        space = "".join(unit.text for unit in opening).removesuffix(mention.first.text)
        spelled = self.segmenter.codec.spell(space + mention.stand_in)
        if self.strength == 1:
            return unchanged(spelled)
        name = tuple(changes.tokens[opening[0].start : end])
        return tuple(DecoderInput(name, toward=token) for token in spelled)

    def _codebook_vector(self, changes: _Changes, index: int, own: tuple[int, ...]) -> TokenInputs:
        if self._partner(changes, index, 1) is not None:
            return ()  # The term's last word stands for all of it.
        first = index
        while (earlier := self._partner(changes, first, -1)) is not None:
            first = earlier
        entry = changes.moved[index]
        fed = DecoderInput(own, self.codebooks(entry), entry.index, changes.units[first].text[0] != " ")
        if number := changes.term_numbers.get(index):
            fed = fed._replace(apart=tuple(self.segmenter.spaced(letter(n)) for n in (0, number)))
        if not self._collapse:
            return tuple(fed._replace(tokens=(token,)) for token in own)
        # At full strength the tokens play no part. Without them, a word that grows need not be fed again.
        return (fed if self.strength < 1 else fed._replace(tokens=()),)
