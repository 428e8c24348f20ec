"""Writes a run's copies, keys and index, and keeps its summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dice_hf.documents.copies import Copy, Original
from dice_hf.documents.ledger import Entry, Ledger
from dice_hf.documents.tables.reading import format_csv
from dice_hf.utils.files import write_bytes

INDEX = "index.csv"


@dataclass
class Summary:
    """What a run did. Each document and each row of a table counts once."""

    hidden: int = 0
    resumed: int = 0
    nobody: list[str] = field(default_factory=list)
    """The copies with no sure name of their own."""
    partial: list[str] = field(default_factory=list)
    """The copies that lack a part of their file."""
    incomplete: int = 0
    """How many of those are documents. What a table lacks is mostly a title or a hidden row."""
    refused: dict[str, str] = field(default_factory=dict)
    """By source, why it has no copy."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """By path, why it needs none."""
    remade: list[str] = field(default_factory=list)
    """The copies of another release or detector that came out differently now, and were replaced."""
    outdated: list[str] = field(default_factory=list)
    """Those that could not be made again, since their file is gone or has changed."""
    archive: Path | None = None
    """Where the replaced copies and their keys went."""


def _spelled(text: str) -> str:
    """Return the text with escapes for the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _write_private(path: Path, content: bytes) -> None:
    write_bytes(path, content)
    path.chmod(0o600)


@dataclass
class Store:
    """The folders of one run. A copy is finished once the ledger says that this `maker` made it."""

    output: Path
    keys: Path | None
    ledger: Ledger
    maker: str
    summary: Summary

    def resume(self, original: Original) -> bool:
        """Return whether the original's copy is finished, and if so count it."""
        entry = self.ledger.get(original.number)
        if not entry or entry.maker != self.maker or not all(map(Path.exists, self._paths(original))):
            return False
        self.summary.resumed += not original.is_header
        self._report(original, entry.nobody, "; ".join(original.left_out) or entry.left_out)
        return True

    def add(self, copy: Copy) -> None:
        original, number = copy.original, copy.original.number
        if original.refusal:
            self.refuse(number, original.source, original.refusal)
            return
        cells = None if original.cells is None else copy.texts
        path, content = self.output / f"{number}.txt", f"{copy.texts[0]}\n".encode()
        earlier = self.ledger.get(number)
        outdated = earlier is not None and earlier.maker != self.maker
        if cells is None:
            same = outdated and path.exists() and path.read_bytes() == content
        else:
            same = earlier is not None and outdated and earlier.cells == cells
        if outdated and not same:
            self.summary.remade.append(number)
            self._archive(*self._paths(original), self.output / f"{number.partition('-')[0]}.csv")
        if self.keys:
            _write_private(self.keys / f"{number}.json", copy.key.encode())
        if cells is None:
            write_bytes(path, content)

        left_out = "; ".join(original.left_out)
        # Without keys the ledger lies beside the copies, where nothing may name anyone.
        source = _spelled(original.source) if self.keys else ""
        recorded = _spelled(left_out) if self.keys or not left_out else "a part that could not be read"
        self.ledger.add(Entry(number, source, not copy.has_own_name, cells, recorded, self.maker))
        self.summary.resumed += same and not original.is_header
        self.summary.hidden += not same and not original.is_header
        self._report(original, not copy.has_own_name, left_out)

    def has_other_rows(self, number: str, originals: Sequence[Original]) -> bool:
        """Return whether an earlier reader gave any of a table's numbers to another row than it has now."""
        sources = {original.number: _spelled(original.source) for original in originals}
        return self.keys is not None and any(
            entry.maker != self.maker and entry.source != sources.get(entry.number)
            for entry in self.ledger.matching(f"{number}[-.]*")
        )

    def renumber(self, number: str) -> str:
        """Withdraw a table's copies, and return its new number."""
        self._withdraw(number)
        new = self.ledger.renumber(number)
        self.summary.remade.append(f"{number} (now {new})")
        return new

    def refuse(self, number: str, source: str, cause: str) -> None:
        """Record why a source has no copy. One that another release or detector made of it may leak."""
        earlier = self.ledger.get(number)
        if earlier and earlier.maker not in (self.maker, ""):
            self._withdraw(number)
            cause = f"{cause.rstrip('.')}. Its earlier copy, {number}, is withdrawn."
        self.summary.refused[source] = cause

    def _withdraw(self, number: str) -> None:
        """Take a file's copies from the readers. Their keys stay."""
        for path in [*self.output.glob(f"{number}.*")]:
            self._archive(path)
            path.unlink()
        self.ledger.withdraw(number, self.maker)

    def write_table(self, number: str) -> None:
        header = self.ledger.get(number)
        if header and header.maker == self.maker:
            rows = [entry for entry in self.ledger.matching(f"{number}-*") if entry.maker == self.maker]
            rows.sort(key=lambda entry: len(entry.number))
            lines = [["Copy", *(header.cells or ())], *([row.number, *(row.cells or ())] for row in rows)]
            write_bytes(self.output / f"{number}.csv", format_csv(lines).encode())

    def write_index(self) -> None:
        """List every copy, and then everything that has none."""
        rows = [("number", "source", "note")]
        for entry in self.ledger.matching():
            rows.append((entry.number, entry.source, self._note(entry)))
            if entry.maker not in (self.maker, "") and "-" not in entry.number:
                self.summary.outdated.append(entry.number)
        for kind, causes in (("Refused", self.summary.refused), ("Passed over", self.summary.passed_over)):
            rows += [("", source, f"{kind}: {cause}") for source, cause in sorted(causes.items())]
        if self.keys:
            _write_private(self.keys / INDEX, _spelled(format_csv(rows)).encode())

    def _note(self, entry: Entry) -> str:
        if not entry.maker:
            return "Withdrawn, since its file is now read differently."
        notes = {
            f"Left out: {entry.left_out}.": entry.left_out,
            "No sure name of its own: have a look.": entry.nobody,
            "Made by another release or detector.": entry.maker != self.maker,
        }
        return " ".join(note for note, holds in notes.items() if holds)

    def _report(self, original: Original, nobody: bool, left_out: str) -> None:
        place = f"{original.number} ({original.source})"
        if nobody:
            self.summary.nobody.append(place)
        if left_out:
            self.summary.partial.append(f"{place}: {left_out}")
            self.summary.incomplete += original.cells is None

    def _paths(self, original: Original) -> list[Path]:
        paths = [self.output / f"{original.number}.txt"] if original.cells is None else []
        return [*paths, self.keys / f"{original.number}.json"] if self.keys else paths

    def _archive(self, *paths: Path) -> None:
        """Keep what is about to be replaced, since readers may have written notes about it."""
        if self.keys:
            self.summary.archive = folder = self.keys / f"before-{self.maker}"
            folder.mkdir(0o700, exist_ok=True)
            for path in paths:
                if path.exists() and not (folder / path.name).exists():
                    _write_private(folder / path.name, path.read_bytes())
