"""Reads natural sentences for training, from a file or from a `datasets` id."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dice_hf.documents.tables.reading import TEXT_COLUMNS, read_texts

_DATASET_ID = re.compile(r"([\w][\w.-]*(?:/[\w.-]+)?)(?::([\w.-]+))?")
_FILE_SUFFIX = re.compile(r"\.(txt|text|md|csv|tsv|jsonl?|ndjson|parquet|tokens|raw|gz|zip|xlsx?)$", re.I)
_TOKENISED = re.compile(r" @[-,.]@ | [,.;:](?: |$)|<unk>|^= .* =$")
_HEADING = re.compile(r"=+ .* =+|#{1,6} .*")
_SENTENCE_END = re.compile(r"""(?<![.!?])[.!?]+["'”’)]*\s+(?=["'“‘(]*(?:[A-ZÀ-Þ]|<unk>))""")
_ABBREVIATION = re.compile(
    r"\b([A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Col|Lt|Capt|Sgt|Rev|Sen|Gov|Ste|No|vs?|e\.g|i\.e)\.$"
)
_DETOKENISE = [
    (r" @([-,.])@ ", r"\1"),
    # The bound keeps a line of unclosed quotation marks from taking quadratic time.
    (r'" (.{0,2000}?) "', r'"\1"'),
    (r"(?<=\d) : (?=\d\d\b)", ":"),
    (r" ([,.;:!?%)\]])(?=[\s\"]|$)", r"\1"),
    (r"([(\[$£]) ", r"\1"),
    (r" ('(?:s|t|re|ve|ll|d|m)|n't)\b", r"\1"),
    (r"(?<=s) '(?=[ ,.])", "'"),
    (r"(?<=\d) – (?=\d)", "–"),
]


def detokenise(line: str) -> str:
    """Undo WikiText's spacing around punctuation. A line without it is left alone."""
    line = line.strip()
    if _TOKENISED.search(line):
        for pattern, replacement in _DETOKENISE:
            line = re.sub(pattern, replacement, line)
    return line


def split_sentences(paragraph: str) -> Iterator[str]:
    start = 0
    for end in _SENTENCE_END.finditer(paragraph):
        if not _ABBREVIATION.search(paragraph, max(start, end.start() - 6), end.start() + 1):
            yield paragraph[start : end.end()].strip()
            start = end.end()
    yield paragraph[start:].strip()


def _dataset_texts(name: str, config: str | None) -> Iterator[str]:
    import datasets

    try:
        # Streaming reads no more of a large corpus than `limit` needs.
        for record in datasets.load_dataset(name, config, split="train", streaming=True):
            column = next((column for column in TEXT_COLUMNS if column in record), None)
            if column is None:
                raise ValueError(f"it has no text column, only {', '.join(record)}")
            yield str(record[column] or "")
    except Exception as error:  # The Hub's and the HTTP client's errors share no base class.
        raise OSError(
            f"{name} is not a file, and could not be read as a dataset ({error}). "
            "Pass a text file, or an id with its configuration such as Salesforce/wikitext:wikitext-2-raw-v1"
        ) from error


def read_corpus(source: str | os.PathLike[str], limit: int | None = None) -> list[str]:
    """Read the sentences of a corpus, as `train` does.

    Paragraphs are split into sentences, and WikiText's tokenisation is undone. Headings and sentences with
    `<unk>` are dropped.

    Args:
        source: A text file, a table with a column of text, or a `datasets` id written as
            `owner/dataset[:configuration]`, whose train split is streamed.
        limit: Stop after this many sentences. By default all are read.

    Returns:
        The sentences, in their order in the corpus.

    Example:
        >>> read_corpus("notes.txt", limit=2)
        ['The port was built in 1850.', 'It closed in 1921.']
    """
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    dataset = _DATASET_ID.fullmatch(source) if isinstance(source, str) else None
    if dataset and not Path(source).exists() and not _FILE_SUFFIX.search(dataset[0]):
        texts = _dataset_texts(dataset[1], dataset[2])
    else:
        texts = iter(read_texts(Path(source)))
    lines = (detokenise(line) for text in texts for line in text.splitlines())
    sentences = (s for line in lines if not _HEADING.fullmatch(line) for s in split_sentences(line))
    kept = list(islice((s for s in sentences if "<unk>" not in s and any(map(str.isalpha, s))), limit))
    if not kept:
        raise ValueError(f"{source} holds no sentences, once headings and those with <unk> are dropped")
    return kept
