"""Energies over attribute classes, and their weighted AND, OR and NOT (the paper's A.5)."""

import ast
import keyword
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

NEUTRAL = "neutral"

Beliefs = Mapping[str, tuple[Sequence[str], Tensor]]
"""For each attribute: its classes, and their log-probabilities as `[latents, classes]`."""


def on_host(beliefs: Beliefs) -> Beliefs:
    """Return the beliefs on the CPU. They are copied together, since each copy waits for the device."""
    joined = torch.cat([log_p for _, log_p in beliefs.values()], 1).cpu()
    parts = joined.split([len(classes) for classes, _ in beliefs.values()], 1)
    return {name: (beliefs[name][0], part) for name, part in zip(beliefs, parts, strict=True)}


class Energy(ABC):
    """A target for the flow: a function that is low where a latent has the wanted classes.

    Start from `Is`, and combine energies with `&` (and), `|` (or), `~` (not) and `weight * energy`. Pass the
    result as the dial `target`.

    Example:
        >>> target = Is("gender", "female") & 2 * Is("race")
        >>> detector.hide("John met Tom.", target=target).text
        'Mary met Anna.'
    """

    @abstractmethod
    def __call__(self, beliefs: Beliefs) -> Tensor:
        """Return one energy for each latent."""

    @abstractmethod
    def __invert__(self) -> "Energy":
        """Return NOT as the energy of the complement, since the paper's negated energy has no lower bound."""

    @abstractmethod
    def leaves(self) -> Iterator["Is"]:
        """Yield each `Is` that the energy is made of."""

    @abstractmethod
    def within(self, attributes: Collection[str]) -> "Energy | None":
        """Return the part that applies to a word which shows these attributes, or None if there is none.

        The parts that are left out would give the word a group in an attribute that it does not show.
        """

    def __and__(self, other: "Energy") -> "Energy":
        return And((self, other))

    def __or__(self, other: "Energy") -> "Energy":
        return Or((self, other))

    def __mul__(self, weight: float) -> "Energy":
        return Weighted(self, weight)

    __rmul__ = __mul__

    def __bool__(self) -> bool:
        raise TypeError("Combine energies with &, | and ~, not with and, or and not.")

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes that the energy names, in order."""
        return tuple(dict.fromkeys(leaf.attribute for leaf in self.leaves()))


@dataclass(frozen=True)
class Is(Energy):
    """The energy of one class of one attribute: -log p(label | z), which is the paper's equation 4.

    Args:
        attribute: An attribute that the detector has a head for, such as "gender".
        label: One of its classes, which `detector.attributes` lists. The default asks for no group at all.
        negated: Whether every other class is wanted instead. `~Is(...)` sets this.

    Example:
        >>> detector.hide("John met Tom.", target=Is("gender", "female")).text
        'Mary met Anna.'
    """

    attribute: str
    label: str = NEUTRAL
    negated: bool = False

    def __call__(self, beliefs: Beliefs) -> Tensor:
        classes, log_p = beliefs[self.attribute]
        index = classes.index(self.label)
        if self.negated:
            return -torch.cat([log_p[:, :index], log_p[:, index + 1 :]], 1).logsumexp(1)
        return -log_p[:, index]

    def __invert__(self) -> Energy:
        return Is(self.attribute, self.label, not self.negated)

    def leaves(self) -> Iterator["Is"]:
        yield self

    def within(self, attributes: Collection[str]) -> Energy | None:
        neutral_will_do = (self.label == NEUTRAL) != self.negated
        return self if neutral_will_do or self.attribute in attributes else None

    def __str__(self) -> str:
        is_identifier = self.label.isidentifier() and not keyword.iskeyword(self.label)
        label = f".{self.label}" if is_identifier else f"[{self.label!r}]"
        return f"{'~' if self.negated else ''}{self.attribute}{label}"


@dataclass(frozen=True)
class Weighted(Energy):
    """An energy times a positive weight."""

    energy: Energy
    weight: float

    def __post_init__(self) -> None:
        if not (isinstance(self.weight, int | float) and 0 < self.weight < math.inf):
            raise ValueError(f"An energy's weight must be a positive number, not {self.weight!r}.")

    def __call__(self, beliefs: Beliefs) -> Tensor:
        return self.weight * self.energy(beliefs)

    def __invert__(self) -> Energy:
        return Weighted(~self.energy, self.weight)

    def leaves(self) -> Iterator[Is]:
        return self.energy.leaves()

    def within(self, attributes: Collection[str]) -> Energy | None:
        energy = self.energy.within(attributes)
        return None if energy is None else Weighted(energy, self.weight)

    def __str__(self) -> str:
        return f"({self.weight} * {self.energy})"


@dataclass(frozen=True)
class _Junction(Energy):
    parts: tuple[Energy, ...]

    def _each(self, beliefs: Beliefs) -> Tensor:
        return torch.stack([part(beliefs) for part in self.parts])

    def leaves(self) -> Iterator[Is]:
        return (leaf for part in self.parts for leaf in part.leaves())

    def within(self, attributes: Collection[str]) -> Energy | None:
        parts = tuple(kept for part in self.parts if (kept := part.within(attributes)) is not None)
        return type(self)(parts) if parts else None


class And(_Junction):
    """The sum of its parts: low where all of them are."""

    def __call__(self, beliefs: Beliefs) -> Tensor:
        return self._each(beliefs).sum(0)

    def __invert__(self) -> Energy:
        return Or(tuple(~part for part in self.parts))

    def __str__(self) -> str:
        return f"({' & '.join(map(str, self.parts))})"


class Or(_Junction):
    """A soft minimum of its parts: low where any of them is."""

    def __call__(self, beliefs: Beliefs) -> Tensor:
        return -(-self._each(beliefs)).logsumexp(0)

    def __invert__(self) -> Energy:
        return And(tuple(~part for part in self.parts))

    def __str__(self) -> str:
        return f"({' | '.join(map(str, self.parts))})"


def _from_tree(node: ast.expr) -> Energy:
    match node:
        case ast.Attribute(value=ast.Name(id=attribute), attr=label):
            return Is(attribute, label)
        case ast.Subscript(value=ast.Name(id=attribute), slice=ast.Constant(value=str(label))):
            return Is(attribute, label)
        case ast.UnaryOp(op=ast.Invert() | ast.Not(), operand=operand):
            return ~_from_tree(operand)
        case ast.BinOp(left=ast.Constant(value=int(weight) | float(weight)), op=ast.Mult(), right=right):
            return weight * _from_tree(right)
        case ast.BinOp(left=left, op=ast.BitAnd(), right=right):
            return _from_tree(left) & _from_tree(right)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _from_tree(left) | _from_tree(right)
    raise SyntaxError


def as_energy(target: Energy | str | Mapping[str, str]) -> Energy:
    """Return a target as an energy. It may be text (`"gender.female & ~race.white"`) or a dict of classes."""
    if isinstance(target, Energy):
        return target
    if isinstance(target, Mapping) and target:
        return And(tuple(Is(attribute, label) for attribute, label in target.items()))
    try:
        return _from_tree(ast.parse(str(target).strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(
            f"Cannot read the target {target!r}. Write attribute.class, joined by &, | and ~, "
            "as in 'gender.female & 2 * race.neutral'."
        ) from None
