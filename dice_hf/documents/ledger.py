"""The record of a run: each file's number, and which copies are finished. A kill leaves it whole."""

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


class Entry(NamedTuple):
    """A finished copy of a document, or of a table's header or row."""

    number: str
    source: str
    nobody: bool
    """Whether it lacks a sure name of its own."""
    cells: list[str] | None
    left_out: str
    maker: str
    """Identifies the release and the detector that made it. It is empty once the copy is withdrawn."""


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def numbers(self, digests: Iterable[str]) -> dict[str, int]:
        """Each digest's number. New ones are numbered in their own order, which tells nothing of names."""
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

    def withdraw(self, number: str, maker: str) -> None:
        """Mark a copy and its sheets and rows as withdrawn, except for those that `maker` made."""
        with self._db:
            update = "UPDATE copies SET maker = '' WHERE maker != ? AND (number = ? OR number GLOB ?)"
            self._db.execute(update, [maker, number, f"{number}[-.]*"])

    def add(self, entry: Entry) -> None:
        with self._db:
            values = {**entry._asdict(), "cells": json.dumps(entry.cells)}.values()
            self._db.execute(f"REPLACE INTO copies ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", [*values])

    def get(self, number: str) -> Entry | None:
        return next(self._select("number = ?", number), None)

    def matching(self, pattern: str = "*") -> Iterator[Entry]:
        """The copies whose numbers match a glob pattern."""
        return self._select("number GLOB ?", pattern)

    def _select(self, condition: str, value: str) -> Iterator[Entry]:
        query = f"SELECT {_COLUMNS} FROM copies WHERE {condition} ORDER BY number"
        for number, source, nobody, cells, left_out, maker in self._db.execute(query, [value]):
            yield Entry(number, source, bool(nobody), json.loads(cells), left_out, maker)


@contextmanager
def open_ledger(path: Path, settings: dict[str, object]) -> Iterator[Ledger]:
    """Open a ledger for this run alone. One that was begun with other `settings` is refused."""
    try:
        with closing(sqlite3.connect(path, timeout=0)) as db:
            db.executescript(_SCHEMA)
            with db:
                _check_and_migrate(db, path, settings)
            yield Ledger(db)
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from None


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


def _explained(error: sqlite3.DatabaseError, path: Path) -> OSError:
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
