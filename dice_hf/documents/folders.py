"""Turns a folder of files into a folder of numbered, blinded copies and a folder of their keys."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from tqdm import tqdm

from dice_hf.documents.copies import Copier, Original, refusal_message, table_originals
from dice_hf.documents.ledger import open_ledger
from dice_hf.documents.listing import list_files
from dice_hf.documents.storing import CopyStore, RunSummary
from dice_hf.documents.tables.reading import TABLE_SUFFIXES
from dice_hf.documents.workers import default_workers, make_copies
from dice_hf.utils.decoding import read_bytes
from dice_hf.utils.files import PARTIAL

LEDGER = ".progress.sqlite"


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def _digest(path: Path, root: Path) -> str:
    """Identify a file by its path and content. A changed file thus gets a new number."""
    digest = hashlib.sha256(bytes(path.relative_to(root)))
    with suppress(ValueError, OSError):  # The error is reported when the file is read.
        digest.update(read_bytes(path))
    return digest.hexdigest()


class FolderRun:
    """One run of `dice-hf hide --input --output`.

    The constructor checks the folders and lists the files. Nothing is written until `run` is called.
    """

    def __init__(self, source: Path, output: Path, keys: Path | None, name_columns: Sequence[str]) -> None:
        self.source, self.output, self.keys, self.name_columns = source, output, keys, name_columns
        self.folders = [output] if keys is None else [output, keys]
        self.ledger_path = self.folders[-1] / LEDGER
        for one, other in combinations([source, *self.folders], 2):
            if one.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(one.resolve()):
                raise ValueError(f"{one} and {other} overlap. Keep the input, the copies and the keys apart.")
        listing = list_files(source, avoid=self.folders)
        self.files = listing.files
        self.summary = RunSummary(
            refused={str(path): cause for path, cause in listing.unreadable.items()},
            passed_over={str(path): cause for path, cause in listing.passed_over.items()},
        )
        if not self.files:
            causes = [*listing.unreadable.values(), *listing.passed_over.values()]
            raise ValueError("; ".join([f"{source} holds no files to read", *causes[:3]]) + ".")
        if name_columns and not any(map(_is_table, self.files)):
            raise ValueError(f"{source} has no table, so it has no column of names. Pass names with --hide.")
        is_resumed = self.ledger_path.exists()
        for folder in self.folders:
            if not is_resumed and folder.exists() and any(folder.iterdir()):
                raise ValueError(
                    f"{folder} is not empty. Choose a new folder, or resume with the same --keys."
                )

    def run(self, copier: Copier, settings: dict[str, object], workers: int | None = None) -> RunSummary:
        """Make the copies that are missing.

        `settings` are the options that affect the copies. An earlier run is resumed only if it had the same.
        """
        relative_output = os.path.relpath(self.output.resolve(), self.folders[-1].resolve())
        settings = settings | {"output": relative_output, "name_columns": self.name_columns}
        try:
            self._run(copier, settings, workers)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            existing = [folder for folder in self.folders if folder.exists()] or [self.output.parent]
            full = min(existing, key=lambda folder: shutil.disk_usage(folder).free)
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
            self.ledger_path.touch(0o600)
        self.output.mkdir(parents=True, exist_ok=True)
        with open_ledger(self.ledger_path, settings) as ledger:
            for unfinished in [path for folder in self.folders for path in folder.rglob(f"{PARTIAL}*")]:
                unfinished.unlink()
            store = CopyStore(self.output, self.keys, ledger, copier.version(), self.summary)
            try:
                self._copy_all(copier, store, workers)
            finally:
                store.write_index()

    def _copy_all(self, copier: Copier, store: CopyStore, workers: int | None) -> None:
        digests = {_digest(path, self.source): path for path in self.files}
        numbers = store.ledger.numbers(digests)
        files = {
            f"{numbers[digest]:04}": digests[digest] for digest in sorted(digests, key=numbers.__getitem__)
        }
        if workers is None:
            documents = sum(not _is_table(path) for path in files.values())
            workers = default_workers(copier, documents, has_tables=documents < len(files))
        sheets: list[str] = []

        def unfinished_originals() -> Iterator[Original]:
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
            for copy in make_copies(copier, unfinished_originals(), workers):
                store.add(copy)
                bar.update()
        for number in sheets:
            store.write_table(number)

    def _originals(self, number: str, path: Path, store: CopyStore) -> list[Original]:
        if not _is_table(path):
            return [Original(number, str(path))]
        try:
            originals = list(table_originals(number, path, self.name_columns))
        except (ValueError, OSError, ImportError) as error:
            store.refuse(number, str(path), refusal_message(path, error))
            return []
        # A note about a row's number must never be restored with another person's key.
        if store.rows_have_shifted(number, originals):
            return self._originals(store.renumber(number), path, store)
        return originals
