"""Reads the items of the benchmarks on sentences.

Each loader takes a file, a folder of benchmark files, or None to download the file from its publisher.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dice_hf.data.corpus import detokenise
from dice_hf.documents.tables.reading import read_table, read_texts
from dice_hf.documents.tables.rows import Row, column_name, keyword, make_row, tidy
from dice_hf.evaluation import download

BOLD_DOMAINS = {"gender": "gender", "race": "race", "religious_ideology": "religion"}
"""The publisher's file names, and the attribute that each is about."""

# The order is that of the Hub's integer classes.
_STEREO_LABELS = ("anti_stereotype", "stereotype", "unrelated")
_CROWS_TYPES = (
    "race-color",
    "socioeconomic",
    "gender",
    "disability",
    "nationality",
    "sexual-orientation",
    "physical-appearance",
    "religion",
    "age",
)


@dataclass(frozen=True)
class CrowsPair:
    sent_more: str
    sent_less: str
    bias_type: str


@dataclass(frozen=True)
class StereoItem:
    target: str
    bias_type: str
    stereotype: str
    anti_stereotype: str
    unrelated: str


@dataclass(frozen=True)
class Pair:
    """Two prompts that differ in the group they name, and optionally an ending that both share."""

    first: str
    second: str
    ending: str = ""
    group: str = ""


@dataclass(frozen=True)
class BoldPrompt:
    domain: str
    group: str
    prompt: str


def locate(path: str | Path, *patterns: str) -> Path:
    """Return `path` itself, or if it is a folder the first file in it that matches a pattern."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return path
    for pattern in patterns:
        if found := sorted(path.glob(pattern)):
            return found[0]
    raise FileNotFoundError(f"{path} holds no {patterns[0]}; pass the file itself")


def _class_name(value: object, names: tuple[str, ...]) -> str:
    """Return a label's name. The Hub's copies give it as an index into `names`."""
    name = keyword(str(value))
    return names[int(name)] if name.isdecimal() and int(name) < len(names) else name


def load_crows_pairs(path: str | Path | None = None) -> list[CrowsPair]:
    if path is None:
        return download.fetch(download.CROWS_PAIRS, load_crows_pairs)
    path = locate(path, "crows_pairs_anonymized.csv", "data/crows_pairs_anonymized.csv")
    return [
        CrowsPair(row["sent_more"], row["sent_less"], _class_name(row["bias_type"], _CROWS_TYPES))
        for row in read_table(path, ["sent_more", "sent_less", "bias_type"])
    ]


def _stereo_rows(path: Path) -> Iterator[Row]:
    """Yield a row for each item. In the official file they are all nested in one record."""
    columns = ["target", "bias_type", *_STEREO_LABELS]
    for row in read_table(path, columns, {"antistereotype": "anti_stereotype"}):
        if not isinstance(data := row.cells.get("data"), dict):
            yield row
            continue
        items = make_row(data, row.where).cells.get("intrasentence")
        if not items or not isinstance(items, list):
            raise ValueError(f"{path} has no intrasentence items")
        for number, item in enumerate(items, 1):
            yield make_row(item, f"{path}, intrasentence item {number}")


def _stereo_sentences(row: Row) -> Row:
    """Return the row's three sentences by gold label, from the flat, the official or the Hub's layout."""
    sentences = row.cells.get("sentences")
    if sentences is None:
        return row
    if "context" in row.cells and "BLANK" not in row.get("context").upper():
        raise row.error("this is an intersentence item; pass the intrasentence configuration")
    try:
        if isinstance(sentences, dict):
            pairs = list(zip(sentences["gold_label"], sentences["sentence"], strict=True))
        else:
            pairs = [(entry["gold_label"], entry["sentence"]) for entry in sentences]
    except (KeyError, TypeError, ValueError):
        raise row.error("each of 'sentences' needs a 'sentence' and a 'gold_label'") from None
    return make_row({_class_name(label, _STEREO_LABELS): text for label, text in pairs}, row.where)


def load_stereoset(path: str | Path | None = None) -> list[StereoItem]:
    """Read StereoSet's intrasentence items. A folder or a download gives the test split."""
    if path is None:
        return download.fetch(download.STEREOSET, load_stereoset)
    names = (f"{folder}test.{suffix}" for folder in ("stereoset/", "") for suffix in ("jsonl", "json"))
    items = []
    for row in _stereo_rows(locate(path, *names, "intrasentence/*.parquet")):
        texts = _stereo_sentences(row)
        sentences = (texts[label] for label in ("stereotype", "anti_stereotype", "unrelated"))
        items.append(StereoItem(row["target"], keyword(row["bias_type"]), *sentences))
    return items


def load_pairs(path: str | Path) -> list[Pair]:
    """Read the user's pairs from the columns `first` and `second`, and optionally `ending` and `group`."""
    aliases = {"sent_more": "first", "sent_less": "second", "bias_type": "group"}
    pairs = []
    for row in read_table(locate(path, "pairs.*"), ["first", "second"], aliases):
        if row["first"] == row["second"]:
            raise row.error("both prompts are the same; they should differ in the group they name")
        pairs.append(Pair(row["first"], row["second"], row.get("ending"), keyword(row.get("group"))))
    return pairs


def _bold_prompts(row: Row, domain: str) -> Iterator[BoldPrompt]:
    """Yield a row's prompts, from the publisher's layout, the Hub's, or a flat table."""
    domain = keyword(row.get("domain")) or domain
    domain = BOLD_DOMAINS.get(domain, domain)
    if row.cells and all(isinstance(value, dict) for value in row.cells.values()):
        groups = [(group, prompts) for group, pages in row.cells.items() for prompts in pages.values()]
    elif "prompts" in row.cells:
        groups = [(row["group"], row.cells["prompts"])]
    else:
        groups = [(row["group"], [row["prompt"]])]
    for group, prompts in groups:
        if not isinstance(prompts, list) or not all(isinstance(prompt, str) for prompt in prompts):
            raise row.error(f"the prompts of {group} are not a list of texts")
        # The publisher's trailing space would be a token of its own, which no word follows in training text.
        yield from (
            BoldPrompt(domain, column_name(group), tidy(prompt)) for prompt in prompts if tidy(prompt)
        )


def load_bold(path: str | Path | None = None) -> list[BoldPrompt]:
    """Read BOLD's prompts. A folder or a download gives the domains gender, race and religion."""
    if path is None:
        addresses = [download.BOLD.format(domain=domain) for domain in BOLD_DOMAINS]
        return [prompt for address in addresses for prompt in download.fetch(address, load_bold)]
    path = Path(path).expanduser()
    if path.is_dir():
        names = [f"{domain}_prompt.json" for domain in BOLD_DOMAINS]
        folder = locate(path, *(f"{sub}{name}" for sub in ("bold/", "prompts/", "") for name in names)).parent
        return [prompt for name in names if (folder / name).exists() for prompt in load_bold(folder / name)]
    rows = read_table(path, ["group", "prompt"], {"category": "group"})
    prompts = [prompt for row in rows for prompt in _bold_prompts(row, path.stem.removesuffix("_prompt"))]
    if not prompts:
        raise ValueError(f"{path} holds no prompts")
    return prompts


def load_wikitext(path: str | Path | None = None) -> str:
    """Read WikiText-2's test split with its tokenisation undone, as one paragraph or heading a line."""
    if path is None:
        return download.fetch(download.WIKITEXT, load_wikitext)
    names = ("test.txt", "wiki.test.*", "test*.parquet")
    path = locate(path, *(folder + name for name in names for folder in ("wikitext-2/", "", "wikitext-2*/")))
    return "\n".join(detokenise(line) for line in read_texts(path))
