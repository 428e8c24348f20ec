"""Finds where a name ends, from the tagger's joins and from the names that are known."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dice_hf.text.english import is_function_word
from dice_hf.text.finding.words import Word
from dice_hf.text.people import People
from dice_hf.text.slots import KNOWN
from dice_hf.text.tagging import PERSON
from dice_hf.text.units import LETTERS, fold, is_cased

LONGEST = 8
"""The most words in a name. The bound lets word scope settle each name soon after it ends."""
LIKELY = 0.1
"""The probability of a person that is enough for a word that is known to be in someone's name."""
_INSIDE = re.compile(r"[-'’._+\t]| ['‘’]|,?[ \xa0]{1,3}|\.[-,] ?| {0,3}\r?\n[ \t]*")
_NICKNAME = re.compile(r"""\.? (?:"\w+"|“\w+”|'\w+'|‘\w+’|\(\w+\)) """)
_MAILBOX = re.compile(r"\d*@(?!\s)")


def in_an_address(first: Word, last: Word) -> bool:
    """Whether these words are part of an e-mail address, a handle, a link or a file's name."""
    in_a_path = first.before.endswith("/") and first.text.islower()
    underscore = first.before.endswith("_") != last.after.startswith("_")
    return first.before.endswith("@") or in_a_path or underscore or _MAILBOX.match(last.after) is not None


def _is_nickname(word: Word) -> bool:
    return _NICKNAME.fullmatch(word.before + word.text + word.after) is not None


def _may_join(words: Sequence[Word], first: int, index: int) -> bool:
    """Whether what stands before word `index` can be inside the name that starts at word `first`."""
    last, word = words[index - 1], words[index]
    if word.has_slot(KNOWN):
        return False
    if word.before[-1:].isspace():  # A name does not run on into the e-mail address after it.
        rest = (one.after for one in words[index : index + LONGEST] if one.after not in (".", "_", "+", "-"))
        if _MAILBOX.match(next(rest, "")):
            return False
    abbreviated = word.before == ". " and len(last.text) <= 4
    nickname = _is_nickname(word) or (index - 1 > first and _is_nickname(last))
    return abbreviated or nickname or _INSIDE.fullmatch(word.before) is not None


def listed_end(words: Sequence[Word], first: int, people: People) -> int:
    """Return the end of the longest whole entry of `hide` that starts at word `first`, or `first`."""
    end = first
    said: tuple[str, ...] = (fold(words[first].text),)
    while said in people.listed:
        index = first + len(said)
        end = index if people.listed[said] else end
        if index == len(words) or not _may_join(words, first, index):
            break
        said += (fold(words[index].text),)
    if end == first + 1 and words[first].text.islower() and people.is_ordinary(said[0]):
        # The verb "may" is no exact match of "May".
        end -= not any(person.lower for person in people.called(said[0]))
    return end if any(word.free for word in words[first:end]) else first


def _is_known(word: Word, people: People) -> bool:
    """Whether a word of someone's name means that person here, and not a place, a firm or a month."""
    if not (word.free and people.called(word.text)):
        return False
    key = fold(word.text)
    if word.tag.person >= LIKELY or (in_an_address(word, word) and not is_function_word(key)):
        return True
    return word.tag.kind in ("", PERSON) and not (people.is_ordinary(key) or is_function_word(key))


def _completes(name: Sequence[Word], word: Word, people: People) -> bool:
    """Whether the word and the last of `name` are two words of one known name."""
    last, gap = name[-1], word.before
    one, other = fold(last.text), fold(word.text)
    if not (last.free or word.free) or any(fold(earlier.text) == other for earlier in name):
        return False
    if gap == ", ":
        return any(one in person.surname_keys and other in person.given_keys for person in people.called(one))
    letter, rest = sorted((one, other), key=len)
    if len(letter) == 1 and is_cased(letter):  # As in "J. Baker", "baker_j@" and "O'Brien".
        is_initial = gap in (".", "_", "'", "’") or (gap == ". " and letter == one and last.text.isupper())
        parts = (part for person in people.called(rest) for part in person.words)
        return is_initial and any(part != rest and part[0] == letter for part in parts)
    return gap != ". " and any({one, other} <= person.all_keys for person in people.called(one))


def name_end(words: Sequence[Word], first: int, people: People) -> int:
    """Return the index after the last word of the name that starts at word `first`, or `first` if none does.

    A name in which the detector found a word takes in all that the tagger joins to it. Any other name reaches
    only as far as its known words.
    """
    end, known = first, set[int]()
    while end < min(len(words), first + LONGEST) and not words[first].has_slot(KNOWN):
        word = words[end]
        if end > first:
            completes = _completes(words[first:end], word, people)
            if not (completes or (word.tag.joins and word.free)) or not _may_join(words, first, end):
                break
            known.update((end - 1, end) * completes)
        listed = listed_end(words, end, people)
        known.update(range(end, max(listed, end + _is_known(word, people))))
        end = max(listed, end + 1)
    end -= end - 1 > first and _is_nickname(words[end - 1])
    head = words[first]
    likely = head.free and (head.tag.kind == PERSON or (head.tag.person >= LIKELY and not head.finding))
    if (head.has_slot("name") or first in known or likely) and any(
        w.has_slot("name") for w in words[first:end]
    ):
        return end
    return min(end, max(known) + 1) if first in known else first


class UnspacedNames:
    """In a script without spaces, a known name has to be cut out of the letters around it."""

    def __init__(self, names: Iterable[str]) -> None:
        words = (word for name in names for word in LETTERS.findall(name))
        self._words = {word for word in words if not any(map(is_cased, word))}
        self._sizes = sorted(set(map(len, self._words)), reverse=True)

    def cuts(self, text: str) -> Iterator[int]:
        """Yield the start and the end of each, taking the longest where several start together."""
        start = 0
        while self._words and start < len(text):
            words = (text[start : start + size] for size in self._sizes)
            if word := next(filter(self._words.__contains__, words), ""):
                yield from (start, start + len(word))
            start += len(word) or 1
