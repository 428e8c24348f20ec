"""From a folder of files to a folder of numbered, blinded copies, and one of keys."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader
from tqdm import tqdm

from dice_hf.documents.copies import Copier, Copy, Original, Reader, refusal, table_rows
from dice_hf.documents.ledger import open_ledger
from dice_hf.documents.listing import list_files
from dice_hf.documents.storing import Store, Summary
from dice_hf.documents.tables.reading import TABLE_SUFFIXES
from dice_hf.utils.decoding import read_bytes
from dice_hf.utils.files import PARTIAL

LEDGER = ".progress.sqlite"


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


def _copies(copier: Copier, originals: Iterable[Original], workers: int) -> Iterator[Copy]:
    """Yield the copies in any order. Only a few are in flight, and the workers stop if this process dies."""
    options: dict[str, Any] = {"sampler": originals, "batch_size": None, "in_order": False}
    if workers == 1:
        yield from map(copier.__getitem__, originals)
    elif copier.detector.device.type == "cpu":
        yield from DataLoader(copier, num_workers=workers, **options)  # type: ignore[arg-type]
    else:
        # A process that has started CUDA cannot fork. Fresh ones read the files, and this one hides them.
        options |= {"num_workers": workers, "multiprocessing_context": "spawn"}
        yield from map(copier.hide, DataLoader(Reader(), **options))  # type: ignore[arg-type]


class FolderRun:
    """Checks its folders when it is made, and writes nothing until `run`."""

    def __init__(self, source: Path, output: Path, keys: Path | None, name_columns: Sequence[str]) -> None:
        self.source, self.output, self.keys, self.name_columns = source, output, keys, name_columns
        self.folders = [output] if keys is None else [output, keys]
        for one, other in combinations([source, *self.folders], 2):
            if one.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(one.resolve()):
                raise ValueError(f"{one} and {other} overlap. Keep the input, the copies and the keys apart.")
        listing = list_files(source, avoid=self.folders)
        self.files = listing.files
        self.summary = Summary(
            refused={str(path): cause for path, cause in listing.unreadable.items()},
            passed_over={str(path): cause for path, cause in listing.passed_over.items()},
        )
        if not self.files:
            causes = [*listing.unreadable.values(), *listing.passed_over.values()]
            raise ValueError("; ".join([f"{source} holds no files to read", *causes[:3]]) + ".")
        if name_columns and not any(map(_is_table, self.files)):
            raise ValueError(f"{source} has no table, so it has no column of names. Pass names with --hide.")
        for folder in () if (self.folders[-1] / LEDGER).exists() else self.folders:
            if folder.exists() and any(folder.iterdir()):
                raise ValueError(
                    f"{folder} is not empty. Choose a new folder, or resume with the same --keys."
                )

    def run(self, copier: Copier, settings: dict[str, object], workers: int | None = None) -> Summary:
        """`settings` are the options that decide the copies. Only a run with the same ones is resumed."""
        place = os.path.relpath(self.output.resolve(), self.folders[-1].resolve())
        settings = settings | {"output": place, "name_columns": self.name_columns}
        try:
            self._run(copier, settings, workers)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            made = [folder for folder in self.folders if folder.exists()] or [self.output.parent]
            full = min(made, key=lambda folder: shutil.disk_usage(folder).free)
            raise OSError(
                f"The disk that holds {full} is full ({error.strerror}). Make room, and repeat the command "
                "to resume."
            ) from None
        except RuntimeError as error:
            if not str(error).startswith("DataLoader worker"):
                raise
            raise OSError(
                "A worker was killed, most likely for lack of memory. Repeat the command with --workers 1 "
                "to resume."
            ) from error
        return self.summary

    def _run(self, copier: Copier, settings: dict[str, object], workers: int | None) -> None:
        if self.keys:
            self.keys.mkdir(parents=True, exist_ok=True)
            self.keys.chmod(0o700)
            (self.keys / LEDGER).touch(0o600)
        self.output.mkdir(parents=True, exist_ok=True)
        with open_ledger(self.folders[-1] / LEDGER, settings) as ledger:
            for unfinished in [path for folder in self.folders for path in folder.rglob(f"{PARTIAL}*")]:
                unfinished.unlink()
            store = Store(self.output, self.keys, ledger, copier.maker(), self.summary)
            try:
                self._copy_all(copier, store, workers)
            finally:
                store.write_index()

    def _copy_all(self, copier: Copier, store: Store, workers: int | None) -> None:
        digests = {_digest(path, self.source): path for path in self.files}
        numbers = store.ledger.numbers(digests)
        files = {
            f"{numbers[digest]:04}": digests[digest] for digest in sorted(digests, key=numbers.__getitem__)
        }
        if workers is None:
            workers = _cores() if copier.detector.device.type == "cpu" else 1
            workers = workers if any(map(_is_table, self.files)) else min(workers, len(files))
        sheets: list[str] = []

        def pending() -> Iterator[Original]:
            for number, path in files.items():
                originals = self._originals(number, path, store)
                sheets.extend(original.number for original in originals if original.is_header)
                bar.total += len(originals) - 1
                for original in originals:
                    if store.resume(original):
                        bar.update()
                    else:
                        yield original

        with tqdm(total=len(files), unit="text", desc="Hiding", mininterval=1) as bar:
            for copy in _copies(copier, pending(), workers):
                store.add(copy)
                bar.update()
        for number in sheets:
            store.write_table(number)

    def _originals(self, number: str, path: Path, store: Store) -> list[Original]:
        if not _is_table(path):
            return [Original(number, str(path))]
        try:
            originals = list(table_rows(number, path, self.name_columns))
        except (ValueError, OSError, ImportError) as error:
            store.refuse(number, str(path), refusal(path, error))
            return []
        # A note about a row's number must never be restored with another person's key.
        if store.has_other_rows(number, originals):
            return self._originals(store.renumber(number), path, store)
        return originals
