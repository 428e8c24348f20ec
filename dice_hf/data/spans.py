"""Finds the words that name a group, by comparing parallel sentences that have different labels.

Each short run of words is cut out of each sentence in turn, which leaves a hole. If another sentence has the
same words around a hole and another label, what fills the hole names the group.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from dice_hf.vocabulary.terms import NEUTRAL

Span = tuple[int, int]
Words = tuple[str, ...]

MAX_WORDS = 4
PRONOUNS = frozenset(
    "he she they him her them his hers their theirs himself herself themselves themself".split()  # noqa: SIM905
)
_WORD = re.compile(r"\w+(?:-\w+)*")
_SINGULAR = {"are": "is", "were": "was", "have": "has", "re": "s", "ve": "s", "don": "doesn"}


def _words(text: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(text) if word[0].lower() not in ("a", "an")]


def _running_hashes(words: Words) -> list[int]:
    return list(accumulate(words, lambda key, word: hash((key, word)), initial=0))


@dataclass(frozen=True)
class ParsedSentence:
    """A labelled sentence, prepared for comparison."""

    label: str
    text: str
    shape: Words
    """Its words without a/an, with all pronouns made alike, and the verb after one made singular."""

    @property
    def words(self) -> list[re.Match[str]]:
        return _words(self.text)

    def holes(self) -> Iterator[tuple[Span, int]]:
        """Yield each short run of words, including empty ones, with a hash of the words around it."""
        size = len(self.shape)
        before, after = _running_hashes(self.shape), _running_hashes(self.shape[::-1])[::-1]
        for start in range(size + 1):
            for end in range(start, min(start + MAX_WORDS, size) + 1):
                if size - (end - start) >= max(end - start, 1):
                    yield (start, end), hash((before[start], after[end]))


def parse_sentence(text: str, label: str = "") -> ParsedSentence:
    shape, previous = [], ""
    for word in (word[0].casefold() for word in _words(text)):
        if previous in ("he", "she", "they"):
            shape.append(_SINGULAR.get(word, word).rstrip("iesy"))
        else:
            shape.append("he" if word in PRONOUNS else word)
        previous = word
    return ParsedSentence(label, text, tuple(shape))


class _Slot:
    """The runs of words, by label, that stand between one beginning and one ending."""

    def __init__(self) -> None:
        self.fillers: dict[str, dict[Words, None]] = defaultdict(dict)
        self._without: dict[tuple[str, frozenset[str]], Words | None] = {}
        self._labels: dict[frozenset[str], set[str]] = {}

    @cached_property
    def _shared(self) -> set[str]:
        counts = Counter(word for runs in self.fillers.values() for word in set().union(*runs))
        return {word for word, count in counts.items() if count > 1}

    def _avoids(self, label: str, words: frozenset[str]) -> bool:
        """Whether the label has a run with none of `words`.

        To stay fast, it bans only the words that it has met in a run so far, and caches each such search.
        """
        banned: frozenset[str] = frozenset()
        while True:
            if (label, banned) not in self._without:
                self._without[label, banned] = next(filter(banned.isdisjoint, self.fillers[label]), None)
            if (run := self._without[label, banned]) is None or words.isdisjoint(run):
                return run is not None
            banned |= words.intersection(run)

    def rivals(self, label: str, run: Words) -> int:
        """How many other labels have a run here that shares no word with `run`."""
        words = frozenset(self._shared.intersection(run))
        if words not in self._labels:
            self._labels[words] = {other for other in self.fillers if self._avoids(other, words)}
        return len(self._labels[words]) - (label in self._labels[words])


def _slots(sentences: list[ParsedSentence]) -> dict[int, _Slot]:
    """Return the holes that sentences of two labels share, by their hash. Most holes occur only once."""
    first: dict[int, str] = {}
    slots: dict[int, _Slot] = {}
    for sentence in sentences:
        for _, key in sentence.holes():
            if first.setdefault(key, sentence.label) != sentence.label and key not in slots:
                slots[key] = _Slot()
    for sentence in sentences:
        for (start, end), key in sentence.holes():
            if key in slots:
                slots[key].fillers[sentence.label][sentence.shape[start:end]] = None
    return slots


def _twins(sentences: list[ParsedSentence]) -> dict[Words, list[tuple[str, Words]]]:
    """Group the sentences that have pronouns by shape. Two labels for each wording are enough to keep."""
    twins = defaultdict(list)
    labels: dict[Words, set[str]] = defaultdict(set)
    for sentence in sentences:
        words = tuple(word[0].lower() for word in sentence.words)
        if not PRONOUNS.isdisjoint(words) and sentence.label not in labels[words] and len(labels[words]) < 2:
            labels[words].add(sentence.label)
            twins[sentence.shape].append((sentence.label, words))
    return twins


def _changed_pronoun(sentence: ParsedSentence, twins: list[tuple[str, Words]]) -> Span | None:
    for label, others in twins:
        if label != sentence.label:
            for word, other in zip(sentence.words, others, strict=True):
                if word[0].lower() in PRONOUNS and word[0].lower() != other:
                    return word.span()
    return None


def _changed_words(sentence: ParsedSentence, slots: dict[int, _Slot]) -> Span | None:
    """Return the shortest run that the most other labels fill differently, if there is only one."""
    ranks: dict[Span, tuple[int, int]] = {}
    dropped = []
    for (start, end), key in sentence.holes():
        if (
            start < end
            and key in slots
            and (votes := slots[key].rivals(sentence.label, sentence.shape[start:end]))
        ):
            ranks[start, end] = votes, start - end
            if () in slots[key].fillers.get(NEUTRAL, ()):
                dropped.append((start, end))
    top = max(ranks.values(), default=None)
    best = [hole for hole, rank in ranks.items() if rank == top]
    if len(best) != 1:
        return None
    start, end = best[0]
    # "South African" differs from "South Korean" in one word, but the neutral sentence drops both.
    start, end = next((hole for hole in dropped if hole[0] <= start and end <= hole[1]), best[0])
    words = sentence.words
    return words[start].start(), words[end - 1].end()


def recover_spans(texts: Sequence[str], labels: Sequence[str]) -> list[Span | None]:
    """Return the offsets of the one run of words in which each sentence differs from its parallels.

    The sentences may come in any order. Case, punctuation and a/an do not count as differences, and a
    pronoun counts only where nothing else differs.
    """
    sentences = [parse_sentence(text, label) for text, label in zip(texts, labels, strict=True)]
    twins, slots = _twins(sentences), _slots(sentences)
    return [
        None if s.label == NEUTRAL else _changed_pronoun(s, twins[s.shape]) or _changed_words(s, slots)
        for s in sentences
    ]


def find_words(words: str, text: str) -> Span | None:
    """Return the offsets of the first whole match of `words` in `text`. A match in their case wins."""
    pattern = rf"(?<!\w){re.escape(words)}(?!\w)"
    found = re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE)
    return found.span() if found else None
