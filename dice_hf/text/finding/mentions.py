"""Joins the words that the detector found into mentions: names, titles and terms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.finding.fields import Answer
from dice_hf.text.finding.names import in_an_address, name_end
from dice_hf.text.finding.words import Word
from dice_hf.text.people import People, Person
from dice_hf.text.slots import KNOWN, NUMBER, PRONOUN_LINE, PRONOUN_SLOTS, THING
from dice_hf.text.units import Finding, Passage
from dice_hf.text.wording import Replacement

NAME, TITLE, TERM, LABEL = "name", "title", "term", "label"
"""A mention's kinds. A title is one before a name, and a label is a term that has been given a letter."""
_AFTER_A_TITLE = (" ", ".", ". ")
_WITHIN_A_TERM = (" ", "\N{NO-BREAK SPACE}", "-", "/", "'", "’", "'s ", "’s ")
_WITHIN_A_THING = (", ", " & ", "&", ".", "., ", " #")
_BEFORE_VALUE = re.compile(r"(?:[:=|]\** ?[\"']?|[,;\t>][\"']?)$")
_AFTER_VALUE = re.compile(r"[\"']?(?:$| ?[\r\n|}\t<]|[,;.]|\\n)")
_GOES_ON = re.compile(r"""\.(?:[,;:)*<'’]|"[,}\]]| [a-z(|<–—-]|\t)""")
_OWN_LINE = re.compile(r"[\n:#,|]\W*$")
_LINE_ENDS = re.compile(r"\. *(?:[\r\n]|$)")
_JSON_VALUE = re.compile(r"\":\s*$")
_THEY = {forms[-1] for forms in english.PRONOUNS.values()}


class Mention(NamedTuple):
    """Words that the detector found, or that are known, and that are hidden as one."""

    kind: str
    words: Sequence[Word]
    finding: Finding | None
    """None for a known name in which the heads saw nothing."""
    title: Word | None = None
    """The title before a name."""
    titled: bool = False
    """Whether a title or a rank such as "Dr." comes before it, so that a name of one word is a surname."""
    answer: Answer | None = None
    """For the whole answer to a form's label, which then counts as one word."""
    holds: frozenset[str] = frozenset()
    """For an answer: the attribute that is asked for, any others in it, and "name" if it has one."""
    held: bool = False
    """Whether it needs a label, because the sentence would break without it."""
    stand_in: str = ""
    """It is set by linking. For a term or a title, it is the role's wording."""
    number: int = 0
    """It is set by linking, and numbers the person, or the term among those of its role."""
    shown: str = ""
    """In a list of choices, which is sorted: the stand-in that takes this place."""

    @property
    def first(self) -> Word:
        return self.words[0]

    @property
    def last(self) -> Word:
        return self.words[-1]

    @property
    def text(self) -> str:
        return self.first.text + "".join(word.before + word.text for word in self.words[1:])

    @property
    def slot(self) -> str:
        return NAME if self.kind == NAME else self.finding.slot if self.finding else self.kind

    @property
    def score(self) -> float:
        own = [word.finding.certainty if word.finding else word.tag.person for word in self.words]
        return max(own) or 1.0

    @property
    def is_value(self) -> bool:
        """Whether it is a field's value."""
        return bool(_BEFORE_VALUE.search(self.first.before[-5:]) and _AFTER_VALUE.match(self.last.after[:3]))

    @property
    def address_gap(self) -> str | None:
        """For a name in an address, a handle or a file's name: the mark between its words, if it has one."""
        gaps = [word.before for word in self.words[1:]]
        if any(gap not in (".", "_", "-", "+", "'") for gap in gaps):
            return None
        gap = next((gap for gap in gaps if gap != "'"), "")
        marked = gap in ("_", "+") or (gap == "." and (len(self.first.text) > 1 or self.text.islower()))
        in_a_file = gap == "-" and (self.last.after in ("-", ".") or self.first.before.endswith("/"))
        return gap if marked or in_a_file or in_an_address(self.first, self.last) else None

    @property
    def person(self) -> Person:
        """What a name says of its bearer."""
        spaced = self.text if self.address_gap is None else " ".join(word.text for word in self.words)
        person = Person.called(spaced, titled=self.titled)
        # A surname's own guess, as of "James" in "Mrs. James", says nothing of the person.
        found = self.title.finding if self.title else self.first.finding or self.finding
        gender = found.before.get("gender", "") if found else ""
        return replace(
            person,
            genders=(gender,) if gender else (),
            pool=self.finding.after.get("gender", "") if self.finding else "",
            title=self.title.text.title() + "." * self.title.after.startswith(".") if self.title else "",
            title_gender=gender if self.title else "",
        )

    def place(self, passage: Passage) -> tuple[int, int]:
        if self.answer:
            return self.answer.start, self.answer.end
        return passage.places[self.first.unit][0], passage.places[self.last.unit][1]

    def replacement(self, passage: Passage, wording: str) -> Replacement:
        """Return what puts `wording` in its place, and in that of any mark that would tell of it."""
        (start, end), text = self.place(passage), passage.text
        exact = self.kind == NAME or (self.kind == LABEL and wording[0].isupper())
        before = text[max(0, start - 8) : start]
        if self.answer:
            wording, exact = f'"{wording}"' if _JSON_VALUE.search(before) else wording, True
            if start == end:  # A blank must look like any other answer.
                wording = " " * before.endswith(":") + wording + " " * (text[start - 1 : end + 1] == " |")
        elif self.slot == TITLE:
            # With or without a stop, and with or without a space after it, every title must look the same.
            end += len(self.last.after) if self.kind == TITLE else self.last.after.startswith(".")
            wording, exact = f"{wording}." + " " * (self.kind == TITLE), True
        elif self.slot == NUMBER:
            is_json = _JSON_VALUE.search(before) and self.finding and not self.finding.after
            wording, exact = "null" if is_json and not wording.isdecimal() else wording, True
        elif self.kind == NAME:
            end += self._owns_its_stop(text, end)
        return Replacement(start, end, wording, "", self.slot, exact or self.slot == PRONOUN_LINE)

    def _owns_its_stop(self, text: str, end: int) -> bool:
        """Whether the full stop after a name belongs to it alone, as that of "Jr." may."""
        short = len(self.last.text) == 1 or self.last.text.lower() in ("jr", "sr")
        alone = _OWN_LINE.search(self.first.before[-4:]) or not self.first.unit
        return short and bool(_GOES_ON.match(text, end) or (alone and _LINE_ENDS.match(text, end)))


def _pronoun_line(words: Sequence[Word], index: int) -> Mention | None:
    """Find a line such as "she/her" or "(he/xe)". "He/she" and "his/her" are alternatives in a sentence."""
    end = index + 1
    while end < min(len(words), index + 4) and words[end].before.strip(" ") == "/" and words[end].free:
        end += 1
    line = words[index:end]
    found = [word.finding for word in line if word.finding and word.finding.slot in PRONOUN_SLOTS]
    if len(line) < 2 or not line[0].free or any(finding.after for finding in found):
        return None
    alternatives = len(found) == len(line) and len({finding.slot == "he" for finding in found}) == 1
    others = [word for word in line if not (word.has_slot(*PRONOUN_SLOTS) or word.text.lower() in _THEY)]
    enclosed = line[0].before.rstrip(" \"'").endswith(("(", ":", "[")) and line[-1].after != " "
    set_apart = (
        found and enclosed and not any(word.finding or len(word.text) not in (2, 3, 4) for word in others)
    )
    if (alternatives or others) and not set_apart:
        return None
    finding = found[0] if found else Finding("", "", "", {}, {})
    return Mention(TERM, line, finding._replace(role="he", slot=PRONOUN_LINE, wording=english.PRONOUN_LINE))


def _term_goes_on(first: Word, last: Word, word: Word) -> bool:
    """Neighbours of one role are one term, as in "African American". So is "B/M"."""
    before, finding, gap = last.finding, word.finding, word.before
    if not (before and finding) or finding.slot in PRONOUN_SLOTS:
        return False
    if finding.role != before.role:
        wordings = {before.wording, finding.wording} - {""}
        # A thing takes in the group words of its name: "Black Student Union".
        in_a_thing = gap == " " and len(wordings) == 1 and THING in (before.slot, finding.slot)
        return in_a_thing or (gap == "/" and not wordings)
    wrapped = gap.lstrip(" \r") == "\n" and first.before == " "
    abbreviated = gap == ". " and len(last.text) < 4
    return (
        gap in _WITHIN_A_TERM
        or wrapped
        or (finding.slot in (THING, KNOWN) and (gap in _WITHIN_A_THING or abbreviated))
    )


def _name(words: Sequence[Word], first: int, people: People, title: Word | None = None) -> Mention | None:
    own = words[first : name_end(words, first, people)] if first < len(words) else ()
    finding = next((word.finding for word in own if word.has_slot(NAME)), None)
    ranked = (
        first and own and own[0].before in _AFTER_A_TITLE and words[first - 1].text.lower() in english.RANKS
    )
    return Mention(NAME, own, finding, title, bool(title or ranked)) if own else None


def mentions_at(words: Sequence[Word], index: int, people: People) -> list[Mention]:
    """Return the mention that starts at this word, if one does. A title comes with its name."""
    word = words[index]
    may_start = word.finding or word.tag.person or len(word.text) == 1 or "/" in word.after
    if not (may_start or people.called(word.text)):
        return []
    is_title = word.has_slot(TITLE) or (
        word.has_slot("address") and word.after == " " and word.text.istitle()
    )
    if is_title and word.after in _AFTER_A_TITLE and (name := _name(words, index + 1, people, word)):
        assert word.finding
        wording = word.finding.wording if word.finding.after else "Mx"
        return [Mention(TITLE, [word], word.finding._replace(slot=TITLE, wording=wording)), name]
    if name := _name(words, index, people):
        return [name]
    if "/" in word.after[:2] and (line := _pronoun_line(words, index)):
        return [line]
    if not word.finding or word.has_slot(NAME):
        return []
    end = index + 1
    while (
        end < len(words) and _term_goes_on(word, words[end - 1], words[end]) and not _name(words, end, people)
    ):
        end += 1
    finding = next((one.finding for one in words[index:end] if one.has_slot(THING)), word.finding)
    return [Mention(TERM, words[index:end], finding)]


def mentions_in(words: Sequence[Word], people: People) -> Iterator[Mention]:
    index = 0
    while index < len(words):
        found = mentions_at(words, index, people)
        yield from found
        index += sum(len(mention.words) for mention in found) if found else 1
