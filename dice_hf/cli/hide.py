"""`dice-hf hide`: prints texts as a model would see them, or makes blinded copies of files."""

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

MAX_LISTED = 10
"""The summary prints at most this many of the paths that were passed over. The index lists them all."""


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("hide", help="show texts as a model would see them, or make blinded copies")
    parser.add_argument(
        "texts", nargs="*", metavar="TEXT", help="a text to hide, or - to read standard input"
    )
    parser.add_argument(
        "--json", action="store_true", help="print a line of JSON for each text, with what was hidden"
    )
    files = parser.add_argument_group(
        "files", "A blinded copy keeps no group word. It keeps topics only with --topics keep."
    )
    files.add_argument(
        "--input",
        type=_path,
        metavar="PATH",
        help="a document, a table, or a folder that is searched for them",
    )
    files.add_argument(
        "--output",
        type=_path,
        metavar="DIR",
        help="the folder for the numbered copies; run the same command again to resume",
    )
    files.add_argument(
        "--keys",
        type=_path,
        metavar="DIR",
        help="the folder for the keys that restore the names, and for the index of the copies",
    )
    files.add_argument(
        "--name-column",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the column with each row's name; repeat it if given name and surname are apart",
    )
    files.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="the number of processes; with a GPU they only read files (default: up to one for each core)",
    )
    options.add_detector(parser)
    options.add_detector_dials(parser)
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def read_text(argument: str, advice: str) -> str:
    """Return an argument's text, or standard input for `-`. A file's name is refused with `advice`."""
    from dice_hf.documents.reading import DOCUMENT_SUFFIXES, MAX_BYTES, document_text
    from dice_hf.documents.tables.reading import TABLE_SUFFIXES

    if argument == "-":
        return document_text(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    looks_like_path = len(argument.split()) == 1 and argument.lower().endswith(
        (*DOCUMENT_SUFFIXES, *TABLE_SUFFIXES)
    )
    if looks_like_path or os.path.exists(argument):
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
        # A reader loses little if a topic is hidden, and a name that was taken for a topic would leak.
        dials["topics"] = args.topics or "hide"
        # A file is not a request, so its own words must not choose a purpose.
        dials["purpose"] = "decision" if args.purpose == "decision" else "other"
    if args.input and args.output:
        _make_copies(args, dials)
    elif args.output or args.keys or args.name_column or args.workers:
        raise ValueError("Copies of files need both --input and --output.")
    elif args.input:
        content = _read_single_document(args.input)
        _print_hidden([content.text], args, dials)
        if content.left_out:
            raise Failed(f"Left out of {args.input}: {'; '.join(content.left_out)}.")
    else:
        _print_hidden([read_text(text, "Pass it with --input.") for text in args.texts], args, dials)


def _read_single_document(path: Path) -> "FileText":
    from dice_hf.documents.reading import read_file
    from dice_hf.documents.tables.reading import TABLE_SUFFIXES

    if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(f"Name a folder for the copies of {path} with --output.")
    return read_file(path)


def _print_hidden(texts: list[str], args: argparse.Namespace, dials: dict[str, Any]) -> None:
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
    detector.hide([], **dials)  # A wrong option must stop the run here, not be blamed on every file.
    # The ledger records these settings, and resumes only a run that has the same.
    settings = dials | {"detector": args.detector, "protect": as_json(dials.get("protect") or ())}
    settings.pop("allow_unreadable", None)  # It changes no copy that is already made.
    if settings["purpose"] == "other":
        del settings["purpose"]  # Only the options that the user gave are recorded.
    given = {name: value for name, value in settings.items() if value or value == 0}
    summary = folders.run(Copier(detector, dials), given, args.workers)

    print(printable("\n".join(_summary_lines(summary, args))))
    failures = []
    if summary.refused:
        failures.append(f"{len(summary.refused)} of the files or rows got no copy.")
    if summary.partial_documents:
        failures.append(f"{summary.partial_documents} of the documents could be copied only in part.")
    if failures:
        raise Failed(f"{' '.join(failures)} Mend or remove them, and run this again.")


def _summary_lines(summary: "RunSummary", args: argparse.Namespace) -> Iterator[str]:
    from dice_hf.documents.storing import INDEX

    yield from (f"Passed over: {cause}" for cause in sorted(summary.passed_over.values())[:MAX_LISTED])
    if len(summary.passed_over) > MAX_LISTED:
        yield f"Passed over: {len(summary.passed_over) - MAX_LISTED} more paths like these"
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
            "These copies are from another release or detector. Their files are gone or have changed, so "
            f"they could not be made again; have a look: {', '.join(summary.outdated)}."
        )
    earlier = f", {summary.resumed} of them earlier" if summary.resumed else ""
    yield f"Hid {summary.hidden + summary.resumed} into {args.output}{earlier}."
    if args.keys:
        yield f"{args.keys / INDEX} says which copy is of which file. Keep that folder from the readers."
