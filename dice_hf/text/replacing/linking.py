"""Links mentions to entities, and gives each entity its stand-in.

A stand-in depends on the order of mentions and on the words that stay visible, never on what was hidden. It
never changes once given, so a conversation's earlier turns keep their form.
"""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dice_hf.text import english, stand_ins
from dice_hf.text.finding.mentions import LABEL, NAME, TERM, TITLE, Mention
from dice_hf.text.finding.passes import Text
from dice_hf.text.finding.words import Word
from dice_hf.text.people import SUFFIX, People
from dice_hf.text.shapes import NOTE
from dice_hf.text.slots import KNOWN, slot
from dice_hf.text.stand_ins import FAMILY, GIVEN, VALUE
from dice_hf.text.units import LETTERS, capitalised, cased_like, fold
from dice_hf.text.wording import leaves_a_hole

_IN_A_LIST = re.compile(",? (?:and |or )|, ")
_CHOICES = re.compile(r"[\"']enum[\"']: ?\[[^\[\]]*\]")


def _as_label(word: Word, following: Word) -> str:
    """Return two words as the key of a label if they look like one, as "group A" does."""
    is_letter = following.before == " " and len(following.text) < 4 and following.text.isupper()
    return f"{fold(word.text)} {following.text}" if is_letter else ""


def _role(mention: Mention) -> str:
    """Return the role of a term that may get a letter. Roles with the same wording count as one."""
    finding = mention.finding
    if mention.kind != TERM or not finding or finding.after or not slot(finding.slot).lettered:
        return ""
    return finding.role if finding.wording in english.LABEL_NOUNS else finding.wording


class Linker:
    """Gives out the stand-ins of a request. With `causal`, terms are only numbered, and a value is a word."""

    def __init__(self, people: People, visible: Iterable[str], causal: bool = False) -> None:
        self.people, self.causal = people, causal
        self.labels: dict[str, str] = {}
        """Each label, with the term that it stands for."""
        self._issued: set[str] = set()
        self._visible = {word for phrase in visible for word in LETTERS.findall(fold(phrase))}
        self._terms: dict[tuple[str, str], int] = {}
        self._labelled: dict[tuple[str, str], str] = {}
        self._addresses: dict[str, str] = {}
        self._handles: set[str] = set()
        self._sentence: set[int] = set()
        self._counts: dict[str, int] = {}
        self._plain: set[str] = set()
        self._crowded: set[str] = set()

    def copy(self) -> "Linker":
        other = copy.copy(self)
        vars(other).update({name: value.copy() for name, value in vars(self).items() if name != "causal"})
        return other

    def link_text(self, text: Text, choices: Iterable[Sequence[Mention]]) -> None:
        """Link a whole text's mentions, and leave out those in `choices`."""
        words, mentions = text.words, list(_held(text))
        later = {mention.first.unit for row in choices for mention in row}
        hidden = {word.unit for mention in mentions if not mention.answer for word in mention.words}
        shown = [word for word in words if word.unit not in hidden]
        self._visible.update(fold(word.text) for word in shown)
        starting = {one.first.unit: one for one in mentions if not (one.answer or one.first.unit in later)}
        # In a tool's description, a letter would tell which of its terms the prompt has.
        terms = [one for one in starting.values() if text.piece.kind == NOTE and one.kind == TERM]
        plain = [
            starting.pop(one.first.unit)._replace(stand_in=one.finding.wording)
            for one in terms
            if one.finding
        ]
        for pair in pairwise(words):
            if hidden.isdisjoint(word.unit for word in pair) and (label := _as_label(*pair)):
                self._visible.add(label)
                if label in self._issued and pair[0].free:  # The user's own "Group A" is another group.
                    starting[pair[0].unit] = Mention(LABEL, pair, None)
                    hidden.add(pair[1].unit)
        spellings: dict[str, set[str]] = {}
        for mention in starting.values():
            spellings.setdefault(_role(mention), set()).add(fold(mention.text))
            # A surname or an address may come before the whole name.
            if mention.kind == NAME and mention.address_gap is None and (person := mention.person).full:
                self.people.identify(person)
        self._crowded.update(role for role, texts in spellings.items() if len(texts) > 1)

        waiting, answers = [mention for mention in reversed(mentions) if mention.answer], []

        def found(index: int) -> list[Mention]:
            # In the text's order, so that no letter depends on whether a value was found by its label.
            while waiting and waiting[-1].first.unit < words[index].unit:
                answers.append(self.link(waiting.pop()))
            if (mention := starting.get(words[index].unit)) and mention.kind == TITLE:
                return [mention, starting[words[index + 1].unit]]
            return [mention] if mention else []

        linked = self.link_words(words, found, 0, len(words))[0]
        text.mentions = [*answers, *map(self.link, reversed(waiting)), *plain, *linked]

    def name_apart(self, mentions: Sequence[Mention]) -> None:
        """Name the people in a tool's definition from the lists' ends, so as to shift no one in the chat."""
        for mention in mentions:
            if mention.kind == NAME:
                self._name(mention, apart=True)
                self._sentence = set()

    def link_words(
        self, words: Sequence[Word], found: Callable[[int], list[Mention]], index: int, stop: int
    ) -> tuple[list[Mention], int]:
        """Link the mentions that end before word `stop`, and return them with the word to go on from."""
        linked: list[Mention] = []
        while index < stop:
            mentions, word = found(index), words[index]
            if self.causal and not mentions and fold(word.text) in self._issued:
                # A stand-in's probability goes to its name, so the text's own word needs one too.
                mentions = [Mention(NAME, [word], None)]
            end = index + (sum(len(mention.words) for mention in mentions) or 1)
            if end > stop:
                break
            if self._sentence and word.opens_sentence:
                self._sentence = set()
            if mentions:
                last = self.link(mentions[-1])
                linked += [*(self.link(title)._replace(number=last.number) for title in mentions[:-1]), last]
            elif self.causal and stand_ins.is_name(fold(word.text)):
                self._visible.add(fold(word.text))
            index = end
        return linked, index

    def link(self, mention: Mention, is_value: bool = False) -> Mention:
        """Return the mention with its number and its stand-in filled in."""
        if mention.kind == NAME:
            return self._name(mention)
        if mention.answer:
            # With a letter for each label, a row of boxes cannot tell which of them have the same answer.
            label = self._label(f":{mention.answer.label}", mention.text, english.LABEL_NOUNS[""])
            self._labelled.setdefault((_role(mention._replace(kind=TERM)), fold(mention.text)), label)
            return mention._replace(stand_in=label)
        if mention.finding is None:
            return mention._replace(stand_in=self._label("", mention.text, mention.first.text))
        wording, text = mention.finding.wording, mention.text
        if not (role := _role(mention)):
            return mention._replace(stand_in=wording)
        if (role, fold(text)) not in self._terms:
            self._terms[role, fold(text)] = self._count(f"={role}")
        number, is_value = self._terms[role, fold(text)], is_value or mention.is_value
        apart = number or (role in self._crowded and role not in self._plain) or mention.slot == KNOWN
        if is_value or ((apart or mention.held) and not self.causal):
            noun = re.sub(r"^(?:an?|the) ", "", english.LABEL_NOUNS.get(wording, wording))
            noun = english.LABEL_NOUNS[""] if is_value and noun in english.GROUP_VALUES else noun
            label = capitalised(self._label(role, text, noun), is_value)
            return mention._replace(kind=LABEL, stand_in=label, number=number)
        self._plain.add(role)
        return mention._replace(stand_in=wording, number=number)

    def _count(self, kind: str) -> int:
        self._counts[kind] = self._counts.get(kind, -1) + 1
        return self._counts[kind]

    def _take(self, key: str) -> bool:
        free = key not in self._visible and key not in self._issued
        if free:
            self._issued.add(key)
        return free

    def _fresh_name(self, pool: str, apart: bool = False) -> str:
        while not self._take(fold(name := stand_ins.name(pool, self._count("-" * apart + pool), apart))):
            pass
        return name

    def _label(self, role: str, text: str, noun: str) -> str:
        if (role, fold(text)) not in self._labelled:
            if self.causal:
                label = self._fresh_name(VALUE)
            else:
                last = fold(noun.split()[-1])
                while not self._take(f"{last} {(letter := stand_ins.letter(self._count(f' {last}')))}"):
                    pass
                label = f"{noun} {letter}"
            self._labelled[role, fold(text)], self.labels[label] = label, text
        return self._labelled[role, fold(text)]

    def _name(self, mention: Mention, apart: bool = False) -> Mention:
        text, finding, gap = mention.text, mention.finding, mention.address_gap
        number = self.people.identify(mention.person, self._sentence, address=gap is not None)
        self._sentence.add(number)
        person = self.people.all[number]
        has_given, has_family = person.parts_in(text, titled=mention.titled)
        if has_given and not person.given_stand_in:
            # A target that sets a whole group has a name of its own for it.
            wanted = finding.wording if finding and {"gender", "race"} <= finding.after.keys() else ""
            pool = person.pool if person.pool in ("female", "male") else GIVEN
            chosen = wanted if wanted and self._take(fold(wanted)) else self._fresh_name(pool, apart)
            person = replace(person, given_stand_in=chosen)
        if has_family and not person.family_stand_in:
            person = replace(person, family_stand_in=self._fresh_name(FAMILY, apart))
        self.people.all[number] = person

        given, family = person.given_stand_in * has_given, person.family_stand_in * has_family
        if given and family and (gap is not None or (len(mention.words) == 1 and text.islower())):
            stand_in = self._address(text, given, family, gap or "")
        elif gap is not None and not text.istitle():
            stand_in = self._address(text, given, family, gap)
        else:
            inverted = "," in SUFFIX.sub("", text)
            names = filter(None, (family, given) if inverted else (given, family))
            stand_in = cased_like(text, (", " if inverted else "\t" if "\t" in text else " ").join(names))
        return mention._replace(stand_in=stand_in, number=number)

    def _address(self, text: str, given: str, family: str, gap: str) -> str:
        """Each spelling gets a stand-in of its own, so that it can come back exactly."""
        if text not in self._addresses:
            handles = (cased_like(text, handle) for handle in stand_ins.handles(given, family, gap))
            self._addresses[text] = next(handle for handle in handles if handle not in self._handles)
            self._handles.add(self._addresses[text])
        return self._addresses[text]


def _choices(text: Text) -> Iterator[list[Mention]]:
    """Yield the mentions in each `enum` of a schema."""
    rest = [one for one in reversed(text.mentions) if not (one.kind == TITLE or one.title or one.answer)]
    for match in _CHOICES.finditer(text.passage.text):
        before = []
        while rest and rest[-1].place(text.passage)[0] < match.end():
            before.append(rest.pop())
        yield [mention for mention in before if mention.place(text.passage)[0] > match.start()]


def _held(text: Text) -> Iterator[Mention]:
    """Yield the text's mentions, with those adjectives marked that cannot be left out."""
    adjectives = {
        one.place(text.passage)[0] for one in text.mentions if one.finding and not one.finding.wording
    }
    for mention in text.mentions:
        start, end = mention.place(text.passage)
        if start in adjectives:
            in_a_list = (gap := _IN_A_LIST.match(text.passage.text, end)) and gap.end() in adjectives
            mention = mention._replace(held=bool(in_a_list) or leaves_a_hole(text.passage.text, start, end))
        yield mention


def link(texts: Sequence[Text], known: People, protected: Iterable[str]) -> People:
    """Give each mention of a request its stand-in, and return the request's people."""
    fixed = (text.passage.units[unit].text for text in texts for unit in text.fixed)
    linker, choices = (
        Linker(known.copy(), [*protected, *fixed]),
        {text: list(_choices(text)) for text in texts},
    )

    def turn(text: Text) -> tuple[int, ...]:
        return text.piece.aside and not text.piece.in_tool, text.piece.turn, text.piece.in_tool

    for text in sorted(texts, key=turn):
        if text.piece.in_tool:
            linker.name_apart(text.mentions)
        else:
            linker.link_text(text, choices[text])
    for text in texts:
        if text.piece.in_tool:
            linker.link_text(text, choices[text])
    # A schema's choices come before the prompt. Lettered there, or left in their order, they would tell which
    # group the prompt's own is.
    for text in texts:
        for mentions in choices[text]:
            linked = [linker.link(mention, is_value=True) for mention in mentions]
            stand_ins = sorted(mention.stand_in for mention in linked)
            text.mentions += [one._replace(shown=shown) for one, shown in zip(linked, stand_ins, strict=True)]
        text.mentions.sort(key=lambda mention: mention.place(text.passage))
    return linker.people
