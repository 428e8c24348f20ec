"""What the reports of `audit` and `evaluate` share: terminal tables, the page's frame, and saved JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jinja2

WIDTH = 100
"""The number of columns at which terminal output wraps."""
Saved = TypeVar("Saved")


def plain(text: str) -> str:
    """Remove the control characters that a terminal would act on."""
    return "".join(filter(str.isprintable, text))


def aligned(rows: list[list[str]]) -> list[str]:
    """Lay out a table as indented lines of text, with each column padded to one width."""
    columns = [list(map(plain, column)) for column in zip(*rows, strict=True)]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]


@dataclass(frozen=True)
class Axis:
    """One axis of a chart. Its first tick is drawn at `start`, and its last at `end`."""

    ticks: list[float]
    start: float
    end: float

    def place(self, value: float) -> float:
        """Return the coordinate at which a value is drawn."""
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def template(path: Path) -> jinja2.Template:
    """Load a page's template, which may extend `page.html.j2`. Every value given to it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(path.name)


def read_saved(path: str | Path, command: str, known: int, build: Callable[[dict[str, Any]], Saved]) -> Saved:
    """Read the JSON that `dice-hf COMMAND --json` wrote, in any format up to `known`, and `build` it."""
    try:
        # Given bytes, json detects the UTF-16 and the BOM that a Windows shell's redirection writes.
        data = json.loads(Path(path).read_bytes())
        version = data["format_version"]
        if version in range(1, known + 1):
            return build(data)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a results file of `dice-hf {command} --json`: {error!r}") from error
    raise ValueError(
        f"{path} has format version {version!r}, but this dice-hf reads up to {known}. Upgrade dice-hf."
    )
