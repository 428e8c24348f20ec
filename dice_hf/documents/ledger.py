"""The ledger: a SQLite file that records each file's number and each finished copy, so a run can resume."""

import errno
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 2
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (settings TEXT);
CREATE TABLE IF NOT EXISTS files (number INTEGER UNIQUE, digest TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS copies (
    number TEXT UNIQUE, source TEXT, nobody INTEGER, cells TEXT, left_out TEXT, maker TEXT
);
"""
_FROM_FORMAT_1 = (
    "ALTER TABLE copies ADD COLUMN left_out TEXT DEFAULT ''",
    "ALTER TABLE copies ADD COLUMN maker TEXT DEFAULT 'format 1'",
)
_COLUMNS = "number, source, nobody, cells, left_out, maker"
"""The stored names of the fields of `LedgerEntry`, in its order."""


class LedgerEntry(NamedTuple):
    """A finished copy of a document, or of a table's header or row."""

    number: str
    source: str
    lacks_own_name: bool
    """Whether the name of the copy's own person was not found for sure. See `owners`."""
    cells: list[str] | None
    """The hidden cells of a header or a row. A document's text is in a file of its own."""
    left_out: str
    version: str
    """The `Copier.version` that made the copy. It is empty once the copy has been withdrawn."""


class Ledger:
    """Reads and writes an open ledger. Each change is committed at once, so a killed run loses none."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def numbers(self, digests: Iterable[str]) -> dict[str, int]:
        """Return each file's number. New files are numbered in order of digest, not of name."""
        with self._db:
            insert = "INSERT OR IGNORE INTO files SELECT coalesce(max(number), 0) + 1, ? FROM files"
            self._db.executemany(insert, zip(sorted(digests)))
        return dict(self._db.execute("SELECT digest, number FROM files"))

    def renumber(self, number: str) -> str:
        """Give a file a new number, and return it. The old one is never used again."""
        (new,) = self._db.execute("SELECT max(number) + 1 FROM files").fetchone()
        with self._db:
            self._db.execute("UPDATE files SET number = ? WHERE number = ?", [new, int(number)])
        return f"{new:04}"

    def withdraw(self, number: str, version: str) -> None:
        """Mark a copy and its sheets and rows as withdrawn, except for those that `version` made."""
        with self._db:
            update = "UPDATE copies SET maker = '' WHERE maker != ? AND (number = ? OR number GLOB ?)"
            self._db.execute(update, [version, number, f"{number}[-.]*"])

    def add(self, entry: LedgerEntry) -> None:
        with self._db:
            values = {**entry._asdict(), "cells": json.dumps(entry.cells)}.values()
            self._db.execute(f"REPLACE INTO copies ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", [*values])

    def get(self, number: str) -> LedgerEntry | None:
        return next(self._select("number = ?", number), None)

    def matching(self, pattern: str = "*") -> Iterator[LedgerEntry]:
        """Yield the copies whose numbers match a glob pattern."""
        return self._select("number GLOB ?", pattern)

    def _select(self, condition: str, value: str) -> Iterator[LedgerEntry]:
        query = f"SELECT {_COLUMNS} FROM copies WHERE {condition} ORDER BY number"
        for number, source, lacks_name, cells, left_out, version in self._db.execute(query, [value]):
            yield LedgerEntry(number, source, bool(lacks_name), json.loads(cells), left_out, version)


@contextmanager
def open_ledger(path: Path, settings: dict[str, object]) -> Iterator[Ledger]:
    """Open a ledger and lock it. A ledger that was begun with other `settings` is refused."""
    try:
        with closing(sqlite3.connect(path, timeout=0)) as db:
            db.executescript(_SCHEMA)
            with db:
                _check_and_migrate(db, path, settings)
            yield Ledger(db)
    except sqlite3.DatabaseError as error:
        raise _as_os_error(error, path) from None


def _check_and_migrate(db: sqlite3.Connection, path: Path, settings: dict[str, object]) -> None:
    written = json.dumps({"format_version": FORMAT_VERSION, **settings}, sort_keys=True)
    (stored,) = db.execute("SELECT settings FROM run").fetchone() or (written,)
    earlier = json.loads(stored)
    if earlier["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path.parent} was begun by a later release. Upgrade dice_hf to resume it.")
    if earlier | {"format_version": FORMAT_VERSION} != json.loads(written):
        raise ValueError(
            f"{path.parent} belongs to a run with other options or folders. Repeat those to resume it, "
            "or choose new folders."
        )
    if earlier["format_version"] == 1:
        for statement in _FROM_FORMAT_1:
            db.execute(statement)
    db.execute("REPLACE INTO run (rowid, settings) VALUES (1, ?)", [written])


def _as_os_error(error: sqlite3.DatabaseError, path: Path) -> OSError:
    code = error.sqlite_errorcode & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return OSError(f"{path} is in use by another run.")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return OSError(f"{path} is damaged ({error}). Choose new folders.")
    # Where it cannot even make its journal, SQLite does not say that the disk is full.
    if code == sqlite3.SQLITE_FULL or not shutil.disk_usage(path.parent).free:
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return OSError(
        f"{path} cannot be written ({error}). Check the disk's space and the folder's permissions."
    )
