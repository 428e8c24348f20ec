"""Writes a run's copies, keys and index, and counts what it did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dice_hf.documents.copies import BlindedCopy, Original
from dice_hf.documents.ledger import Ledger, LedgerEntry
from dice_hf.documents.tables.reading import format_csv
from dice_hf.utils.files import write_bytes

INDEX = "index.csv"


@dataclass
class RunSummary:
    """What a run did. Each document and each row of a table counts once."""

    hidden: int = 0
    resumed: int = 0
    """The number of copies that an earlier run had finished."""
    without_own_name: list[str] = field(default_factory=list)
    """The copies in which the name of their own person was not found for sure."""
    partial: list[str] = field(default_factory=list)
    """The copies that lack a part of their file."""
    partial_documents: int = 0
    """How many of those are documents. What a table lacks is mostly a title or a hidden row."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each source that has no copy, with the reason."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """Each path that needs no copy, with the reason."""
    remade: list[str] = field(default_factory=list)
    """The copies from another release or detector that came out differently now, and were replaced."""
    outdated: list[str] = field(default_factory=list)
    """The copies from another release or detector whose file is gone or has changed."""
    archive: Path | None = None
    """The folder that holds the replaced copies and their keys."""


def _escape_invalid(text: str) -> str:
    """Return the text with escapes for the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _write_private(path: Path, content: bytes) -> None:
    write_bytes(path, content)
    path.chmod(0o600)


@dataclass
class CopyStore:
    """The folders of one run. A copy is finished once the ledger says that this `version` made it."""

    output: Path
    keys: Path | None
    ledger: Ledger
    version: str
    """The `Copier.version` of this run."""
    summary: RunSummary

    def resume(self, original: Original) -> bool:
        """Return whether the original's copy is already finished, and if so count it."""
        entry = self.ledger.get(original.number)
        if not entry or entry.version != self.version or not all(map(Path.exists, self._paths(original))):
            return False
        self.summary.resumed += not original.is_header
        self._note_problems(original, entry.lacks_own_name, "; ".join(original.left_out) or entry.left_out)
        return True

    def add(self, copy: BlindedCopy) -> None:
        """Write a copy and its key, and record them. A row waits in the ledger for `write_table`."""
        original, number = copy.original, copy.original.number
        if original.refusal:
            self.refuse(number, original.source, original.refusal)
            return
        cells = None if original.is_document else copy.texts
        path, content = self.output / f"{number}.txt", f"{copy.texts[0]}\n".encode()
        earlier, is_unchanged = self.ledger.get(number), False
        if earlier and earlier.version != self.version:
            if original.is_document:
                is_unchanged = path.exists() and path.read_bytes() == content
            else:
                is_unchanged = earlier.cells == cells
            if not is_unchanged:
                self.summary.remade.append(number)
                self._archive(*self._paths(original), self.output / f"{number.partition('-')[0]}.csv")
        if self.keys:
            _write_private(self.keys / f"{number}.json", copy.key.encode())
        if original.is_document:
            write_bytes(path, content)

        left_out = "; ".join(original.left_out)
        if self.keys:
            source, missing = _escape_invalid(original.source), _escape_invalid(left_out)
        else:  # The ledger then lies beside the copies, so it must not name anyone.
            source, missing = "", "a part that could not be read" if left_out else ""
        self.ledger.add(LedgerEntry(number, source, not copy.has_own_name, cells, missing, self.version))
        if not original.is_header:
            self.summary.resumed += is_unchanged
            self.summary.hidden += not is_unchanged
        self._note_problems(original, not copy.has_own_name, left_out)

    def rows_have_shifted(self, number: str, originals: Sequence[Original]) -> bool:
        """Return whether an earlier release gave any of a table's row numbers to a different row."""
        sources = {original.number: _escape_invalid(original.source) for original in originals}
        return self.keys is not None and any(
            entry.version != self.version and entry.source != sources.get(entry.number)
            for entry in self.ledger.matching(f"{number}[-.]*")
        )

    def renumber(self, number: str) -> str:
        """Withdraw a table's copies, and return its new number."""
        self._withdraw(number)
        new = self.ledger.renumber(number)
        self.summary.remade.append(f"{number} (now {new})")
        return new

    def refuse(self, number: str, source: str, cause: str) -> None:
        """Record why a source has no copy. A copy from another version is withdrawn, since it may leak."""
        earlier = self.ledger.get(number)
        if earlier and earlier.version not in (self.version, ""):
            self._withdraw(number)
            cause = f"{cause.rstrip('.')}. Its earlier copy, {number}, is withdrawn."
        self.summary.refused[source] = cause

    def _withdraw(self, number: str) -> None:
        """Remove a file's copies from the readers' folder. Their keys stay."""
        for path in [*self.output.glob(f"{number}.*")]:
            self._archive(path)
            path.unlink()
        self.ledger.withdraw(number, self.version)

    def write_table(self, number: str) -> None:
        """Write a sheet's finished rows from the ledger to a CSV file."""
        header = self.ledger.get(number)
        if header and header.version == self.version:
            rows = [entry for entry in self.ledger.matching(f"{number}-*") if entry.version == self.version]
            rows.sort(key=lambda entry: len(entry.number))  # As text, row 10000 sorts before row 2000.
            lines = [["Copy", *(header.cells or ())], *([row.number, *(row.cells or ())] for row in rows)]
            write_bytes(self.output / f"{number}.csv", format_csv(lines).encode())

    def write_index(self) -> None:
        """List every copy with its source, and then every source that has no copy."""
        rows = [("number", "source", "note")]
        for entry in self.ledger.matching():
            rows.append((entry.number, entry.source, self._index_note(entry)))
            if entry.version not in (self.version, "") and "-" not in entry.number:
                self.summary.outdated.append(entry.number)
        for kind, causes in (("Refused", self.summary.refused), ("Passed over", self.summary.passed_over)):
            rows += [("", source, f"{kind}: {cause}") for source, cause in sorted(causes.items())]
        if self.keys:
            _write_private(self.keys / INDEX, _escape_invalid(format_csv(rows)).encode())

    def _index_note(self, entry: LedgerEntry) -> str:
        if not entry.version:
            return "Withdrawn, since its file is now read differently."
        notes = {
            f"Left out: {entry.left_out}.": entry.left_out,
            "No sure name of its own: have a look.": entry.lacks_own_name,
            "Made by another release or detector.": entry.version != self.version,
        }
        return " ".join(note for note, applies in notes.items() if applies)

    def _note_problems(self, original: Original, lacks_own_name: bool, left_out: str) -> None:
        label = f"{original.number} ({original.source})"
        if lacks_own_name:
            self.summary.without_own_name.append(label)
        if left_out:
            self.summary.partial.append(f"{label}: {left_out}")
            self.summary.partial_documents += original.is_document

    def _paths(self, original: Original) -> list[Path]:
        """Return the files that belong to this original alone: a document's copy, and the key."""
        paths = [self.output / f"{original.number}.txt"] if original.is_document else []
        return [*paths, self.keys / f"{original.number}.json"] if self.keys else paths

    def _archive(self, *paths: Path) -> None:
        """Keep files that are about to be replaced, since readers may have written notes about them."""
        if self.keys:
            self.summary.archive = folder = self.keys / f"before-{self.version}"
            folder.mkdir(0o700, exist_ok=True)
            for path in paths:
                if path.exists() and not (folder / path.name).exists():
                    _write_private(folder / path.name, path.read_bytes())
