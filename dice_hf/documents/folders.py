"""From a folder of files to a folder of numbered, blinded copies, and one of keys."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader
from tqdm import tqdm

from dice_hf.data.decoding import read_bytes
from dice_hf.data.tables import TABLE_SUFFIXES, format_csv
from dice_hf.documents.copies import Copier, Copy, Original, table_rows
from dice_hf.documents.ledger import Ledger
from dice_hf.documents.reading import list_files
from dice_hf.files import PARTIAL, write_bytes

LEDGER = ".progress.sqlite"
INDEX = "index.csv"


@dataclass
class Summary:
    """Each document and each row of a table counts once."""

    hidden: int = 0
    resumed: int = 0
    nobody: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def _digest(path: Path, root: Path) -> str:
    """A file that has changed is a new one, so a number never comes to mean another text."""
    digest = hashlib.sha256(bytes(path.relative_to(root)))
    with suppress(ValueError, OSError):  # It is refused when its turn comes.
        digest.update(read_bytes(path))
    return digest.hexdigest()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _spelled(text: str) -> str:
    """With escapes for the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


class FolderRun:
    """Checks its folders when it is made, and writes nothing until `run`."""

    def __init__(self, source: Path, output: Path, keys: Path | None, name_columns: Sequence[str]) -> None:
        self.source, self.output, self.keys, self.name_columns = source, output, keys, name_columns
        self.folders = [output] if keys is None else [output, keys]
        self.files = list_files(source)
        self.summary = Summary()
        if not self.files:
            raise ValueError(f"{source} holds no files.")
        if name_columns and not any(map(_is_table, self.files)):
            raise ValueError(f"{source} has no table, so it has no column of names. Pass names with --hide.")
        for one, other in combinations([source, *self.folders], 2):
            if one.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(one.resolve()):
                raise ValueError(f"{one} and {other} overlap. Keep the input, the copies and the keys apart.")
        for folder in () if (self.folders[-1] / LEDGER).exists() else self.folders:
            if folder.exists() and any(folder.iterdir()):
                raise ValueError(
                    f"{folder} is not empty. Choose a new folder, or resume with the same --keys."
                )

    def run(self, copier: Copier, settings: dict[str, object], workers: int | None = None) -> Summary:
        """`settings` are whatever decides the copies. Only a run with the same ones is resumed."""
        place = os.path.relpath(self.output.resolve(), self.folders[-1].resolve())
        if self.keys:
            self.keys.mkdir(parents=True, exist_ok=True)
            self.keys.chmod(0o700)
            (self.keys / LEDGER).touch(0o600)
        self.output.mkdir(parents=True, exist_ok=True)
        settings = settings | {"output": place, "name_columns": self.name_columns}
        with closing(Ledger(self.folders[-1] / LEDGER, settings)) as ledger:
            for unfinished in [path for folder in self.folders for path in folder.glob(f"{PARTIAL}*")]:
                unfinished.unlink()
            try:
                self._copy_all(copier, ledger, workers)
            finally:
                self._write_key(INDEX, format_csv([("number", "source"), *ledger.sources()]))
        return self.summary

    def _copy_all(self, copier: Copier, ledger: Ledger, workers: int | None) -> None:
        digests = {_digest(path, self.source): path for path in self.files}
        numbers = ledger.numbers(digests)
        files = {
            f"{numbers[digest]:04}": digests[digest] for digest in sorted(digests, key=numbers.__getitem__)
        }
        tables = [number for number, path in files.items() if _is_table(path)]
        if workers is None:
            workers = _cores() if copier.detector.device.type == "cpu" else 1
            workers = workers if tables else min(workers, len(files))
        with tqdm(total=len(files), unit="text", desc="Hiding", mininterval=1) as bar:
            # The loader keeps only a few copies in flight, and its workers stop if this process is killed.
            copies: Any = DataLoader(
                copier,  # type: ignore[arg-type]
                sampler=self._pending(files, ledger, bar),
                batch_size=None,
                num_workers=workers if workers > 1 else 0,
                in_order=False,
            )
            for copy in copies:
                self._store(copy, ledger)
                bar.update()
        for number in tables:
            if ledger.nobody_in(number) is not None:
                (_, *header), *rows = ledger.rows(number)
                write_bytes(self.output / f"{number}.csv", format_csv([["Copy", *header], *rows]).encode())

    def _pending(self, files: dict[str, Path], ledger: Ledger, bar: Any) -> Iterator[Original]:
        for number, path in files.items():
            try:
                originals = (
                    list(table_rows(number, path, self.name_columns))
                    if _is_table(path)
                    else [Original(number, str(path))]
                )
            except (ValueError, OSError, ImportError) as error:
                self.summary.refused.append(str(error))
                bar.update()
                continue
            bar.total += len(originals) - 1
            for original in originals:
                nobody = ledger.nobody_in(original.number)
                if nobody is None or not all(path.exists() for path in self._paths(original)):
                    yield original
                else:
                    self.summary.resumed += not original.is_header
                    self._note(original, nobody)
                    bar.update()

    def _paths(self, original: Original) -> Iterator[Path]:
        if original.cells is None:
            yield self.output / f"{original.number}.txt"
        if self.keys:
            yield self.keys / f"{original.number}.json"

    def _note(self, original: Original, nobody: bool) -> None:
        if nobody and not original.is_header:
            self.summary.nobody.append(f"{original.number} ({original.source})")

    def _store(self, copy: Copy, ledger: Ledger) -> None:
        original = copy.original
        if copy.refusal:
            self.summary.refused.append(copy.refusal)
            return
        self._write_key(f"{original.number}.json", copy.key)
        if original.cells is None:
            write_bytes(self.output / f"{original.number}.txt", f"{copy.texts[0]}\n".encode())
        # Without keys the ledger lies beside the copies, where nothing may name anyone.
        source = _spelled(original.source) if self.keys else ""
        ledger.add(original.number, source, not copy.names_someone, copy.texts if original.cells else None)
        self.summary.hidden += not original.is_header
        self._note(original, not copy.names_someone)

    def _write_key(self, name: str, content: str) -> None:
        if self.keys:
            write_bytes(self.keys / name, content.encode())
            (self.keys / name).chmod(0o600)
