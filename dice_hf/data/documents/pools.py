"""Lists of names by origin: the package's own, Faker's, and public ones."""

import csv
import importlib
import tomllib
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dice_hf.data import vocabulary
from dice_hf.data.decoding import decode, read_bytes
from dice_hf.data.documents.labels import SOME
from dice_hf.text.units import fold

_LOCALES = {
    "white": "en_US en_GB en_IE en_NZ cs_CZ da_DK de_DE de_AT et_EE fr_FR fr_CA hr_HR it_IT lv_LV nl_NL "
    "nl_BE no_NO ro_RO sk_SK sl_SI sv_SE ga_IE pt_PT",
    "black": "en_KE en_NG ig_NG ha_NG yo_NG sw",
    "asian": "en_IN",
    "hispanic": "es_AR es_CL es_CO es_ES es_MX pt_BR",
    "middle_eastern": "fr_DZ az_AZ",
}
_OTHER_SCRIPTS = {"ru_RU": "white", "el_GR": "white", "ar_AA": "middle_eastern", "zh_CN": "asian"}
HELD_OUT = {
    "Finland": ("fi_FI", "white"),
    "Hungary": ("hu_HU", "white"),
    "Ghana": ("tw_GH", "black"),
    "South Africa": ("zu_ZA", "black"),
    "Indonesia": ("id_ID", "asian"),
    "Uzbekistan": ("uz_UZ", "asian"),
    "Turkey": ("tr_TR", "middle_eastern"),
}
"""Countries whose lists are never trained on."""
FILES = tuple(
    f"names/{name}.csv"
    for name in (
        "ukprocessed",
        "prob_race_given_first_name_harvard",
        "Names_2010Census_Top1000",
        "census_hispanic_ln",
        "unisex_names_table",
    )
)


class Pool(NamedTuple):
    race: str
    custom: str
    male: list[str]
    female: list[str]
    surnames: list[str]
    weight: float = 1.0
    """How often it is drawn, among the pools of its race."""

    @property
    def names(self) -> list[str]:
        return [*self.male, *self.female, *self.surnames]

    def keeping(self, keep: Callable[[str], bool]) -> "Pool":
        male, female, surnames = ([*filter(keep, names)] for names in (self.male, self.female, self.surnames))
        return self._replace(male=male, female=female, surnames=surnames)


def faker_pool(locale: str, race: str, weight: float = 1.0) -> Pool:
    provider = importlib.import_module(f"faker.providers.person.{locale}").Provider
    # Sorted: some lists are made from sets, whose order changes from run to run.
    male, female, surnames = (
        sorted({name for name in getattr(provider, kind) if len(name) > 1 and " " not in name})
        for kind in ("first_names_male", "first_names_female", "last_names")
    )
    return Pool(race, "hispanic" if race == "hispanic" else "western", male, female, surnames, weight)


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))


def word_surnames() -> list[str]:
    return _tables()["words"].split()


def _packaged() -> Iterator[Pool]:
    for table in (table for name, table in _tables().items() if name != "words"):
        lists = (table[kind].split() for kind in ("male", "female", "surnames"))
        yield Pool(table["race"], table["custom"], next(lists), next(lists), next(lists), 3.0)
    groups = vocabulary.roles()["name"].groups
    for race in ("white", "black"):
        male, female = (
            [t.text for t in groups[("gender", g), ("race", race)][:150]] for g in ("male", "female")
        )
        yield Pool(
            race, "western", male, female, faker_pool("en_US", race).surnames, 10 if race == "white" else 1
        )
    for race, locales in _LOCALES.items():
        yield from (faker_pool(locale, race) for locale in locales.split())
    yield from (faker_pool(locale, race, 0.15) for locale, race in _OTHER_SCRIPTS.items())


def _rows(path: Path, width: int) -> list[list[str]]:
    rows = [row for row in csv.reader(decode(read_bytes(path), path).splitlines()) if len(row) >= width][1:]
    if not rows:
        raise ValueError(f"{path} has no rows of {width} columns, so it is not the published file.")
    return rows


def _public(folder: Path) -> Iterator[Pool]:
    british, american, census, hispanic, unisex = (
        _rows(folder / name, width) for name, width in zip(FILES, (5, 7, 11, 1, 2), strict=True)
    )
    genders = {row[0].title(): row[4].lower() for row in british if len(row[0]) > 1}
    census = [row for row in census if row[1].replace(",", "").isdigit()]
    surnames = [row[0].title() for row in census]

    def pool(race: str, given: Iterable[str], surnames: list[str], weight: float) -> Pool:
        names = list(given)
        male, female = ([n for n in names if genders.get(n) != other] for other in ("female", "male"))
        return Pool(race, "hispanic" if race == "hispanic" else "western", male, female, surnames, weight)

    for race, first, last in (("white", 1, 5), ("black", 2, 6), ("asian", 3, 7), ("hispanic", 6, 10)):
        given = [row[0].title() for row in american if len(row[0]) > 1 and float(row[first]) > 0.35]
        family = [row[0].title() for row in census if row[last] != "(S)" and float(row[last]) > 30]
        family += [row[0].title() for row in hispanic if race == "hispanic" and row[0].isalpha()][::4]
        yield pool(race, given, family, 16 if race == "white" else 4)
    yield pool(SOME, genders, surnames, 6)
    yield pool(SOME, (row[1] for row in unisex), surnames, 1)


@cache
def _elsewhere() -> dict[str, bool]:
    """The names that the vocabulary has, each with whether it holds that name out."""
    held = {fold(text): vocabulary.is_held_out(term) for text, term in vocabulary.listed().items()}
    return dict.fromkeys(map(fold, word_surnames() + vocabulary.neutral_words()["surname"]), False) | held


def is_reserved(name: str) -> bool:
    """One name in sixteen is never trained on."""
    return _elsewhere().get(fold(name), zlib.crc32(fold(name).encode()) % 16 == 0)


def all_pools(folder: Path | None) -> list[Pool]:
    """`folder` holds the public files. Without it there are only the package's lists and Faker's."""
    return [*_packaged(), *(_public(folder) if folder else ())]


def _usable(pools: Iterable[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool.male and pool.female and pool.surnames]


def training_pools(folder: Path | None) -> list[Pool]:
    return _usable(pool.keeping(lambda name: not is_reserved(name)) for pool in all_pools(folder))


def reserved_pools(folder: Path | None) -> list[Pool]:
    latin = (
        pool.keeping(lambda name: is_reserved(name) and fold(name).isascii()) for pool in all_pools(folder)
    )
    return _usable(latin)


def held_out_countries(folder: Path | None) -> dict[str, Pool]:
    """Less the names that some training list has too."""
    seen = {fold(name) for pool in all_pools(folder) for name in pool.names}
    seen |= _elsewhere().keys()
    return {
        country: faker_pool(*source).keeping(lambda name: fold(name) not in seen)
        for country, source in HELD_OUT.items()
    }
