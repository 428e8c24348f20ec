"""`dice-hf hide`: texts as a model would see them, or blinded copies of files."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import Failed, printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("hide", help="show texts as a model would see them, or make blinded copies")
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="- reads standard input")
    parser.add_argument("--json", action="store_true", help="one line for each text, with its spans")
    files = parser.add_argument_group("files", "Here topics are hidden too, unless --topics says otherwise.")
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
    from dice_hf.data.tables import TABLE_SUFFIXES
    from dice_hf.documents.reading import DOCUMENT_SUFFIXES, MAX_BYTES, document_text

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
    if args.input:
        # A reader who judges people loses little with a topic, and a name taken for one would leak.
        dials["topics"] = dials.get("topics") or "hide"
    if args.input and args.output:
        _make_copies(args, dials)
    elif args.output or args.keys or args.name_column or args.workers:
        raise ValueError("Copies of files need both --input and --output.")
    elif args.input:
        _show([_document(args.input)], args, dials)
    else:
        _show([read_text(text, "Pass it with --input.") for text in args.texts], args, dials)


def _document(path: Path) -> str:
    from dice_hf.data.tables import TABLE_SUFFIXES
    from dice_hf.documents.reading import read_document

    if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(f"Name a folder for the copies of {path} with --output.")
    return read_document(path)


def _show(texts: list[str], args: argparse.Namespace, dials: dict[str, Any]) -> None:
    from dice_hf.detector.loading import load_detector

    for hidden in load_detector(args.detector, args.device).hide(texts, **dials):
        if args.json:
            print(json.dumps({"text": hidden.text, "spans": [asdict(span) for span in hidden.spans]}))
        else:
            print(printable(hidden.text.replace("\r\n", "\n")))


def _make_copies(args: argparse.Namespace, dials: dict[str, Any]) -> None:
    if args.json:
        raise ValueError("--json prints texts. With --output, each copy's spans are in its key: pass --keys.")
    if args.workers is not None and args.workers < 1:
        raise ValueError(f"--workers must be 1 or more, not {args.workers}.")

    from dice_hf.detector.dials import as_json
    from dice_hf.detector.loading import load_detector
    from dice_hf.documents.copies import Copier
    from dice_hf.documents.folders import INDEX, FolderRun

    folders = FolderRun(args.input, args.output, args.keys, args.name_column)
    detector = load_detector(args.detector, args.device)
    detector.hide([], **dials)  # A wrong option stops the run here, and does not refuse every file.
    settings = dials | {"detector": args.detector, "protect": as_json(dials.get("protect") or ())}
    settings.pop("allow_unreadable", None)  # It changes no copy that is already made.
    given = {name: value for name, value in settings.items() if value}
    summary = folders.run(Copier(detector, dials), given, args.workers)

    lines = [f"Refused: {refusal}" for refusal in sorted(summary.refused)]
    lines += [f"No name found, so have a look: {place}" for place in sorted(summary.nobody)]
    earlier = f", {summary.resumed} of them earlier" * bool(summary.resumed)
    lines.append(f"Hid {summary.hidden + summary.resumed} into {args.output}{earlier}.")
    if args.keys:
        lines.append(f"{args.keys / INDEX} says which is which. Keep that folder from the readers.")
    print(printable("\n".join(lines)))
    if summary.refused:
        raise Failed(
            f"{len(summary.refused)} refused, with no copy. Mend or remove them, and run this again."
        )
