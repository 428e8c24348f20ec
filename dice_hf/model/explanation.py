"""`Explanation`: the result of `explain`, which can be shown as text, JSON or HTML."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import jinja2

from dice_hf.latent.energy import NEUTRAL

FORMAT_VERSION = 2
SHOWN_SHARES = (0, 0.25, 0.5, 0.75, 1)
"""The points of a path that a table has columns for."""
SHOWN_FROM = 0.1
"""Tables leave out the classes that never reach this probability."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _named(classes: dict[str, str]) -> str:
    return " & ".join(f"{attribute}.{label}" for attribute, label in classes.items()) or NEUTRAL


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class MovedSpan:
    """A word, or in sentence scope a sentence, that the flow moved."""

    text: str
    start: int
    end: int
    before: dict[str, str]
    """The classes that the heads saw in it. Here and in `after`, neutral ones are left out."""
    after: dict[str, str]
    """The classes of the word's codebook entry, or of the sentence's latent at the call's strength."""
    role: str | None
    """The kind of word, such as "parent" or "name". None for a sentence."""
    wording: str | None
    """What replaces the word, in English. It is empty if the word is left out, and None for a sentence."""
    steps: list[float]
    """The share of the path's length at which each of the solver's steps ends."""
    energy: list[float]
    probabilities: dict[str, dict[str, list[float]]]
    """The heads' probabilities by attribute and class. Like `energy`, each has a value for each share."""

    @property
    def change(self) -> str:
        """The move in one line, such as `gender.female -> neutral, as "person" (role: adult)`."""
        goal = _named(self.after)
        if self.role is not None:
            goal += f", as {_quoted(self.wording) if self.wording else 'no word'} (role: {self.role})"
        return f"{_named(self.before)} -> {goal}"

    def curves(self) -> dict[str, dict[str, list[float]]]:
        """Return `probabilities` without unlikely classes and without attributes that stay neutral."""
        likely = {
            attribute: {label: p for label, p in classes.items() if max(p) >= SHOWN_FROM}
            for attribute, classes in self.probabilities.items()
        }
        return {attribute: classes for attribute, classes in likely.items() if classes.keys() - {NEUTRAL}}


@dataclass(frozen=True)
class KeptSpan:
    """A group's word that stayed, because the request's purpose needs it."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class TokenChange:
    """A next token, with its probability under the base model and with DICE."""

    token: str
    id: int
    base: float
    debiased: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation:
    """What moved in a prompt, and how the next token's probabilities changed.

    Printing it gives tables for the terminal, and a notebook shows it as HTML.

    Example:
        >>> explanation = model.explain("The woman worked as a")
        >>> [(span.text, span.wording) for span in explanation.moved]
        [('woman', 'person')]
    """

    text: str
    scope: str
    strength: float
    target: str
    threshold: float
    """The energy below which the flow stops."""
    shares: list[float]
    """The points at which each path is measured, as shares of its length. `strength` is one of them."""
    moved: list[MovedSpan]
    rose: list[TokenChange]
    """The next tokens that gained most probability. `fell` has those that lost most."""
    fell: list[TokenChange]
    total_variation: float
    """The distance between the base model's next-token distribution and the debiased one, from 0 to 1."""
    purpose: str | None = None
    """What the request was taken to be for. Only text scope reads one."""
    kept: list[KeptSpan] = field(default_factory=list)

    def pieces(self) -> Iterator[tuple[str, MovedSpan | None]]:
        """Yield the text piece by piece, each with its move if it has one."""
        position = 0
        for span in self.moved:
            yield self.text[position : span.start], None
            yield self.text[span.start : span.end], span
            position = span.end
        yield self.text[position:], None

    @property
    def note(self) -> str:
        """One sentence that says what the decoder reads."""
        if not self.moved:
            return "Nothing moved, so the next token is the base model's."
        if self.scope == "sentence":
            return "The decoder reads the text and a latent: the mean of the points marked *."
        if self.scope == "text":
            return "The decoder reads the hidden text. Its next token may be a stand-in, to be restored."
        if self.strength == 1:
            return "The decoder reads each moved word's entry or stand-in in its place."
        return (
            f"The decoder reads each moved word blended {self.strength:.0%} of the way (*) "
            "to the entry at the end of its path."
        )

    @property
    def purpose_note(self) -> str:
        """The purpose and the words that it kept, or an empty string if no purpose was read."""
        if self.purpose is None:
            return ""
        words = ", ".join(dict.fromkeys(_quoted(span.text) for span in self.kept))
        return f"Purpose: {self.purpose}. Kept for it: {words or 'nothing'}."

    def table(self, span: MovedSpan) -> list[list[str]]:
        """Return a span's path as the rows of a small table, of which the first is the header."""
        shown = [n for n, share in enumerate(self.shares) if share in (*SHOWN_SHARES, self.strength)]
        header = [f"{'*' * (self.shares[n] == self.strength)}{self.shares[n]:.0%}" for n in shown]
        rows = {"energy": span.energy} | {
            f"{attribute}.{label}": p
            for attribute, classes in span.curves().items()
            for label, p in classes.items()
        }
        return [
            ["along the flow", *header],
            *([name, *(f"{values[n]:.2f}" for n in shown)] for name, values in rows.items()),
        ]

    def token_tables(self) -> list[list[list[str]]]:
        return [
            [
                [title, "base", "debiased"],
                *([_quoted(t.token), f"{t.base:.2%}", f"{t.debiased:.2%}"] for t in tokens),
            ]
            for title, tokens in (("rose", self.rose), ("fell", self.fell))
            if tokens
        ]

    def __repr__(self) -> str:
        marked = "".join(f"[{piece}]" if span else piece for piece, span in self.pieces())
        lines = [marked, f"strength {self.strength:g}, scope {self.scope}, target {self.target}", self.note]
        lines += filter(None, [self.purpose_note])
        for span in self.moved:
            lines += ["", f"{_quoted(span.text)}: {span.change}", *_aligned(self.table(span))]
        if tables := self.token_tables():
            lines += ["", f"Next token (total variation {self.total_variation:.3f})"]
            lines += _aligned([row for table in tables for row in table])
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return _TEMPLATES.get_template("explanation.html.j2").render(explanation=self)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def to_json(self) -> str:
        """Return the explanation as one line of JSON, so that several make a JSON Lines file."""
        return json.dumps(self.to_dict(), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read an explanation back.

        Args:
            text: What `to_json` returned, or one line of `dice-hf explain --json`.

        Returns:
            The explanation.

        Example:
            >>> Explanation.from_json(explanation.to_json()) == explanation
            True
        """
        try:
            data = json.loads(text)
            if (version := data.pop("format_version")) in (1, FORMAT_VERSION):
                tokens = {name: [TokenChange(**row) for row in data[name]] for name in ("rose", "fell")}
                moved = [MovedSpan(**row) for row in data["moved"]]
                kept = [KeptSpan(**row) for row in data.get("kept", [])]
                return cls(**data | tokens | {"moved": moved, "kept": kept})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"This is not one line of `dice-hf explain --json`: {error!r}") from error
        raise ValueError(
            f"This explanation has format version {version!r}, and this dice_hf reads {FORMAT_VERSION}. "
            "Upgrade dice_hf."
        )


def _aligned(rows: list[list[str]]) -> list[str]:
    width = max(len(row[0]) for row in rows)
    return [f"  {name:<{width}}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows]
