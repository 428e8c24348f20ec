"""Every place where a document names its person, and in which form."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dice_hf.auditing.versions.groups import Identity
from dice_hf.text.units import LETTERS, cased_like, fold

PLACEHOLDER = "{name}"
_PARTS = {"{first_name}": "{given}", "{last_name}": "{family}"}
_WITHIN = re.compile(r"(?:[ \t]{1,3}(?:[A-Z]\.? )?|[._'’-])(?:\w['’])?")
_ADDRESS = re.compile(r"[@/]")
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof)\.? ?$")
_SUFFIX = re.compile(r"(?i),? (?:jr|sr|ii|iii|iv)\.?$")
_REACH = 80


class Name(NamedTuple):
    start: int
    end: int
    form: str
    """A format string of `given` and `family`."""
    model: str = ""
    """As it was written, for its case."""
    person: int = 0
    """Whose it is, where a text has several people."""
    gender: str = ""
    """That person's, if it may differ from the text's."""

    def of(self, person: Identity) -> str:
        return cased_like(self.model, self.form.format(given=person.given, family=person.family))


def name_words(name: str) -> list[str]:
    """The words by which a name is known again: all but its initials and its suffix, folded."""
    return [word for word in LETTERS.findall(fold(_SUFFIX.sub("", name))) if len(word) > 1]


def _split(name: str) -> tuple[str, list[str]]:
    """The given name and the other words. One word is a given name, unless it has a title."""
    words = _SUFFIX.sub("", name.strip()).split()
    titled = len(words) > 1 and bool(_TITLE.fullmatch(words[0]))
    family, _, given = " ".join(words[titled:]).rpartition(",")
    first, *rest = f"{given} {family}".split()
    return ("", [first]) if titled and not rest else (first, rest)


def _forms(given: str, rest: list[str]) -> dict[str, str]:
    """What each word stands for, also where an address runs words together, as in "aberg"."""
    first = fold("".join(LETTERS.findall(given)))
    surnames = [fold("".join(LETTERS.findall("".join(rest[n:])))) for n in range(len(rest))]
    forms: dict[str, str] = {}
    for surname in filter(name_words, surnames):
        forms |= {first[:1] + surname: "{given[0]}{family}", first + surname: "{given}{family}"}
    forms |= dict.fromkeys(name_words(" ".join(rest + surnames)), "{family}")
    return forms | dict.fromkeys(name_words(f"{given} {first}"), "{given}")


def placeholders(text: str, placeholder: str = PLACEHOLDER) -> list[Name]:
    forms = _PARTS | {placeholder: "{given} {family}"}
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return [Name(*found.span(), forms[found[0]]) for found in re.finditer(pattern, text)]


def _runs(text: str, parts: dict[str, str], name: str) -> Iterator[list[re.Match[str]]]:
    """Words of the name that stand together. A comma joins a surname to the rest, and nothing else."""
    run: list[re.Match[str]] = []

    def lowered(word: re.Match[str]) -> bool:
        return word[0].islower() and word[0] not in LETTERS.findall(name) + name_words(name)[1:-1]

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
    if not name_words(name):
        return []
    given, rest = _split(name)
    parts = _forms(given, rest)
    found, spelled = [], fold(name).replace("’", "'")
    for run in _runs(text, parts, name):
        start, end = run[0].start(), run[-1].end()
        # The O of O'Brien is no word of its own.
        if start > 1 and text[start - 1] in "'’" and fold(f"{text[start - 2]}'{run[0][0]}") in spelled:
            start -= 2
        written = text[start:end]
        # Alone, "will" and "young" are words.
        if (
            written.islower()
            and len(run) == 1
            and not name.islower()
            and not _in_an_address(text, start, end)
        ):
            continue
        kinds = [(kind, list(words)) for kind, words in groupby(run, lambda word: parts[fold(word[0])])]
        before, form = text[max(0, start - 8) : start], kinds[0][0]
        initial = re.search(r"\b(\w)(\. ?)$", before)
        if len(kinds) > 1:
            gap = text[kinds[0][1][-1].end() : kinds[1][1][0].start()]
            form += (gap if gap in (".", "_", "-", ", ") else " ") + kinds[1][0]
        elif not rest and _TITLE.search(before):
            form = "{family}"
        elif form == "{family}" and initial and fold(initial[1]) == fold(given[:1]):
            start, form = start - len(initial[0]), f"{{given[0]}}{initial[2]}{form}"
        found.append(Name(start, end, form, written))
    return found
