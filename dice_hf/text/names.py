"""Where a name begins and ends.

The detector says which words are names or titles. These rules join them into whole names, and find the other
mentions of a name that is known.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from dice_hf.text.english import AFTER_A_VERB, BEFORE_A_PERSON, PREDICATE, RANKS, is_common, is_function_word
from dice_hf.text.people import SUFFIX, People
from dice_hf.text.slots import KNOWN, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, Word, fold, is_cased

LONGEST = 8
"""Words in a name. The bound lets word scope settle each name soon after it ends."""
_INNER = ("-", "'", "’")
_SPACES = (" ", "\N{NO-BREAK SPACE}")
_ADDRESS = (".", "_", "+")
_WIDE = re.compile(r" {0,3}\r?\n[ \t]*| {2,3}|\t")
_MAILBOX = re.compile(r"\d*@(?!\s)")
_FIELD_OPENS = re.compile(r"[\n:|#=][^\w,]*$")
_FIELD_ENDS = re.compile(r"[ *\"',]*(?:$|[\r\n|}])")


def stands_alone(first: Word, last: Word) -> bool:
    """Whether these words are all of a line, a heading or a field's value."""
    return bool((not first.unit or _FIELD_OPENS.search(first.before[-6:])) and _FIELD_ENDS.match(last.after))


def in_an_address(first: Word, last: Word) -> bool:
    """Whether these words are part of an e-mail address, a handle, a link or a file's name."""
    in_a_path = first.before.endswith("/") and first.text.islower()
    underscore = first.before.endswith("_") != last.after.startswith("_")
    return first.before.endswith("@") or in_a_path or underscore or _MAILBOX.match(last.after) is not None


def _at(words: Sequence[Word], index: int) -> Word | None:
    return words[index] if 0 <= index < len(words) else None


def _is_initial(word: Word) -> bool:
    return len(word.text) == 1 and word.text.isupper()


def _together(first: Word | None, second: Word | None, people: People) -> bool:
    """Whether two neighbours are words of one known name."""
    if first is None or second is None or fold(first.text) == fold(second.text):
        return False
    one, other, gap = fold(first.text), fold(second.text), second.before
    owners = [*people.called(one), *people.called(other)]
    if gap == ", ":
        return any(one in person.surname_keys and other in person.given_keys for person in owners)
    joined = gap in (*_SPACES, *_INNER, *_ADDRESS) or _WIDE.fullmatch(gap) or (gap == ". " and len(one) == 2)
    return bool(joined) and any({one, other} <= person.all_keys for person in owners)


def _in_a_known_name(words: Sequence[Word], index: int, people: People) -> bool:
    """Whether the word stands beside another of the same name. That is a longer match than `protect` has."""
    for first, second in ((index - 1, index), (index, index + 1), (index - 2, index), (index, index + 2)):
        one, other = _at(words, first), _at(words, second)
        if not (one and other and (one.free or other.free)):
            continue
        if second - first == 2:
            middle = words[first + 1]
            if not (
                middle.text[0].isupper()
                and middle.before == " "
                and middle.after in (" ", *_INNER, ". " * _is_initial(middle))
            ):
                continue
            other = other._replace(before=" ")
        if _together(one, other, people):
            return True
    return False


def _could_be_surname(word: Word | None) -> bool:
    if word is None or word.has_slot(*PRONOUN_SLOTS, "title", KNOWN):
        return False
    return word.text[0].isupper() and not is_function_word(word.text)


def _is_known(words: Sequence[Word], index: int, people: People) -> bool:
    """Whether a word of someone's name reads as that person here, and not as a place, a firm or a month."""
    word = words[index]
    if not (owners := people.called(word.text)) or word.has_slot(KNOWN):
        return False
    key, earlier, following = fold(word.text), _at(words, index - 1), _at(words, index + 1)
    if _in_a_known_name(words, index, people):
        return True
    if not word.free:
        return False
    if in_an_address(word, word) and (len(key) > 2 or not is_function_word(key)):
        return True
    ordinary = people.is_ordinary(key) or is_function_word(key)
    # A handle may spell a word, as "S. Tone" does.
    if all(key not in person.all_keys or key in person.particles for person in owners):
        return not ordinary
    if word.text[0].islower():
        as_a_name = word.doubtful and (word.opens_sentence or any(person.lower for person in owners))
        return not ordinary or (as_a_name and not is_function_word(key))
    in_a_longer_name = (word.after == " " and _could_be_surname(following)) or (
        word.before == " "
        and earlier is not None
        and _could_be_surname(earlier)
        and not earlier.opens_sentence
    )
    if in_a_longer_name and not word.text.isupper():
        return word.doubtful and not ordinary
    if word.opens_sentence and word.after == " " and following and following.text.lower() in AFTER_A_VERB:
        return not ordinary
    return word.doubtful or not ordinary or _acts(earlier, word, following)


def _acts(earlier: Word | None, word: Word, following: Word | None) -> bool:
    """Whether a word stands where a sentence has its subject or its object."""
    after = following.text if following and word.after == " " else ""
    if word.opens_sentence:
        is_subject = word.after[:2] in ("'s", "’s") or PREDICATE.fullmatch(after)
        return bool(is_subject or (after.islower() and not is_common(word.text)))
    before = earlier.text if earlier and word.before == " " else ""
    is_object = before in BEFORE_A_PERSON or (before.islower() and not is_function_word(before))
    describes = (
        word.after == "-"
        or word.after[1:2].isdecimal()
        or (word.after == ", " and _could_be_surname(following))
    )
    return is_object and not (describes or is_common(word.text))


def _is_given(word: Word, people: People) -> bool:
    if owners := people.called(word.text):
        return any(fold(word.text) in person.given_keys for person in owners)
    return word.finding is not None and "gender" in word.finding.before


def _comma_joins(words: Sequence[Word], first: int, end: int, people: People) -> bool:
    """As in "Baker, John". In a list, a given name comes before the comma too."""
    listed = first and words[first].before == ", " and words[first - 1].has_slot("name")
    titled = (
        first
        and len(words[first].before) < 3
        and (words[first - 1].has_slot("title") or words[first - 1].text.lower() in RANKS)
    )
    given = [_is_given(word, people) for word in words[first : end + 1]]
    found = words[end].has_slot("name") or _together(words[end - 1], words[end], people)
    return found and given[-1] and not (listed or titled or any(given[:-1]))


def _has_middle_initial(words: Sequence[Word], first: int) -> bool:
    """As in "Anna T. Lincoln", where the shape tells more than the last word does."""
    initial = _at(words, first + 1)
    spaced = initial is not None and _is_initial(initial) and (initial.before, initial.after) == (" ", ". ")
    return spaced and _could_be_surname(_at(words, first + 2))


def _opens_a_mailbox(words: Sequence[Word], index: int) -> bool:
    """Whether the word is the first of an e-mail address."""
    for word in words[index : index + LONGEST]:
        if word.after not in (*_ADDRESS, "-"):
            return _MAILBOX.match(word.after) is not None
    return False


def _goes_on(words: Sequence[Word], first: int, end: int, people: People) -> bool:
    """Whether word `end` belongs to the name that starts at `first`."""

    def vouched(index: int) -> bool:
        return index < len(words) and (words[index].has_slot("name") or _is_known(words, index, people))

    last, word = words[end - 1], words[end]
    gap, capital = word.before, word.text[0].isupper() and not is_function_word(word.text)
    owners = people.called(last.text)
    complete = bool(owners) and all(person.family for person in owners)
    if gap in _INNER:
        return vouched(end) or gap != "-" or (capital and len(word.text) > 1)
    if gap[-1:].isspace() and _opens_a_mailbox(words, end):
        return False
    if gap == ", ":
        return _comma_joins(words, first, end, people)
    if _WIDE.fullmatch(gap):
        # One name on each line of a list is no name that has been wrapped.
        wrapped = "\n" not in gap or words[first].before == " " or _together(last, word, people)
        return end == first + 1 and vouched(end) and wrapped
    if gap in _SPACES or (gap in (".", ". ") and (len(last.text) == 1 or last.text.lower() == "st")):
        if complete and end > first + 1 and people.called(word.text) and len(last.text) > 1:
            return _together(last, word, people) or (word.has_slot("name") and not _is_given(word, people))
        # A miss between two found words, or right after a lone one, is the likelier error.
        between = word.after in (" ", ". ", *_INNER) and vouched(end + 1) and (capital or _is_initial(word))
        likely = _is_given(last, people) or not people.is_ordinary(fold(word.text))
        second = end == first + 1 and likely and _could_be_surname(word)
        guessed = second or (end <= first + 2 and _has_middle_initial(words, first))
        return vouched(end) or (between and not word.finding) or (guessed and not complete)
    slip = gap == "." and word.text[0].isupper() and word.after.startswith(" ")  # "Helen.Oscar came"
    middle = len(word.text) == 1 and word.after == gap and vouched(end + 1)
    return gap in _ADDRESS and (vouched(end) or middle or bool(_MAILBOX.match(word.after))) and not slip


def _end(words: Sequence[Word], first: int, people: People) -> int:
    end = first + 1
    while end < min(len(words), first + LONGEST):
        word = words[end]
        if word.has_slot(KNOWN) or not (word.free or _is_known(words, end, people)):
            break
        if SUFFIX.fullmatch(word.before + word.text) and (word.text[0].isupper() or word.has_slot("name")):
            return end + 1
        if not _goes_on(words, first, end, people):
            break
        end += 1
    return end


def find_name(words: Sequence[Word], index: int, people: People) -> tuple[int, int] | None:
    """The first word of the name that starts at `index`, after any title, and the word after its last."""
    word, following = words[index], _at(words, index + 1)
    if following and word.has_slot("title") and word.after in (" ", ".", ". "):
        named = following.free and (following.has_slot("name") or _could_be_surname(following))
        if named or _is_known(words, index + 1, people):
            return index + 1, _end(words, index + 1, people)
    # The last letter of "e.g." or "p.m." looks like an initial of the name after it.
    abbreviated = word.before == "." and index and len(words[index - 1].text + word.text) == 2
    if (word.has_slot("name") and not (abbreviated and word.text.islower())) or _is_known(
        words, index, people
    ):
        return index, _end(words, index, people)
    if following and word.free and len(word.text) == 1:
        # "J. Baker" and "O'Brien": one letter is no word by which a name is known.
        owners = [p for p in people.called(following.text) if fold(following.text) in p.surname_keys]
        letter, mailbox = fold(word.text), word.after in _ADDRESS and in_an_address(word, following)
        initial = (word.after == ". " and word.text.isupper()) or mailbox
        if any(
            (initial and fold(p.given[:1]) == letter)
            or (word.after in _INNER and fold(p.family[:1]) == letter)
            for p in owners
        ):
            return index, _end(words, index + 1, people)
    return None


class UnspacedNames:
    """In a script without spaces, a known name has to be cut out of the letters around it."""

    def __init__(self, names: Iterable[str]) -> None:
        words = (word for name in names for word in LETTERS.findall(name))
        self._words = {word for word in words if not any(map(is_cased, word))}
        self._sizes = sorted(set(map(len, self._words)), reverse=True)

    def cuts(self, text: str) -> Iterator[int]:
        """The start and the end of each, taking the longest where several start together."""
        start = 0
        while self._words and start < len(text):
            words = (text[start : start + size] for size in self._sizes)
            if word := next(filter(self._words.__contains__, words), ""):
                yield from (start, start + len(word))
            start += len(word) or 1
