"""The record of a run: each file's number, and which copies are finished. A kill leaves it whole."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

FORMAT_VERSION = 1
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS run (settings TEXT);
CREATE TABLE IF NOT EXISTS files (number INTEGER UNIQUE, digest TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS copies (number TEXT UNIQUE, source TEXT, nobody INTEGER, cells TEXT);
COMMIT;
"""


class Ledger:
    def __init__(self, path: Path, settings: dict[str, object]) -> None:
        """Refuses a ledger of other `settings`, whose copies must not pass for this run's."""
        written = json.dumps({"format_version": FORMAT_VERSION, **settings}, sort_keys=True)
        self._db = sqlite3.connect(path, timeout=0)
        try:
            self._db.executescript(_SCHEMA)
            with self._db:
                self._db.execute("INSERT OR IGNORE INTO run (rowid, settings) VALUES (1, ?)", [written])
        except sqlite3.DatabaseError as error:
            self.close()
            raise OSError(f"{path} is in use by another run, or damaged ({error}).") from None
        if self._db.execute("SELECT settings FROM run").fetchone() != (written,):
            self.close()
            raise ValueError(
                f"{path.parent} belongs to a run with other options or folders. Repeat those to resume it, "
                "or choose new folders."
            )

    def numbers(self, digests: Iterable[str]) -> dict[str, int]:
        """Each digest's number. New ones are numbered in their own order, which tells nothing of names."""
        with self._db:
            insert = "INSERT OR IGNORE INTO files SELECT coalesce(max(number), 0) + 1, ? FROM files"
            self._db.executemany(insert, zip(sorted(digests)))
        return dict(self._db.execute("SELECT digest, number FROM files"))

    def add(self, number: str, source: str, nobody: bool, cells: list[str] | None) -> None:
        with self._db:
            values = [number, source, nobody, json.dumps(cells)]
            self._db.execute("REPLACE INTO copies VALUES (?, ?, ?, ?)", values)

    def nobody_in(self, number: str) -> bool | None:
        """Whether nobody was found in a copy, or None if it is not finished."""
        row = self._db.execute("SELECT nobody FROM copies WHERE number = ?", [number]).fetchone()
        return None if row is None else bool(row[0])

    def rows(self, table: str) -> Iterator[list[str]]:
        """A table's finished rows, each after its number. The header comes first."""
        query = (
            "SELECT number, cells FROM copies WHERE number = ? OR number GLOB ? ORDER BY length(number), 1"
        )
        for number, cells in self._db.execute(query, [table, f"{table}-*"]):
            yield [number, *json.loads(cells)]

    def sources(self) -> Iterator[tuple[str, str]]:
        return self._db.execute("SELECT number, source FROM copies ORDER BY number")

    def close(self) -> None:
        self._db.close()
