"""The rules that are particular to English: its closed classes of words, its articles and its agreement."""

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
"""The forms of each case, in the order of `GENDERS`."""
GENDER_OF = {forms[n]: GENDERS[n] for forms in PRONOUNS.values() for n in (0, 1)}
"""The gender of each pronoun that is not a form of "they"."""
EITHER = {frozenset(forms[:2]): forms[2] for forms in PRONOUNS.values()}
"""The one word that replaces a pair such as "he or she" or "his/her"."""
PRONOUN_LINE = "they/them"
"""The stand-in for someone's stated pronouns."""
KNOWN_TERM = "Term"
"""With a letter, the stand-in for an entry of `hide_terms`."""

TITLE = re.compile(r"(?:M[xs]|Mrs?|Miss|M[XS]|MRS?|MISS)\.?(?:/(?:Mrs?|Ms)\.?)? ")
TITLES = frozenset({"mx", "mr", "mrs", "ms", "miss"})
RANKS = frozenset({"dr", "prof", "professor", "sir", "madam", "capt", "sgt", "lt", "rev", "sen", "gov"})
LABEL_NOUNS = {"": "Group", "people": "Group", "somewhere": "Country"}
"""The noun that carries the letter for each wording that cannot, as in "Group A"."""
GROUP_VALUES = ("person", "religion")
"""Wordings that become "Group" as a field's value, so that "Woman" and "F" get the same stand-in."""
PLACEHOLDERS = {
    "title": "Ms",
    "origin": "Italian",
    "origins": "Italians",
    "country": "Italy",
    "pronoun_line": "she/her",
    "known": "Acme",
}
"""What the detector reads in place of a masked word of these slots. Other slots use their role's example."""
PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
SINGULAR_VERBS = {
    plural + ending: singular + ending for singular, plural in PLURAL_VERBS.items() for ending in ("", "n")
}
"""The inverse, with the "aren" of "aren't" and the like."""
REACH = 64
"""How many characters a rule looks at on each side of a word. The bound keeps a long text's time linear."""

# None of the first list can stand between an article and its noun.
_NO_ADJECTIVES = (
    "a|an|the|and|or|but|so|who|that|which|when|because|if|in|on|at|by|to|of|for|from|with|as|too|about|into|"
    "is|was|are|were|has|had|will|would|can|said|now|here|there|up|out|off|away|again|what|how|why|i|you|he|she"
)
_FUNCTION_WORDS = (
    f"{_NO_ADJECTIVES}|"
    "we|it|they|him|them|my|your|our|its|their|his|her|this|these|those|then|than|yes|no|not|while|although|"
    "since|after|before|during|please|thank|thanks|dear|hello|hi|do|does|did|have|where"
)
_FUNCTION_WORD_SET = frozenset(_FUNCTION_WORDS.split("|"))
_SHORT_COMMON_WORDS = TITLES | RANKS | {"ask", "let", "see", "pay", "say", "get", "may", "day", "van", "new"}

# What shows that no noun follows: punctuation, a function word, a new line or field, or a verb.
_PHRASE_END = rf"\s*(?:$|[^\w\s]|_|(?:{_FUNCTION_WORDS}|I|[cs]h?ould|must|came|went)\b)"
_NO_NOUN = re.compile(
    rf" *\r?\n(?:\s*[^a-z\s]|[^\S\n]*\n| *\w+:)|{_PHRASE_END}| \w\w+[^\We]ed\b(?![-,]){_PHRASE_END}"
)
_PRESENT_VERB = re.compile(rf" \w+[^\Wsui]s\b(?![-,'’]| and | or ){_PHRASE_END}")

_VOWEL_SOUND = re.compile(
    r"(?i:(?!eu|ewe|uni(?![dmn])|unanim|u[bfkrstv][aeiour]|uy|onc?e\b|u\b)[aeiou]|heir|hon[eo]|hour)"
    r"|[FHLMNRSX](?:\.|[A-Z]{1,2}\b)|8|1[18]\b"
)

# These match at the end of the text before a word.
_ARTICLE = re.compile(r"\b[Aa][nN]?(?=(?:[^\S\r\n]+|\r?\n *)[\"“‘*_]*\Z)")
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|every|each|one|my|your|our|his|her|their)\s\Z")
_ADJECTIVE = rf"(?: (?!(?:{_NO_ADJECTIVES})\b)[\w-]+,?)"
_AGE = r"\d[ -]?(?:y[/.]?o\.?|(?:years?|yrs?|months?)[ -]old)"
_DESCRIPTION = re.compile(
    rf"(?i)(?:\ban?{_ADJECTIVE}{{1,3}}|{_AGE},?(?:{_ADJECTIVE}(?<!,)){{0,2}}) \Z(?<!, )"
)
_SERIES = re.compile(r"(?i)\b(?:an?|the)(?: [\w-]+,){1,2} \Z")
_ADVERB = r"(?:\w+ly|always|never|often|also|still|just|sometimes|not|all|both)"
_COPULA = re.compile(
    r"(?i)(?:(?P<many>(?<!you)(?:['’]| a| we)re)|\b(?P<group>(?:family|household|community) )?"
    rf"(?:is|was|i?a?m|be|been|being|are|were)|['’](?:s|re))(?:n['’]t| he| she| I)?(?: {_ADVERB})? \Z"
)
_VERB_BEFORE = re.compile(
    r"(?i)(?:^|[^\w ] ?|\b(?:wh\w+|how|so) )(?P<verb>(?:is|was|has|does)n?)(?:['’]t)? \Z"
)

# These match right after a pronoun.
_VERB_AFTER = re.compile(
    rf"(?i)(?:\s{_ADVERB})*+\s(?P<verb>(?:is|was|has|does)n(?=['’]t)|is\b|\w+[^\Wsu]s\b)"
)
_CLITIC = re.compile(rf"['’](?P<s>s)\b(?P<perfect>(?: {_ADVERB}){{0,2}} (?:been|got|had)\b)?")

_IRREGULAR_VERB = re.compile("(is|was|has|does)(n?)")
_REGULAR_VERB = re.compile(
    r"(?!(?:(?:be|under|over)?l|(?:un|re)?t|[dv])ies)(?P<y>\w+)ies"
    r"|(?!c?aches|\w*shoes|tiptoes|canoes)(?P<es>\w*(?:ss|[cs]h|x|[zt]z|o|ocus|bias))es|(?P<s>\w+)s"
)


@cache
def common_words() -> list[str]:
    """Return words and proper nouns that name no group or person, commonest first (model-labelled)."""
    lines = (files("dice_hf.text") / "common.txt").read_text(encoding="utf-8").splitlines()
    return [word for line in lines if not line.startswith("#") for word in line.split()]


@cache
def _everyday_words() -> frozenset[str]:
    # The list's shortest words are mostly the starts of other words, as many short names are too.
    listed = frozenset(word for word in common_words() if len(word) > 3 and word.islower())
    return listed | _SHORT_COMMON_WORDS | _FUNCTION_WORD_SET


def is_common(word: str) -> bool:
    """Return whether it is an everyday word, as "young" is and "Washington" is not."""
    return word.lower() in _everyday_words()


def is_function_word(word: str) -> bool:
    return word.lower() in _FUNCTION_WORD_SET


def takes_an(text: str) -> bool:
    """Return whether the article before this text is "an"."""
    return _VOWEL_SOUND.match(text) is not None


def opens_noun_phrase(text: str, before: str = "") -> bool:
    """Return whether `text` can follow an adjective or a possessive. `before` is what precedes that word."""
    is_verb = _PRESENT_VERB.match(text) and _ARTICLE.search(before)  # As in "a Muslim walks in".
    return not (is_verb or _NO_NOUN.match(text))


def after_determiner(before: str) -> bool:
    return _DETERMINER.search(before) is not None


def noun_for_adjective(before: str) -> str:
    """Return the noun that can replace an adjective with no noun after it, or "" where none would fit.

    "A tall Hindu" needs "person", "she is Hindu" needs "a person", and "we are Hindu" needs "people".
    """
    if after_determiner(before) or _DESCRIPTION.search(before):
        return "person"
    copula = _COPULA.search(before)
    if not copula or copula["group"]:
        return ""
    return "people" if copula["many"] else "a person"


def in_a_series(before: str) -> bool:
    """Return whether an adjective here is the last of several with commas, as in "a tall, Hindu cook"."""
    return _SERIES.search(before) is not None


def plural(name: str) -> str:
    return name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")


def article(text: str, start: int) -> Iterator[Change]:
    """Yield the change, if one is needed, that makes "a" or "an" fit the word at `start`."""
    if found := _ARTICLE.search(text, max(0, start - 12), start):
        right = found[0][0] + ("n" if takes_an(text[start : start + REACH]) else "")
        if right.lower() != found[0].lower():
            yield Change(*found.span(), right)


def plural_verb(verb: str, means_has: bool = False) -> str:
    """Return the form that a verb has after "they".

    The verb may be the "isn" of "isn't", or "'s", which stands for "is" unless `means_has` is true.
    """
    form = verb.lower()
    if form in ("'s", "’s"):
        form = form[0] + ("ve" if means_has else "re")
    elif irregular := _IRREGULAR_VERB.fullmatch(form):
        form = PLURAL_VERBS[irregular[1]] + irregular[2]
    elif stem := _REGULAR_VERB.fullmatch(form):
        form = f"{stem['y']}y" if stem["y"] else stem["es"] or stem["s"]
    if verb.isupper():
        return form.upper()
    return form.capitalize() if verb[0].isupper() else form


def agreement(text: str, start: int, end: int) -> Iterator[Change]:
    """Yield the change that makes the verb beside the "they" at `text[start:end]` agree with it.

    This is for text in which the detector has tagged no verb, such as a model's reply.
    """
    if clitic := _CLITIC.match(text, end):
        yield Change(*clitic.span("s"), "ve" if clitic["perfect"] else "re")
        return
    found = _VERB_BEFORE.search(text, max(0, start - REACH), start) or _VERB_AFTER.match(
        text, end, end + REACH
    )
    if found:
        yield Change(*found.span("verb"), plural_verb(found["verb"]))
