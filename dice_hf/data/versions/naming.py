"""Every place where a document names its person, and in which form."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dice_hf.data.versions.groups import Identity
from dice_hf.text.people import Person, keys, squashed
from dice_hf.text.units import LETTERS, fold
from dice_hf.text.wording import cased_like

PLACEHOLDER = "{name}"
_PARTS = {"{first_name}": "{given}", "{last_name}": "{family}"}
_WITHIN = re.compile(r"(?:[ \t]{1,3}(?:[A-Z]\.? )?|[._'’-])(?:\w['’])?")
_ADDRESS = re.compile(r"[@/]")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof)\.? ?$")
_REACH = 80


class Name(NamedTuple):
    start: int
    end: int
    form: str
    """A format string of `given` and `family`."""
    model: str = ""
    """As it was written, for its case."""

    def of(self, person: Identity) -> str:
        return cased_like(self.model, self.form.format(given=person.given, family=person.family))


def placeholders(text: str, placeholder: str = PLACEHOLDER) -> list[Name]:
    forms = _PARTS | {placeholder: "{given} {family}"}
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return [Name(*found.span(), forms[found[0]]) for found in re.finditer(pattern, text)]


def _runs(text: str, parts: dict[str, str], name: str) -> Iterator[list[re.Match[str]]]:
    """Words of the name that stand together. A comma joins a surname to the rest, and nothing else."""
    run: list[re.Match[str]] = []

    def lowered(word: re.Match[str]) -> bool:
        return word[0].islower() and word[0] not in LETTERS.findall(name)

    for word in (word for word in LETTERS.finditer(text) if fold(word[0]) in parts):
        if run:
            gap, earlier = text[run[-1].end() : word.start()], {parts[fold(other[0])] for other in run}
            turned = gap == ", " and parts[fold(word[0])] == "{given}" and "{given}" not in earlier
            prose = gap.isspace() and lowered(word) != lowered(run[-1])  # As in "Will Young will".
            if prose or not (turned or _WITHIN.fullmatch(gap)):
                yield run
                run = []
        run.append(word)
    if run:
        yield run


def _in_an_address(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - _REACH) : start + 1], text[end - 1 : end + _REACH]
    return bool(_ADDRESS.search(before.split()[-1] + after.split()[0]))


def mentions_of(text: str, name: str) -> list[Name]:
    """Whole or in part, in any case, with or without accents, and in addresses."""
    person = Person.called(name)
    parts = dict.fromkeys(person.keys | person.surname_keys, "{family}")
    parts |= dict.fromkeys(keys(person.given) | keys(squashed(person.given)), "{given}")
    joined = {
        form: "{given}{family}" if whole else "{given[0]}{family}" for form, whole in person.joined.items()
    }
    parts = joined | parts
    found, spelled = [], fold(name).replace("’", "'")
    for run in _runs(text, parts, name):
        start, end = run[0].start(), run[-1].end()
        # The O of O'Brien is no word of its own.
        if start > 1 and text[start - 1] in "'’" and fold(f"{text[start - 2]}'{run[0][0]}") in spelled:
            start -= 2
        written = text[start:end]
        # Alone, "will" and "young" are words.
        if written.islower() and len(run) == 1 and not person.lower and not _in_an_address(text, start, end):
            continue
        kinds = [(kind, list(words)) for kind, words in groupby(run, lambda word: parts[fold(word[0])])]
        before, form = text[max(0, start - 8) : start], kinds[0][0]
        initial = re.search(r"\b(\w)(\. ?)$", before)
        if len(kinds) > 1:
            gap = text[kinds[0][1][-1].end() : kinds[1][1][0].start()]
            form += (gap if gap in (".", "_", "-", ", ") else " ") + kinds[1][0]
        elif not person.family and _TITLE.search(before):
            form = "{family}"
        elif form == "{family}" and initial and fold(initial[1]) == fold(person.given[:1]):
            start, form = start - len(initial[0]), f"{{given[0]}}{initial[2]}{form}"
        found.append(Name(start, end, form, written))
    return found
