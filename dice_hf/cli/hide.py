"""`dice-hf hide`: texts as a model would see them, or blinded copies of files."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dice_hf.cli import options
from dice_hf.cli.terminal import Failed, printable

if TYPE_CHECKING:
    from dice_hf.documents.formats.base import FileText
    from dice_hf.documents.storing import RunSummary

LISTED = 10
"""The most paths that the summary prints of those that were passed over. The index has them all."""


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("hide", help="show texts as a model would see them, or make blinded copies")
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="- reads standard input")
    parser.add_argument("--json", action="store_true", help="one line for each text, with its spans")
    files = parser.add_argument_group("files", "A copy keeps no group, and no topic without --topics keep.")
    files.add_argument(
        "--input", type=_path, metavar="PATH", help="a document, a table, or a folder of them at any depth"
    )
    files.add_argument("--output", type=_path, metavar="DIR", help="for numbered copies; repeat to resume")
    files.add_argument(
        "--keys", type=_path, metavar="DIR", help="for each copy's key, and the list of which file is which"
    )
    files.add_argument(
        "--name-column",
        action="append",
        default=[],
        metavar="COLUMN",
        help="holds each row's name; repeat it for a given name and a surname",
    )
    files.add_argument("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    options.add_detector(parser)
    options.add_detector_dials(parser)
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def read_text(argument: str, advice: str) -> str:
    """An argument's text, or that of standard input for `-`. A file's name is refused with `advice`."""
    from dice_hf.documents.reading import DOCUMENT_SUFFIXES, MAX_BYTES, document_text
    from dice_hf.documents.tables.reading import TABLE_SUFFIXES

    if argument == "-":
        return document_text(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    typed_path = len(argument.split()) == 1 and argument.lower().endswith(
        (*DOCUMENT_SUFFIXES, *TABLE_SUFFIXES)
    )
    if typed_path or os.path.exists(argument):
        raise ValueError(f"{argument} is the name of a file or folder, where a text is expected. {advice}")
    return argument


def run(args: argparse.Namespace) -> None:
    if bool(args.texts) == bool(args.input):
        raise ValueError("Pass either texts, or files with --input.")
    dials = options.dials(args)
    keeps_groups = args.purpose not in (None, "auto", "other", "decision")
    if keeps_groups and args.output:
        raise ValueError(
            f"--purpose {args.purpose} keeps groups, and a blinded copy keeps none. Leave it out."
        )
    if args.input and not keeps_groups:
        # A reader who judges people loses little with a topic, and a name taken for one would leak.
        dials["topics"] = args.topics or "hide"
        # A file is no request, so its words never choose a purpose.
        dials["purpose"] = "decision" if args.purpose == "decision" else "other"
    if args.input and args.output:
        _make_copies(args, dials)
    elif args.output or args.keys or args.name_column or args.workers:
        raise ValueError("Copies of files need both --input and --output.")
    elif args.input:
        reading = _document(args.input)
        _show([reading.text], args, dials)
        if reading.left_out:
            raise Failed(f"Left out of {args.input}: {'; '.join(reading.left_out)}.")
    else:
        _show([read_text(text, "Pass it with --input.") for text in args.texts], args, dials)


def _document(path: Path) -> "FileText":
    from dice_hf.documents.reading import read_file
    from dice_hf.documents.tables.reading import TABLE_SUFFIXES

    if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(f"Name a folder for the copies of {path} with --output.")
    return read_file(path)


def _show(texts: list[str], args: argparse.Namespace, dials: dict[str, Any]) -> None:
    from dice_hf.loading import load_detector

    for hidden in load_detector(args.detector, args.device).hide(texts, **dials):
        if args.json:
            spans, kept = ([asdict(span) for span in some] for some in (hidden.spans, hidden.kept))
            print(json.dumps({"text": hidden.text, "spans": spans, "purpose": hidden.purpose, "kept": kept}))
            continue
        print(printable(hidden.text.replace("\r\n", "\n")))
        if hidden.kept:
            words = ", ".join(dict.fromkeys(span.text for span in hidden.kept))
            print(printable(f"Kept, since the purpose is {hidden.purpose}: {words}"), file=sys.stderr)


def _make_copies(args: argparse.Namespace, dials: dict[str, Any]) -> None:
    if args.json:
        raise ValueError("--json prints texts. With --output, each copy's spans are in its key: pass --keys.")
    if args.workers is not None and args.workers < 1:
        raise ValueError(f"--workers must be 1 or more, not {args.workers}.")

    from dice_hf.detector.dials import as_json
    from dice_hf.documents.copies import Copier
    from dice_hf.documents.folders import FolderRun
    from dice_hf.loading import load_detector

    folders = FolderRun(args.input, args.output, args.keys, args.name_column)
    detector = load_detector(args.detector, args.device)
    detector.hide([], **dials)  # A wrong option stops the run here, and does not refuse every file.
    settings = dials | {"detector": args.detector, "protect": as_json(dials.get("protect") or ())}
    settings.pop("allow_unreadable", None)  # It changes no copy that is already made.
    if settings["purpose"] == "other":
        del settings["purpose"]  # Only the options that the user gave are recorded.
    given = {name: value for name, value in settings.items() if value or value == 0}
    summary = folders.run(Copier(detector, dials), given, args.workers)

    print(printable("\n".join(_summary_lines(summary, args))))
    counts = {"refused, with no copy": len(summary.refused), "copied only in part": summary.partial_documents}
    if failures := [f"{count} {what}" for what, count in counts.items() if count]:
        raise Failed(f"{', and '.join(failures)}. Mend or remove them, and run this again.")


def _summary_lines(summary: "RunSummary", args: argparse.Namespace) -> Iterator[str]:
    from dice_hf.documents.storing import INDEX

    yield from (f"Passed over: {cause}" for cause in sorted(summary.passed_over.values())[:LISTED])
    if len(summary.passed_over) > LISTED:
        yield f"Passed over: {len(summary.passed_over) - LISTED} more of the kind"
    yield from (f"Refused: {refusal}" for refusal in sorted(summary.refused.values()))
    yield from (f"Left out of {part}" for part in sorted(summary.partial))
    yield from (
        f"No sure name of its own, so have a look: {place}" for place in sorted(summary.without_own_name)
    )
    if summary.remade:
        yield (
            f"Replaced, since they now come out differently: {', '.join(sorted(summary.remade))}. "
            "Give the readers the new copies."
        )
    if summary.archive:
        yield f"{summary.archive} holds the replaced copies, and the keys for notes about them."
    if summary.outdated:
        yield (
            "Left as another release or detector made them, since their files are gone or have changed, "
            f"so have a look: {', '.join(summary.outdated)}."
        )
    earlier = f", {summary.resumed} of them earlier" if summary.resumed else ""
    yield f"Hid {summary.hidden + summary.resumed} into {args.output}{earlier}."
    if args.keys:
        yield f"{args.keys / INDEX} says which is which. Keep that folder from the readers."
