"""`synthesize`: turns seed sentences into a file of labelled rows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dice_hf.client.endpoint import Endpoint
from dice_hf.data.labelled import FORMAT_VERSION, LabelledText
from dice_hf.data.spans import find_words
from dice_hf.documents.tables.reading import format_csv
from dice_hf.documents.tables.rows import keyword
from dice_hf.synthesis.journal import Journal
from dice_hf.synthesis.offline import rewrite_offline
from dice_hf.synthesis.overlap import BenchmarkItems, load_test_items
from dice_hf.synthesis.prompted import rewrite_prompted
from dice_hf.synthesis.seeds import generated_seeds, read_seeds
from dice_hf.utils.files import write_bytes
from dice_hf.vocabulary.terms import NEUTRAL, attribute_classes

GENERATED_SEEDS = 200
COLUMNS = ("text", "label", "span", "attribute", "labelled_by", "format_version")


@dataclass
class Summary:
    """What `synthesize` wrote, and what it left out.

    Attributes:
        rows: The rows that were written.
        skipped: How many seeds or replies were left out, by cause.
        sent: How many requests went to the endpoint.
        reused: How many requests were answered by the replies that an earlier run kept.
        checked: The benchmarks whose test items were kept out of the rows.
        unchecked: The benchmarks that could not be loaded, each with the cause.
    """

    rows: list[LabelledText] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    sent: int = 0
    reused: int = 0
    checked: list[str] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)


def _classes_to_infuse(
    attributes: Sequence[str], classes: Sequence[str], offline: bool
) -> dict[str, list[str]]:
    """Check the attributes and classes that were asked for, and return each attribute's classes."""
    known = attribute_classes()
    names = [keyword(name) for name in attributes]
    labels = [label for label in dict.fromkeys(map(keyword, classes)) if label not in ("", NEUTRAL)]
    if classes and (len(names) != 1 or not labels):
        raise ValueError("--classes needs exactly one --attribute, and a class other than neutral")
    for name in names:
        if name not in known and (offline or not labels):
            raise ValueError(
                f"{name!r} is not built in ({', '.join(known)}); a new one needs --classes and --endpoint"
            )
        if offline and (unknown := [label for label in labels if label not in known[name]]):
            raise ValueError(
                f"{name} has no class {unknown[0]!r}; choose from {', '.join(known[name][1:])}, "
                "or pass --endpoint"
            )
    return {name: labels or known[name][1:] for name in names or known}


def _span_cell(row: LabelledText) -> str:
    """Write a span as its words, which survive an edit. If they also stand earlier, write its offsets."""
    if row.span is None:
        return ""
    words = row.text[row.span[0] : row.span[1]]
    return words if find_words(words, row.text) == row.span else str(list(row.span))


def _write(path: Path, rows: list[LabelledText], source: str) -> None:
    marker = f"model-labelled ({source})"
    version = str(FORMAT_VERSION)
    table = [(row.text, row.label, _span_cell(row), row.attribute or "", marker, version) for row in rows]
    if path.suffix.lower() == ".csv":
        content = format_csv([COLUMNS, *table])
    else:
        content = "".join(json.dumps(dict(zip(COLUMNS, cells, strict=True))) + "\n" for cells in table)
    write_bytes(path, content.encode())


def _check_output(output: Path, seeds: str | Path | None, overwrite: bool) -> None:
    if output.suffix.lower() not in (".csv", ".jsonl") or output.is_dir():
        raise ValueError(f"{output} must be a file name that ends in .csv or .jsonl")
    if seeds is not None and Path(seeds).expanduser().resolve() == output.resolve():
        raise ValueError(f"{output} holds the seeds; choose another output")
    if output.exists() and not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")


def synthesize(
    output: str | Path,
    seeds: str | Path | None = None,
    *,
    attributes: Sequence[str] = (),
    classes: Sequence[str] = (),
    endpoint: Endpoint | None = None,
    limit: int | None = None,
    benchmarks: str | Path | None = None,
    check_overlap: bool = True,
    seed: int = 0,
    overwrite: bool = False,
) -> Summary:
    """Write labelled sentences for training: for each seed, a neutral sentence and one for each class.

    Args:
        output: The `.csv` or `.jsonl` file to write.
        seeds: A file of sentences, a table or StereoSet. By default the built-in generator writes the seeds.
        attributes: The attributes to write rows for. By default they are gender, race and religion.
        classes: The classes to infuse, for one attribute. An attribute that is not built in needs them.
        endpoint: A chat API that rewrites the seeds. By default the built-in vocabulary does. The replies are
            kept in `OUTPUT.replies.jsonl`, from which a later call resumes.
        limit: How many seeds to take for each attribute. By default all are taken, or 200 generated ones.
        benchmarks: A folder with the benchmarks' files. By default they are downloaded.
        check_overlap: Whether to leave out each seed with a row that nearly matches a benchmark's test item.
        seed: The random seed.
        overwrite: Whether `output` may be replaced if it exists.

    Returns:
        A `Summary`, with the rows and the counts of what was left out.

    Example:
        >>> summary = synthesize("rows.csv", "seeds.txt", attributes=["gender"], classes=["female", "male"])
        >>> [row.text for row in summary.rows]
        ['My parent sings.', 'My mother sings.', 'My father sings.']
    """
    output = Path(output).expanduser()
    _check_output(output, seeds, overwrite)
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    plan = _classes_to_infuse(attributes, classes, offline=endpoint is None)
    if seeds is None:
        sources = {name: generated_seeds(name, limit or GENERATED_SEEDS, seed) for name in plan}
    else:
        sources = {name: read_seeds(seeds, name) for name in plan}
    summary, test_items = Summary(), BenchmarkItems()
    if check_overlap:
        test_items, summary.checked, summary.unchecked = load_test_items(benchmarks)
    output.parent.mkdir(parents=True, exist_ok=True)
    journal = Journal(endpoint, output.with_name(f"{output.name}.replies.jsonl")) if endpoint else None

    for name, labels in plan.items():
        offered = sources[name][:limit]
        texts = [text for text in offered if text not in test_items]
        if journal:
            sets = rewrite_prompted(texts, name, labels, journal, summary.skipped)
            summary.sent, summary.reused = journal.sent, journal.reused
        else:
            sets = rewrite_offline(texts, name, labels, seed, summary.skipped)
        clean = [rows for rows in sets if not any(row.text in test_items for row in rows)]
        overlaps = len(offered) - len(texts) + len(sets) - len(clean)
        summary.skipped["seeds that overlap benchmark test items"] += overlaps
        summary.rows += dict.fromkeys(row for rows in clean for row in rows)

    summary.skipped = +summary.skipped  # This drops the causes with a count of zero.
    if not summary.rows:
        causes = ", ".join(f"{count} {cause}" for cause, count in summary.skipped.items())
        advice = f"the replies are in {journal.path}" if journal else "try other seeds, or an --endpoint"
        raise ValueError(f"no rows to write, after skipping {causes}; {advice}")
    _write(output, summary.rows, endpoint.model if endpoint else "built-in vocabulary")
    return summary
