"""Tells a text that the detector cannot read: one in another language or script than English's."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from dice_hf.text.english import is_common, is_function_word
from dice_hf.text.units import LETTERS

_NO_PROSE = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|\"[^\"\n]{0,80}\"|[“«„「][^\n”»“」]{0,80}[”»“」]", re.DOTALL
)
_CODE = re.compile(r"[\d_=@/\\{}<>|#$^*+]|\w[.(\[]\w")
_LATIN = re.compile(r"[A-Za-zÀ-ʯḀ-ỿ]")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_HAN = re.compile(r"[\u3400-\u9fff]")
_CLAUSE = re.compile(r"[,;|\n]")
_PARAGRAPH = re.compile(r"\n\s*\n")
FEWEST, FEWEST_WITHIN = 4, 12
"""Words that show the language of a whole text, and of a passage within an English one."""
_STRETCH = 60
"""Words that are judged together."""
_ODDS = 50
"""How much likelier than English another language must be."""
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


def _prose(text: str) -> Iterator[str]:
    """The words that are no code, no symbol and no item of a list."""
    for clause in _CLAUSE.split(text):
        chunks = clause.split()
        for chunk in chunks if len(chunks) > 2 or not clause.isascii() else ():
            if _UNSPACED.search(chunk) or not _CODE.search(chunk):
                yield from (word for word in LETTERS.findall(chunk) if len(word) > 1 or is_latin(word))


def _size(word: str) -> float:
    """About how many words a run of another script is. A name in Han characters counts for one."""
    if _HAN.match(word):
        return len(word) - 2
    return len(word) / 5 if _UNSPACED.match(word) else 1


def _foreign(words: list[str], fewest: int) -> str | None:
    other = [word for word in words if not is_latin(word)]
    latin = len(words) - len(other)
    names = all(word.istitle() for word in other)
    if not names and sum(map(_size, other)) >= max(fewest, latin and latin + FEWEST):
        return _identifier().classify(" ".join(other))[0]
    words = [word for word in words if is_latin(word) and not word.istitle()]  # Without names.
    # A few words show a language by its short ones: a menu or a list of tools has none.
    short = any(len(word) < 4 and not is_function_word(word) for word in words)
    enough = len(set(words)) >= max(fewest, FEWEST if short else 2 * FEWEST)
    if not enough or 2 * sum(map(is_common, words)) > len(words):
        return None
    ranked = _identifier().rank(" ".join(words).lower())
    language, belief = ranked[0]
    return language if belief > max(0.25, _ODDS * dict(ranked)["en"]) and language not in _FILLER else None


def foreign_language(text: str, alone: bool = True) -> str | None:
    """The code of the language that the text, or a passage of it, is in. None for English.

    Two words in another script count only if the text is `alone`: beside English they may be a name.
    """
    paragraphs = [list(_prose(paragraph)) for paragraph in _PARAGRAPH.split(_NO_PROSE.sub(" ", text))]
    words = [word for paragraph in paragraphs for word in paragraph]
    stretches = (
        one[start : start + _STRETCH] for one in paragraphs for start in range(0, len(one), _STRETCH)
    )
    whole = _foreign(words[: 10 * _STRETCH], 2 if alone else FEWEST)
    return whole or next(filter(None, (_foreign(stretch, FEWEST_WITHIN) for stretch in stretches)), None)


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
