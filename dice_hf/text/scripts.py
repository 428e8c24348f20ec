"""Tells a text that the detector cannot read: one in another language or script than English's."""

import re
import tomllib
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain, islice
from typing import Any

from dice_hf.text.english import is_common, is_function_word
from dice_hf.text.units import LETTERS

_CODE_BLOCK = re.compile(r"```(?=[^`]*[=({$]).*?(?:```|\Z)|(?<!`)`[^`\n]+`", re.DOTALL)
_QUOTED = re.compile(r"\"[^\"\n]{0,80}\"|[“«„「‘][^\n”»“」’]{0,80}[”»“」’]|(?<!\w)'[^'\n]{0,80}'(?!\w)")
_ABOUT_WORDS = re.compile(
    r"(?i)\b(?:translat\w+|mean(?:s|ing)?|pronounc\w+|words?|phrases?|gramma\w+|spell\w*|say|lyrics)\b"
)
_CODE = re.compile(r"[\d_=@/\\{}<>|#$^*+]|\w[.(\[]\w")
_LATIN = re.compile(r"[A-Za-zÀ-ʯḀ-ỿ]")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_HAN = re.compile(r"[\u3400-\u9fff]")
_CLAUSE = re.compile(r"[,;|\n]")
_SENTENCE = re.compile(r"[.!?:]\s|[。！？]|\n(?![a-z])")
_PART = re.compile(r"[.!?:,;]\s|[\n\t|\"“”«»()。！？：，]")
_VALUE = re.compile(r": *\"?(\w+)\"? *(?:[,;|]|$)", re.MULTILINE)
_ASKING = frozenset({"how", "what", "which", "where", "who", "when", "why", "please", "the", "give", "write"})
_IDENTIFIER = re.compile(r"[_@\\]|://|\w[.\[]\w")
FEWEST, FEWEST_WITHIN = 4, 6
"""Words that show the language of a whole text, and of a sentence within an English one."""
_SHORT = 12
_STRETCH = 600
"""Words that are judged together."""
_ODDS, _ODDS_OF_A_PERSON = 200, 20
"""How much likelier than English another language must be: for any words, and for those about a person."""
_FILLER = ("la", "zxx", "pcm", "sco")
"""Lorem ipsum, no language at all, and what a dialect of English may be taken for."""
_NAMED = """
af Afrikaans am Amharic ar Arabic bg Bulgarian bn Bengali ca Catalan cs Czech cy Welsh da Danish de German
el Greek es Spanish et Estonian fa Persian fi Finnish fr French gl Galician gu Gujarati ha Hausa he Hebrew
hi Hindi hr Croatian hu Hungarian id Indonesian it Italian ja Japanese ko Korean lt Lithuanian lv Latvian
mr Marathi ms Malay nb Norwegian nl Dutch no Norwegian pa Punjabi pl Polish pt Portuguese ro Romanian
ru Russian sk Slovak sl Slovene so Somali sq Albanian sr Serbian sv Swedish sw Swahili ta Tamil te Telugu
th Thai tl Tagalog tr Turkish uk Ukrainian ur Urdu vi Vietnamese wuu Chinese yo Yoruba yue Chinese zh Chinese
"""
_NAMES = dict(re.findall(r"(\w+) (\w+)", _NAMED))


class UnreadableTextWarning(UserWarning):
    """A text that is not in English was passed with `allow_unreadable=True`."""


class UnreadableTextError(ValueError):
    """A text is not in English. `piece` is the number of its string in the request."""

    language, piece = "", 0


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_latin(word: str) -> bool:
    return _LATIN.match(word) is not None


@cache
def _listed(name: str) -> re.Pattern[str]:
    """Return a pattern for one of the lists of foreign words that tell of a person's group."""
    entries = tomllib.loads((files("dice_hf.text") / "foreign.toml").read_text(encoding="utf-8"))[name]
    words = "|".join(entries.split()).replace("*", r"\w*")
    return re.compile(words if name == "unspaced" else f"(?:ال|ה)?(?:{words})")


def _prose(sentence: str) -> Iterator[str]:
    """Yield the words that are no code, no symbol and no item of a list."""
    items = [item.split() for item in _CLAUSE.split(sentence)]
    is_list = (len(items) > 2 or sentence.isupper()) and max(map(len, items)) <= 5
    longest_item = 5 if is_list else 2
    for chunks in items:
        for chunk in chunks:
            if _UNSPACED.search(chunk) or not _CODE.search(chunk):
                words = LETTERS.findall(chunk)
                yield from (
                    one for one in words if (len(chunks) > longest_item if is_latin(one) else len(one) > 1)
                )


def _size(word: str) -> float:
    """About how many words a run of another script is. What may be a name counts for less, or for none."""
    if _UNSPACED.match(word):
        return max(0, (len(word) - 3) * 0.6 if _HAN.match(word) else (len(word) - 10) * 0.3)
    return 0 if word.istitle() else 1 if word.title() != word else 0.6


def _language(words: Sequence[str], odds: float) -> str | None:
    """Return the words' language, if they are not plain English and it is `odds` times as likely."""
    plain = [word for n, word in enumerate(words) if not (n and word.istitle())]  # Without names.
    # English around a few foreign words asks about those: "chili con carne recipe", "How do I make ...".
    is_framed = len(words) < _SHORT and (
        words[0].lower() in _ASKING or (len(plain[-1]) > 3 and is_common(plain[-1]))
    )
    if is_framed or 2 * sum(map(is_common, plain)) > len(plain):
        return None
    ranked = _identifier().rank(" ".join(words).lower())
    language, belief = ranked[0]
    return language if belief > odds * dict(ranked)["en"] and language not in _FILLER else None


def _foreign(words: Sequence[str], fewest: int, fewest_other: int) -> str | None:
    """Return the language of words that are enough to be a foreign text, whatever they say.

    That takes `fewest` in Latin letters, or `fewest_other` in another script.
    """
    other = [word for word in words if not is_latin(word)]
    size = sum(map(_size, other))
    # A capital may only open the sentence.
    if size and size + other[0].istitle() >= max(fewest_other, len(words) - len(other)):
        return _identifier().classify(" ".join(other))[0]
    words = [word for n, word in enumerate(words) if is_latin(word) and not (n and word.istitle())]
    # A few words show a language by its short ones: a menu or a list of tools has none.
    short = any(len(word) < 4 and not is_function_word(word) for word in words)
    return _language(words, _ODDS) if len(set(words)) >= max(fewest, 0 if short else 2 * FEWEST) else None


def _likeliest(words: Sequence[str]) -> str:
    return next(code for code, _ in _identifier().rank(" ".join(words).lower()) if code in _NAMES)


def _about_a_person(clause: str, is_asked_about: bool) -> str | None:
    """Return the language of a clause whose foreign words tell of someone's group, however few they are.

    A word or two may stay where the text `is_asked_about` as words, as in "What does mujer mean?".
    """
    words = [
        word for chunk in clause.split() if not _IDENTIFIER.search(chunk) for word in LETTERS.findall(chunk)
    ]
    foreign = [word for word in words if not is_common(word)]
    if not foreign or (is_asked_about and len(foreign) <= 2 and len(foreign) < len(words)):
        return None
    groups = [word for word in foreign if _listed("groups").fullmatch(word.lower())]
    # A capital shows a name or a title, if it stands beside another one or within an English sentence.
    others = {word for word in foreign if word.istitle()}.difference(groups)
    if others or len(words) >= max(FEWEST, 2 * len(foreign)):
        groups = [word for word in groups if not word.istitle()]
    if found := groups or list(filter(_listed("unspaced").search, foreign)):
        return _likeliest([word for word in foreign if is_latin(word) == is_latin(found[0])])
    personal = sum(bool(_listed("people").fullmatch(word.lower())) for word in words)
    if personal and personal + len(words) >= FEWEST and any(word.islower() for word in foreign):
        return _language(words, _ODDS_OF_A_PERSON)
    return None


def _languages(text: str, alone: bool) -> Iterator[str | None]:
    text = unicodedata.normalize("NFC", _CODE_BLOCK.sub("\n", text))
    unquoted = _QUOTED.sub(" ", text)
    sentences = [list(_prose(sentence)) for sentence in _SENTENCE.split(unquoted)]
    # A few words with no full stop may be a dish or a title.
    fewest = FEWEST if unquoted.rstrip().endswith((".", "!", "?")) else FEWEST_WITHIN
    yield _foreign(list(islice(chain(*sentences), _STRETCH)), fewest, 2 if alone else FEWEST)
    yield from (_foreign(words[:_STRETCH], FEWEST_WITHIN, FEWEST_WITHIN) for words in sentences if words)
    for value in _VALUE.findall(text):
        yield _likeliest([value]) if _listed("values").fullmatch(value.lower()) else None
    is_asked_about = _ABOUT_WORDS.search(unquoted) is not None
    for clause in _PART.split(unquoted if is_asked_about else text):
        yield _about_a_person(clause, is_asked_about)


def foreign_language(text: str, alone: bool = True) -> str | None:
    """Return the code of the language that the text, or a part of it, is in, or None for English.

    A part counts if it is a long sentence, or if it tells of a person's group. Two words in another script
    count only if the text is `alone`: beside English they may be a name or an instruction.
    """
    return next(filter(None, _languages(text, alone)), None)


def check_readable(text: str, allow: bool, alone: bool = True, piece: int = 0) -> None:
    """Refuse a text that is not in English, or with `allow` warn of it."""
    if not (code := foreign_language(text, alone)):
        return
    language = _NAMES.get(code, f"the language with the ISO 639 code {code!r}")
    said = (
        f"This text seems to be in {language}. "
        "The detector reads English, so names and groups in it may stay visible"
    )
    if not allow:
        error = UnreadableTextError(
            f"{said}. Translate it, or pass allow_unreadable=True (--allow-unreadable)."
        )
        error.language, error.piece = language, piece
        raise error
    warnings.warn(f"{said}. Pass the names that you know as hide=.", UnreadableTextWarning, stacklevel=2)
