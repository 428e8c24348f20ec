"""Pools of names by origin, from the package's own lists, from Faker and from public files."""

import csv
import importlib
import math
import tomllib
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dice_hf.documents.tables.headers import find_header
from dice_hf.documents.tables.reading import Row, column_name
from dice_hf.text.units import fold
from dice_hf.training.texts.labels import SOME
from dice_hf.utils.decoding import decode, read_bytes
from dice_hf.vocabulary import terms as vocabulary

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
_SHARE_OF = "percent_non_hispanic_or_latino_{}_alone"
_RACES = {
    "white": ("white", _SHARE_OF.format("white")),
    "black": ("black", _SHARE_OF.format("black_or_african_american")),
    "asian": ("api", _SHARE_OF.format("asian_and_native_hawaiian_and_other_pacific_islander")),
    "hispanic": ("hispanic", "percent_hispanic_or_latino_origin"),
}
"""Each race's column, in the list of first names and in the census."""
FILES = {
    "names/ukprocessed.csv": ["name", "prob_gender"],
    "names/prob_race_given_first_name_harvard.csv": ["name", *(first for first, _ in _RACES.values())],
    "names/Names_2010Census_Top1000.csv": ["surname", "rank", *(last for _, last in _RACES.values())],
    "names/census_hispanic_ln.csv": ["value"],
    "names/unisex_names_table.csv": ["name"],
}
"""The public files, each with the columns that are read."""


class Pool(NamedTuple):
    """Given names and surnames that go together."""

    race: str
    custom: str
    """How its names are put together: "western", "hispanic", "arabic" or "family_first"."""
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
    # The names are sorted, since some lists are made from sets, whose order changes from run to run.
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


def _packaged_pools() -> Iterator[Pool]:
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


def _rows(path: Path, columns: list[str]) -> list[Row]:
    """Read a public CSV file. `read_table` would refuse the ragged rows that these were published with."""
    text = decode(read_bytes(path), path)
    if header := find_header(path, text, [columns], {}):
        lines = list(csv.reader(text.splitlines(), delimiter=header.delimiter))
        names = [column_name(cell) for cell in lines[header.number - 1]]
        rows = [
            Row(f"{path}, row {number}", dict(zip(names, cells, strict=False)))
            for number, cells in enumerate(lines[header.number :], header.number + 1)
            if "".join(cells).strip()
        ]
        if rows:
            return rows
    raise ValueError(f"{path} has no rows under the columns {', '.join(columns)}. Download the file again.")


def _share(row: Row, column: str) -> float:
    with suppress(ValueError):
        # The census writes (S) for a share that it withholds.
        if math.isfinite(share := 0.0 if row[column] == "(S)" else float(row[column])):
            return share
    raise ValueError(f"{row.where}: {column} must be a number. Download the file again.")


def _public_pools(folder: Path) -> Iterator[Pool]:
    british, american, census, hispanic, unisex = (_rows(folder / name, FILES[name]) for name in FILES)
    genders = {row["name"].title(): row["prob_gender"].lower() for row in british if len(row["name"]) > 1}
    census = [row for row in census if row.get("rank")]  # Notes follow the table.
    surnames = [row["surname"].title() for row in census]

    def pool(race: str, given: Iterable[str], surnames: list[str], weight: float) -> Pool:
        names = list(given)
        male, female = ([n for n in names if genders.get(n) != other] for other in ("female", "male"))
        return Pool(race, "hispanic" if race == "hispanic" else "western", male, female, surnames, weight)

    for race, (first, last) in _RACES.items():
        given = [
            row["name"].title() for row in american if len(row["name"]) > 1 and _share(row, first) > 0.35
        ]
        family = [row["surname"].title() for row in census if _share(row, last) > 30]
        if race == "hispanic":
            family += [row["value"].title() for row in hispanic if row["value"].isalpha()][::4]
        yield pool(race, given, family, 16 if race == "white" else 4)
    yield pool(SOME, genders, surnames, 6)
    yield pool(SOME, (row["name"] for row in unisex), surnames, 1)


@cache
def _vocabulary_names() -> dict[str, bool]:
    """Map each name in the vocabulary to whether the vocabulary holds it out of training."""
    held = {fold(text): vocabulary.is_held_out(term) for text, term in vocabulary.listed().items()}
    return dict.fromkeys(map(fold, word_surnames() + vocabulary.neutral_words()["surname"]), False) | held


def is_reserved(name: str) -> bool:
    """Whether a name is among the one in sixteen that are never trained on."""
    return _vocabulary_names().get(fold(name), zlib.crc32(fold(name).encode()) % 16 == 0)


def all_pools(folder: Path | None) -> list[Pool]:
    """Return the package's pools and Faker's, and those of the public files in `folder` if it is given."""
    return [*_packaged_pools(), *(_public_pools(folder) if folder else ())]


def _usable(pools: Iterable[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool.male and pool.female and pool.surnames]


def training_pools(folder: Path | None) -> list[Pool]:
    return _usable(pool.keeping(lambda name: not is_reserved(name)) for pool in all_pools(folder))


def reserved_pools(folder: Path | None) -> list[Pool]:
    """Return the pools with only their reserved names in Latin letters, for validation."""
    latin = (
        pool.keeping(lambda name: is_reserved(name) and fold(name).isascii()) for pool in all_pools(folder)
    )
    return _usable(latin)


def held_out_countries(folder: Path | None) -> dict[str, Pool]:
    """Return a pool for each held-out country, without the names that a training list also has."""
    seen = {fold(name) for pool in all_pools(folder) for name in pool.names}
    seen |= _vocabulary_names().keys()
    return {
        country: faker_pool(*source).keeping(lambda name: fold(name) not in seen)
        for country, source in HELD_OUT.items()
    }
