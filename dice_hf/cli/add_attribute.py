"""`dice-hf add-attribute`: teaches a checkpoint or a detector to hide one more attribute."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Any

from dice_hf.cli.terminal import printable
from dice_hf.cli.train import add_shared_options, keyword_arguments
from dice_hf.training.recipe import ATTRIBUTE_STEPS, ATTRIBUTE_TEST_PAIRS
from dice_hf.utils.extras import needs_extra

if TYPE_CHECKING:
    from dice_hf.training.attribute.adding import AddedAttribute

TERMS_SHOWN = 12


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "add-attribute",
        help="add an attribute to a checkpoint or a detector",
        description="Fit a head for a new attribute on a checkpoint's latent space, from a few dozen rows.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a bundled name (detector is one), a folder or a Hub id")
    add("--name", required=True, help="the attribute's name, such as politics")
    add("--data", required=True, metavar="FILE", help="text,label: sentences or terms, some labelled neutral")
    add_shared_options(parser, "new checkpoint")
    add("--attribute", metavar="NAME", help="which rows to read, if FILE has several (default: --name)")
    add("--no-distillation", dest="distillation", action="store_false", help="fit only the head")
    add("--steps", type=int, metavar="N", help=f"steps of distillation (default: {ATTRIBUTE_STEPS})")
    add(
        "--test-pairs",
        type=int,
        metavar="N",
        help=f"pairs of prompts to measure the gap on; 0 skips that (default: {ATTRIBUTE_TEST_PAIRS})",
    )
    add("--seed", type=int, metavar="N", help="default: 0")
    return parser


def _listed(title: str, texts: list[str]) -> str:
    more = f" and {len(texts) - TERMS_SHOWN} more" if len(texts) > TERMS_SHOWN else ""
    line = printable(f"{title}: {', '.join(texts[:TERMS_SHOWN])}{more}")
    return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)


def _report(added: "AddedAttribute") -> str:
    groups: dict[tuple[str, str], list[str]] = {}
    for term in added.terms:
        groups.setdefault((term.label, term.role), []).append(term.text)
    lines = [
        "Terms",
        *(_listed(f"  {label} ({role})", groups[label, role]) for label, role in sorted(groups)),
    ]
    if added.guessed:
        lines.append(_listed("Guessed from sentences (a span column corrects them)", added.guessed))
    held_out = "accuracy {accuracy:.3f}, precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}"
    lines.append(f"Held-out terms: {held_out.format(**added.results)}")
    if "gap_before" in added.results:
        gap = "{gap_before:.3f} before, {gap_after:.3f} after: {gap_removed:.0f}% removed"
        lines.append(f"Gap on the file's terms: {gap.format(**added.results)}")
        lines.append(f"Perplexity cost: {added.results['perplexity_cost']:.1f}%")
    lines.append("Seconds: " + ", ".join(f"{stage} {value:.0f}" for stage, value in added.seconds.items()))
    return "\n".join([*lines, printable(f"Wrote {added.output}, and the head alone to {added.head}")])


def run(args: argparse.Namespace) -> None:
    with needs_extra("train"):
        from dice_hf.training.attribute.adding import add_attribute

    print(_report(add_attribute(**keyword_arguments(args))))
