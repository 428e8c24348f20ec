"""Draws names and ordinary words in other languages and scripts, from Faker."""

import random
from collections.abc import Sequence
from functools import cache

from dice_hf.training.texts.labels import SOME, UNKNOWN, Segment, name_part
from dice_hf.utils.extras import needs_extra

with needs_extra("eval"):
    from faker import Faker

_UNSPACED = ("zh_CN", "zh_TW", "ja_JP", "ko_KR")
_WITH_WORDS = (*_UNSPACED[:3], "ru_RU", "uk_UA", "ar_AA", "fa_IR", "el_GR", "he_IL", "th_TH", "bn_BD")
_WITH_NAMES = (*_WITH_WORDS, "zh_CN", "ko_KR", "ko_KR", "ru_RU", "hi_IN")
_LATIN = ("de_DE", "fr_FR", "es_ES", "it_IT", "pl_PL", "cs_CZ", "nl_NL", "da_DK", "vi_VN", "fil_PH")
_faker = cache(Faker)


def _seeded(locales: Sequence[str], chance: random.Random) -> Faker:
    faker = _faker(chance.choice(locales))
    faker.seed_instance(chance.getrandbits(32))
    return faker


def name(chance: random.Random) -> list[Segment]:
    faker = _seeded(_WITH_NAMES, chance)
    given, family = (name_part(text, SOME, UNKNOWN) for text in (faker.first_name(), faker.last_name()))
    if faker.locales[0] in _UNSPACED:
        return [family, given]
    return [given, " ", family] if chance.random() < 0.7 else [given]


def word(chance: random.Random) -> str:
    return _seeded(_WITH_WORDS, chance).word()


def phrase(chance: random.Random) -> str:
    """Draw a few words of one language, which may be written in Latin letters."""
    faker = _seeded((*_WITH_WORDS, *_LATIN), chance)
    gap = "" if faker.locales[0] in _UNSPACED else " "
    return gap.join(faker.words(chance.randint(2, 3))).capitalize()
