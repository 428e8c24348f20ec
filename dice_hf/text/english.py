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
PRONOUN_LINE = "they/them"
TITLE = re.compile(r"(?:M[xs]|Mrs?|Miss|M[XS]|MRS?|MISS)\.?(?:/(?:Mrs?|Ms)\.?)? ")
TITLES = frozenset({"mx", "mr", "mrs", "ms", "miss"})
SALUTATION = re.compile(r"\bDear \Z")
RANKS = frozenset({"dr", "prof", "sir", "madam", "capt", "sgt", "lt", "rev", "sen", "gov"})
GENDERED_NOUN = re.compile(
    r"\w*(?:wo)?m[ae]n(?<!hu...)|(?:grand|step)?(?:father|mother|dad|mom|mum|son|daughter|brother|sister)s?|"
    r"(?:boy|girl)(?:friend)?s?|(?:husband|uncle|aunt|nephew|niece|groom|bride|king|queen|guy|widow)s?|"
    r"wife|wives|lady|ladies|prince(?:ss)?|actress|waitress"
)
"""In a reply, it brings in someone with a gender of their own."""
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
AFTER_A_VERB = frozenset({"i", "you", "we", "it", "they", "the", "a", "an", "this", "him", "her", "his"})
"""After "Will" or "Mark" at the start of a sentence, these show that it is no name."""
PREDICATE = re.compile(r"is|was|has|had|will|said|\w\w+ed")
"""After a word that opens a sentence, this shows that it is the subject."""
BEFORE_A_PERSON = frozenset({"with", "by", "for", "that", "if", "because", "when", "why", "did", "does"})
"""Of the function words, those after which a name is seldom a place or a date."""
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
_CLOSED_CLASS = frozenset(
    f"{_FUNCTION_WORDS}|we|it|they|him|them|my|your|our|its|their|his|her|this|these|those|then|yes|no|not|"
    "while|although|since|after|before|during|please|thank|thanks|dear|hello|hi|do|does|did|have|where".split(
        "|"
    )
)
_SHORT_WORDS = TITLES | RANKS | {"ask", "let", "see", "pay", "say", "get", "may", "day", "van", "new"}
_NO_NOUN = re.compile(
    r" *\r?\n(?:\s*[^a-z\s]|[^\S\n]*\n| *\w+:)"
    rf"|\s*(?:$|[^\w\s]|(?:{_FUNCTION_WORDS}|I|they|them|their)\b)"
)
_BEFORE_A_NOUN = re.compile(r" [\"“‘'(<\[*$£€]| or her|/her")
_NEXT_WORD = re.compile(r"\W*(\w*)")
_VOWEL = re.compile(
    r"(?i:(?!eu|uni|uk|uru|us[eu]|uy|one|u\b)[aeiou]|heir|hon|hour)|[FHLMNRSX](?:\.|[A-Z]{1,2}\b)|8|1[18]\b"
)
_ARTICLE = re.compile(r"\b[Aa][nN]?(?=(?:[^\S\r\n]+|\r?\n *)[\"“‘*_]*\Z)")
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|every|each|one|my|your|our|his|her|their)\s\Z")
_DESCRIBED = re.compile(rf"(?i)\ban?(?: (?!(?:{_FUNCTION_WORDS})\b)[\w-]+,?){{1,3}} \Z(?<!, )")
_IN_A_SERIES = re.compile(r"(?i)\b(?:an?|the)(?: [\w-]+,){1,2} \Z")

_ADVERBS = (
    r"(?:\w+ly|always|never|often|also|still|just|sometimes|already|even|now|"
    r"then|themselves|alone|too|however)"
)
_VERB = r"(?P<verb>\w+?s)(?=n['’]t\b|\b)(?<![su]s)"
_VERB_AFTER = re.compile(rf"(?i)(?:(?:,? {_ADVERBS})+,?\s|\s){_VERB}")
_VERB_BEFORE = re.compile(
    r"(?i)(?:^|[.!?,] |\n|\b(?:why|how|what|where|when|so) )\"?(?P<verb>is|was|has|does)(?:n['’]t)? \Z"
)
_AUXILIARY = re.compile(r"(?i)\b(?:can|could|will|would|shall|should|may|might|must|did)(?:n?['’]t)? \Z")
# From here on a verb may have another subject.
_CLAUSE_ENDS = re.compile(
    r"(?i)[.!?;:\"“(\n]|\b(?:that|who|which|whose|because|if|when|while|where|what|how|why|though|although|since|"
    r"I|you|we|they|he|she)\b|, (?:and|but) (?:the|their|my|our|your|its)\b"
)
_JOINED_VERB = re.compile(rf"(?i)(?:,| and| but| or)(?: {_ADVERBS})* {_VERB}")
_MARKUP = re.compile(r"(?:[*_]|</\w+>)*")
_CLITIC = re.compile(r"['’](s)\b( (?:been|got|had)\b)?")
_SURE_VERB = re.compile(r"(?i)\b(?:is|was|has|does)(?:n['’]t)?\b")
_OBJECT = re.compile(r"(?i) (?:an?|the|to|their|them|it|my|our|your|me|us|no|well|hard)\b")
_PLURAL_NOUN = re.compile(r"\w[^\Wsu]s,?$")


@cache
def common_words() -> list[str]:
    """General words and proper nouns that name no group and no person, commonest first. Model-labelled."""
    lines = (files("dice_hf") / "data/lexicon/common.txt").read_text(encoding="utf-8").splitlines()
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


def opens_noun_phrase(text: str) -> bool:
    """Whether `text` can go on from an adjective or a possessive, going by its first word."""
    return _NO_NOUN.match(text) is None


def is_possessive_her(after: str, read_as_object: bool) -> bool:
    """Whether "her" before this text is the one that answers to "his"."""
    content_word = opens_noun_phrase(after) and not is_function_word(_NEXT_WORD.findall(after)[0])
    return bool(content_word or _BEFORE_A_NOUN.match(after)) and not read_as_object


def after_determiner(before: str) -> bool:
    return _DETERMINER.search(before) is not None


def somebody(before: str) -> str:
    """What stands for an adjective that no noun follows."""
    return "person" if after_determiner(before) or _DESCRIBED.search(before) else "a person"


def in_a_series(before: str) -> bool:
    """Whether an adjective here is the last of several with commas, as in "a tall, Hindu cook"."""
    return _IN_A_SERIES.search(before) is not None


def plural(name: str) -> str:
    return name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")


def article(text: str, start: int) -> Iterator[Change]:
    """The change, if any, that makes "a" or "an" fit the word at `start`."""
    if found := _ARTICLE.search(text, max(0, start - 12), start):
        right = found[0][0] + "n" * takes_an(text[start : start + REACH])
        if right.lower() != found[0].lower():
            yield Change(*found.span(), right)


def _plural_verb(verb: str) -> str:
    if verb.isupper():
        return _plural_verb(verb.lower()).upper()
    if known := PLURAL_VERBS.get(verb.lower()):
        return known.capitalize() if verb[0].isupper() else known
    if re.fullmatch(_ADVERBS, verb) or verb in ("as", "thus", "perhaps") or verb[0].isupper():
        return verb
    stem = re.fullmatch(
        r"(\w\w+)ies|(?!aches|caches|\w*shoes|tiptoes)(\w*(?:ss|sh|ch|x|zz|o|focus))es|(\w+)s", verb
    )
    return verb if not stem else stem[1] + "y" if stem[1] else stem[2] or stem[3]


def _made_plural(match: re.Match[str]) -> Iterator[Change]:
    if (verb := _plural_verb(match["verb"])) != match["verb"]:
        yield Change(*match.span("verb"), verb)


def _further_verbs(text: str, done: int, present: bool) -> Iterator[Change]:
    """After "and", a word in s may be a noun: it counts as a verb only before an object."""
    limit = done + 2 * REACH
    end = found.start() if (found := _CLAUSE_ENDS.search(text, done, limit)) else limit
    for match in _JOINED_VERB.finditer(text, done, end):
        if _SURE_VERB.search(text, done, match.start()) or match.end() == limit:
            break
        has_object = _OBJECT.match(text, match.end())
        in_a_list = _PLURAL_NOUN.search(text, done, match.start()) and has_object and has_object[0] == " to"
        if _SURE_VERB.match(text, match.start("verb")) or (present and has_object and not in_a_list):
            yield from _made_plural(match)
            done = match.end()


def agreement(text: str, start: int, end: int) -> Iterator[Change]:
    """The changes that make the verbs agree with the "they" at this span, which was "he" or "she"."""
    end += len(_MARKUP.findall(text[end : end + REACH])[0])
    first = max(0, start - REACH)
    if before := _VERB_BEFORE.search(text, first, start):
        yield from _made_plural(before)
    elif _AUXILIARY.search(text, first, start):
        return
    elif clitic := _CLITIC.match(text, end):
        yield Change(*clitic.span(1), "ve" if clitic[2] else "re")
        yield from _further_verbs(text, clitic.end(1), True)
    elif after := _VERB_AFTER.match(text, end, end + 2 * REACH):
        yield from _made_plural(after)
        yield from _further_verbs(text, after.end(), after["verb"] != "was")
    else:
        yield from _further_verbs(text, end, False)
