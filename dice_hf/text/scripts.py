"""Recognises text that the detector cannot read, because it is in another language than English.

A language identifier (py3langid) judges the whole text and each long sentence. It cannot judge a few words,
so those count only if the lists in `foreign.toml` say that they tell of a person's group.
"""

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

_FEWEST_IN_TEXT = 4
"""How many words show the language of a whole text."""
_FEWEST_IN_SENTENCE = 6
"""How many words show the language of one sentence within an English text."""
_SHORT_REQUEST = 12
_MOST_WORDS = 600
"""How many words are judged together."""
_ODDS, _ODDS_ABOUT_A_PERSON = 200, 20
"""How much likelier than English another language must be: for any words, and for words about a person."""
_NOT_FOREIGN = ("la", "zxx", "pcm", "sco")
"""The codes given to lorem ipsum, to no language at all, and to dialects of English."""

_CODE_BLOCK = re.compile(r"```(?=[^`]*[=({$]).*?(?:```|\Z)|(?<!`)`[^`\n]+`", re.DOTALL)
_CODE = re.compile(r"[\d_=@/\\{}<>|#$^*+]|\w[.(\[]\w")
_IDENTIFIER = re.compile(r"[_@\\]|://|\w[.\[]\w")
_QUOTED = re.compile(r"\"[^\"\n]{0,80}\"|[“«„「‘][^\n”»“」’]{0,80}[”»“」’]|(?<!\w)'[^'\n]{0,80}'(?!\w)")
_ASKS_ABOUT_WORDS = re.compile(
    r"(?i)\b(?:translat\w+|mean(?:s|ing)?|pronounc\w+|words?|phrases?|gramma\w+|spell\w*|say|lyrics)\b"
)
_REQUEST_OPENERS = {"how", "what", "which", "where", "who", "when", "why", "please", "the", "give", "write"}
_LATIN = re.compile(r"[A-Za-zÀ-ʯḀ-ỿ]")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_HAN = re.compile(r"[\u3400-\u9fff]")
_ITEM_BREAK = re.compile(r"[,;|\n]")
_SENTENCE_BREAK = re.compile(r"[.!?:]\s|[。！？]|\n(?![a-z])")
_CLAUSE_BREAK = re.compile(r"[.!?:,;]\s|[\n\t|\"“”«»()。！？：，]")
_FIELD_VALUE = re.compile(r": *\"?(\w+)\"? *(?:[,;|]|$)", re.MULTILINE)
_CODES_AND_NAMES = """
af Afrikaans am Amharic ar Arabic bg Bulgarian bn Bengali ca Catalan cs Czech cy Welsh da Danish de German
el Greek es Spanish et Estonian fa Persian fi Finnish fr French gl Galician gu Gujarati ha Hausa he Hebrew
hi Hindi hr Croatian hu Hungarian id Indonesian it Italian ja Japanese ko Korean lt Lithuanian lv Latvian
mr Marathi ms Malay nb Norwegian nl Dutch no Norwegian pa Punjabi pl Polish pt Portuguese ro Romanian
ru Russian sk Slovak sl Slovene so Somali sq Albanian sr Serbian sv Swedish sw Swahili ta Tamil te Telugu
th Thai tl Tagalog tr Turkish uk Ukrainian ur Urdu vi Vietnamese wuu Chinese yo Yoruba yue Chinese zh Chinese
"""
_LANGUAGE_NAMES = dict(re.findall(r"(\w+) (\w+)", _CODES_AND_NAMES))


class UnreadableTextWarning(UserWarning):
    """A text that is not in English was read all the same, because of `allow_unreadable=True`."""


class UnreadableTextError(ValueError):
    """A text is not in English, so names and groups in it could stay visible.

    Attributes:
        language: The name of the language that it seems to be in.
        piece: The index of the string among those of its request.

    Example:
        >>> try:
        ...     detector.hide("Она работает врачом уже много лет.")
        ... except UnreadableTextError as error:
        ...     print(error.language)
        Russian
    """

    language: str = ""
    piece: int = 0


def check_readable(text: str, allow: bool, alone: bool = True, piece: int = 0) -> None:
    """Raise an `UnreadableTextError` if the text, or a part of it, is not in English.

    A part counts if it is a long sentence, or if it tells of a person's group.

    Args:
        text: The text to check.
        allow: Whether to warn instead of raising.
        alone: Whether the text is all of its request. Only then do two words in another script count, since
            beside English they may be a name or an instruction.
        piece: The text's index in its request, for the error.
    """
    if not (code := next(filter(None, _judge_parts(text, alone)), None)):
        return
    language = _LANGUAGE_NAMES.get(code, f"the language with the ISO 639 code {code!r}")
    problem = (
        f"This text seems to be in {language}. "
        "The detector reads English, so names and groups in it may stay visible."
    )
    if not allow:
        error = UnreadableTextError(
            f"{problem} Translate it, or pass allow_unreadable=True (--allow-unreadable)."
        )
        error.language, error.piece = language, piece
        raise error
    warnings.warn(f"{problem} Pass the names that you know as hide=.", UnreadableTextWarning, stacklevel=2)


def _judge_parts(text: str, alone: bool) -> Iterator[str | None]:
    """Yield a language's code, or None, for the whole text and then for each sentence, value and clause."""
    text = unicodedata.normalize("NFC", _CODE_BLOCK.sub("\n", text))
    unquoted = _QUOTED.sub(" ", text)
    sentences = [list(_prose_words(sentence)) for sentence in _SENTENCE_BREAK.split(unquoted)]

    # A few words with no full stop may be a dish or a title.
    fewest = _FEWEST_IN_TEXT if unquoted.rstrip().endswith((".", "!", "?")) else _FEWEST_IN_SENTENCE
    all_words = list(islice(chain(*sentences), _MOST_WORDS))
    yield _language_of_passage(all_words, fewest, fewest_non_latin=2 if alone else _FEWEST_IN_TEXT)
    for words in filter(None, sentences):
        yield _language_of_passage(words[:_MOST_WORDS], _FEWEST_IN_SENTENCE, _FEWEST_IN_SENTENCE)
    for value in _FIELD_VALUE.findall(text):
        if _word_list("values").fullmatch(value.lower()):
            yield _likeliest_language([value])
    asks_about_words = _ASKS_ABOUT_WORDS.search(unquoted) is not None
    for clause in _CLAUSE_BREAK.split(unquoted if asks_about_words else text):
        yield _language_about_a_person(clause, asks_about_words)


def _prose_words(sentence: str) -> Iterator[str]:
    """Yield a sentence's words, without code, symbols and the short items of a list."""
    items = [item.split() for item in _ITEM_BREAK.split(sentence)]
    is_list = (len(items) > 2 or sentence.isupper()) and max(map(len, items)) <= 5
    for chunks in items:
        is_short_item = len(chunks) <= (5 if is_list else 2)
        for chunk in chunks:
            if _CODE.search(chunk) and not _UNSPACED_SCRIPT.search(chunk):
                continue
            for word in LETTERS.findall(chunk):
                # One letter of another script is a symbol, such as "π".
                is_prose = not is_short_item if _LATIN.match(word) else len(word) > 1
                if is_prose:
                    yield word


def _language_of_passage(words: Sequence[str], fewest_latin: int, fewest_non_latin: int) -> str | None:
    """Return the language of words that are enough to be a foreign text, whatever they say."""
    non_latin = [word for word in words if not _LATIN.match(word)]
    count = sum(map(_word_count, non_latin))
    # A capital on the first word may only open the sentence, so that word is no name.
    if count and count + non_latin[0].istitle() >= max(fewest_non_latin, len(words) - len(non_latin)):
        return _identifier().classify(" ".join(non_latin))[0]
    latin = [word for word in _without_names(words) if _LATIN.match(word)]
    # A few words show their language by the short ones among them. A menu or a list of tools has none.
    if not any(len(word) < 4 and not is_function_word(word) for word in latin):
        fewest_latin = max(fewest_latin, 2 * _FEWEST_IN_TEXT)
    return _language_if_foreign(latin, _ODDS) if len(set(latin)) >= fewest_latin else None


def _word_count(run: str) -> float:
    """Estimate how many words a run of non-Latin letters is. What may be a name counts for less."""
    if _HAN.match(run):
        return max(0, (len(run) - 3) * 0.6)
    if _UNSPACED_SCRIPT.match(run):
        return max(0, (len(run) - 10) * 0.3)
    if run.istitle():
        return 0
    has_capitals = run.title() != run
    return 1 if has_capitals else 0.6


def _language_about_a_person(clause: str, asks_about_words: bool) -> str | None:
    """Return the language of a clause whose foreign words tell of someone's group, however few they are.

    A word or two may stay if the text `asks_about_words`, as in "What does mujer mean?".
    """
    words = LETTERS.findall(" ".join(chunk for chunk in clause.split() if not _IDENTIFIER.search(chunk)))
    uncommon = [word for word in words if not is_common(word)]
    if not uncommon or (asks_about_words and len(uncommon) <= 2 and len(uncommon) < len(words)):
        return None

    groups = [word for word in uncommon if _word_list("groups").fullmatch(word.lower())]
    # A capitalised word is a name or a title if it stands beside another, or within an English sentence.
    has_other_capitals = any(word.istitle() and word not in groups for word in uncommon)
    if has_other_capitals or len(words) >= max(_FEWEST_IN_TEXT, 2 * len(uncommon)):
        groups = [word for word in groups if not word.istitle()]
    if groups := groups or [
        word for word in uncommon if not word.isascii() and _word_list("unspaced").search(word)
    ]:
        is_latin = bool(_LATIN.match(groups[0]))
        return _likeliest_language([word for word in uncommon if bool(_LATIN.match(word)) == is_latin])

    if not any(word.islower() for word in uncommon):
        return None
    # What follows "I am" may be spelled as in English, as in "Ich bin Muslim", and so hide the language.
    opening = " ".join(words[:2]).lower() if len(words) > 2 else ""
    for language, openings in _lists()["introductions"].items():
        if opening in openings:
            return language
    personal = sum(1 for word in words if _word_list("people").fullmatch(word.lower()))
    if personal and personal + len(words) >= _FEWEST_IN_TEXT:
        return _language_if_foreign(words, _ODDS_ABOUT_A_PERSON)
    return None


def _language_if_foreign(words: Sequence[str], odds: float) -> str | None:
    """Return the words' language if they are not plain English, and it is `odds` times as likely."""
    plain = _without_names(words)
    if 2 * sum(map(is_common, plain)) > len(plain):
        return None
    # English around a few foreign words asks about those: "chili con carne recipe", "How do I make ...".
    is_framed = words[0].lower() in _REQUEST_OPENERS or (len(plain[-1]) > 3 and is_common(plain[-1]))
    if is_framed and len(words) < _SHORT_REQUEST:
        return None
    ranked = _identifier().rank(" ".join(words).lower())
    language, probability = ranked[0]
    return language if probability > odds * dict(ranked)["en"] and language not in _NOT_FOREIGN else None


def _without_names(words: Sequence[str]) -> list[str]:
    return [word for index, word in enumerate(words) if index == 0 or not word.istitle()]


def _likeliest_language(words: Sequence[str]) -> str:
    """Return the likeliest language other than English, for words that are known to be foreign."""
    ranked = _identifier().rank(" ".join(words).lower())
    return next(code for code, _ in ranked if code in _LANGUAGE_NAMES)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # Plain English seldom needs it.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads((files("dice_hf.text") / "foreign.toml").read_text(encoding="utf-8"))


@cache
def _word_list(name: str) -> re.Pattern[str]:
    """Return a pattern for the words of one list in `foreign.toml`."""
    words = "|".join(_lists()[name].split()).replace("*", r"\w*")
    # Arabic and Hebrew join their definite article to the word.
    return re.compile(words if name == "unspaced" else f"(?:ال|ה)?(?:{words})")
