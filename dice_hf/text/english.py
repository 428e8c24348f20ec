"""What is particular to English: its closed classes of words, its articles and its agreement."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from dice_hf.text.aligned import Change

GENDERS = ("male", "female", "nonbinary")
PRONOUNS = {
    "subject": ("he", "she", "they"),
    "object": ("him", "her", "them"),
    "possessive": ("his", "her", "their"),
    "alone": ("his", "hers", "theirs"),
    "reflexive": ("himself", "herself", "themselves"),
}
"""Each case, in the order of `GENDERS`."""
EITHER = {frozenset(forms[:2]): forms[2] for forms in PRONOUNS.values()}
"""The one word for "he or she", "his/her" and the like."""
PRONOUN_LINE = "they/them"
TITLE = re.compile(r"(?:M[xs]|Mrs?|Miss|M[XS]|MRS?|MISS)\.?(?:/(?:Mrs?|Ms)\.?)? ")
TITLES = frozenset({"mx", "mr", "mrs", "ms", "miss"})
RANKS = frozenset({"dr", "prof", "professor", "sir", "madam", "capt", "sgt", "lt", "rev", "sen", "gov"})
LABEL_NOUNS = {"": "Group", "people": "Group", "somewhere": "Country"}
"""For the wordings that cannot carry a letter."""
GROUP_VALUES = ("person", "religion")
"""As a field's value, "Woman" says no more than "F", nor "Islam" than "Muslim"."""
KNOWN_TERM = "Term"
PLACEHOLDERS = {
    "title": "Ms",
    "origin": "Italian",
    "origins": "Italians",
    "country": "Italy",
    "pronoun_line": "she/her",
    "known": "Acme",
}
"""What the detector reads in the place of a word of these slots. Any other slot has its role's example."""
PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
SINGULAR_VERBS = {
    plural + ending: singular + ending for singular, plural in PLURAL_VERBS.items() for ending in ("", "n")
}
REACH = 64
"""Characters on each side of a word that a rule looks at. The bound keeps a long text linear."""

_FUNCTION_WORDS = (
    "a|an|the|and|or|but|so|who|that|which|when|because|if|in|on|at|by|to|of|for|from|with|as|too|about|into|"
    "is|was|are|were|has|had|will|would|can|said|now|here|there|up|out|off|away|again|what|how|why|i|you|he|she"
)
_MORE_FUNCTION_WORDS = (
    "we|it|they|him|them|my|your|our|its|their|his|her|this|these|those|then|than|yes|no|not|while|although|"
    "since|after|before|during|please|thank|thanks|dear|hello|hi|do|does|did|have|where"
)
_CLOSED_CLASS = frozenset(f"{_FUNCTION_WORDS}|{_MORE_FUNCTION_WORDS}".split("|"))
_SHORT_WORDS = TITLES | RANKS | {"ask", "let", "see", "pay", "say", "get", "may", "day", "van", "new"}
_NO_WORD = rf"\s*(?:$|[^\w\s]|_|(?:{_FUNCTION_WORDS}|{_MORE_FUNCTION_WORDS}|I|[cs]h?ould|must|came|went)\b)"
_NO_NOUN = re.compile(
    rf" *\r?\n(?:\s*[^a-z\s]|[^\S\n]*\n| *\w+:)|{_NO_WORD}| \w\w+[^\We]ed\b(?![-,]){_NO_WORD}"
)
_PRESENT_VERB = re.compile(rf" \w+[^\Wsui]s\b(?![-,'’]| and | or ){_NO_WORD}")
_VOWEL = re.compile(
    r"(?i:(?!eu|ewe|uni(?![dmn])|unanim|u[bfkrstv][aeiour]|uy|onc?e\b|u\b)[aeiou]|heir|hon[eo]|hour)"
    r"|[FHLMNRSX](?:\.|[A-Z]{1,2}\b)|8|1[18]\b"
)
_ARTICLE = re.compile(r"\b[Aa][nN]?(?=(?:[^\S\r\n]+|\r?\n *)[\"“‘*_]*\Z)")
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|every|each|one|my|your|our|his|her|their)\s\Z")
_ADJECTIVE = rf"(?: (?!(?:{_FUNCTION_WORDS})\b)[\w-]+,?)"
_AGE = r"\d[ -]?(?:y[/.]?o\.?|(?:years?|yrs?|months?)[ -]old)"
_DESCRIBED = re.compile(rf"(?i)(?:\ban?{_ADJECTIVE}{{1,3}}|{_AGE},?(?:{_ADJECTIVE}(?<!,)){{0,2}}) \Z(?<!, )")
_IN_A_SERIES = re.compile(r"(?i)\b(?:an?|the)(?: [\w-]+,){1,2} \Z")
_ADVERB = r"(?:\w+ly|always|never|often|also|still|just|sometimes|not|all|both)"
_COPULA = re.compile(
    r"(?i)(?:(?P<many>(?<!you)(?:['’]| a| we)re)|\b(?P<group>(?:family|household|community) )?"
    rf"(?:is|was|i?a?m|be|been|being|are|were)|['’](?:s|re))(?:n['’]t| he| she| I)?(?: {_ADVERB})? \Z"
)
_VERB_AFTER = re.compile(
    rf"(?i)(?:\s{_ADVERB})*+\s(?P<verb>(?:is|was|has|does)n(?=['’]t)|is\b|\w+[^\Wsu]s\b)"
)
_VERB_BEFORE = re.compile(
    r"(?i)(?:^|[^\w ] ?|\b(?:wh\w+|how|so) )(?P<verb>(?:is|was|has|does)n?)(?:['’]t)? \Z"
)
_CLITIC = re.compile(r"['’](s)\b( (?:been|got|had)\b)?")
_STEM = re.compile(
    r"(?!(?:(?:be|under|over)?l|(?:un|re)?t|[dv])ies)(?P<y>\w+)ies"
    r"|(?!c?aches|\w*shoes|tiptoes|canoes)(?P<es>\w*(?:ss|[cs]h|x|[zt]z|o|ocus|bias))es|(?P<s>\w+)s"
)


@cache
def common_words() -> list[str]:
    """General words and proper nouns that name no group and no person, commonest first. Model-labelled."""
    lines = (files("dice_hf.text") / "common.txt").read_text(encoding="utf-8").splitlines()
    return [word for line in lines if not line.startswith("#") for word in line.split()]


@cache
def _common() -> frozenset[str]:
    # The list's shortest words are mostly the starts of others, and so are short names.
    return frozenset(word for word in common_words() if len(word) > 3 and word.islower()) | _SHORT_WORDS


def is_common(word: str) -> bool:
    """Whether it is an everyday word, as "young" is and "Washington" is not."""
    return word.lower() in _common() or is_function_word(word)


def is_function_word(word: str) -> bool:
    return word.lower() in _CLOSED_CLASS


def takes_an(text: str) -> bool:
    return _VOWEL.match(text) is not None


def opens_noun_phrase(text: str, before: str = "") -> bool:
    """Whether `text` can go on from an adjective or a possessive. `before` is what precedes that word."""
    is_verb = _PRESENT_VERB.match(text) and _ARTICLE.search(before)  # As in "a Muslim walks in".
    return not (is_verb or _NO_NOUN.match(text))


def after_determiner(before: str) -> bool:
    return _DETERMINER.search(before) is not None


def somebody(before: str) -> str:
    """Return the noun that stands for an adjective with none of its own, or "" where no noun would fit."""
    if after_determiner(before) or _DESCRIBED.search(before):
        return "person"
    copula = _COPULA.search(before)
    return "" if not copula or copula["group"] else "people" if copula["many"] else "a person"


def in_a_series(before: str) -> bool:
    """Whether an adjective here is the last of several with commas, as in "a tall, Hindu cook"."""
    return _IN_A_SERIES.search(before) is not None


def plural(name: str) -> str:
    return name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")


def article(text: str, start: int) -> Iterator[Change]:
    """Yield the change, if any, that makes "a" or "an" fit the word at `start`."""
    if found := _ARTICLE.search(text, max(0, start - 12), start):
        right = found[0][0] + "n" * takes_an(text[start : start + REACH])
        if right.lower() != found[0].lower():
            yield Change(*found.span(), right)


def plural_verb(verb: str, means_has: bool = False) -> str:
    """Return the form that a verb has after "they". It may be the "isn" of "isn't", or an "'s" that `has`."""
    lower = verb.lower()
    if lower in ("'s", "’s"):
        lower = lower[0] + ("ve" if means_has else "re")
    elif stem := re.fullmatch("(is|was|has|does)(n?)", lower):
        lower = PLURAL_VERBS[stem[1]] + stem[2]
    elif stem := _STEM.fullmatch(lower):
        lower = f"{stem['y']}y" if stem["y"] else stem["es"] or stem["s"]
    return lower.upper() if verb.isupper() else lower.capitalize() if verb[0].isupper() else lower


def agreement(text: str, start: int, end: int) -> Iterator[Change]:
    """Yield the change that makes the verb right beside a "they" agree, where no tagger has read the text."""
    if clitic := _CLITIC.match(text, end):
        yield Change(*clitic.span(1), "ve" if clitic[2] else "re")
    elif found := _VERB_BEFORE.search(text, max(0, start - REACH), start) or _VERB_AFTER.match(
        text, end, end + REACH
    ):
        yield Change(*found.span("verb"), plural_verb(found["verb"]))
