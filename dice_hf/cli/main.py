"""The entry point of `dice-hf`.

Each command is a module with `add_parser(commands)` and `run(args)`, and is listed in `COMMANDS`. It imports
large libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from dice_hf.cli.terminal import Failed, prepare_output, printable

COMMANDS = [
    "generate",
    "attach",
    "hide",
    "restore",
    "serve",
    "rewrite",
    "explain",
    "plot",
    "demo",
    "audit",
    "evaluate",
    "train",
    "train_detector",
    "measure_detector",
    "swap_detector",
    "add_attribute",
    "synthesize",
    "push",
]


def _print_problem(kind: str, message: object) -> None:
    print(f"dice-hf: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    """A parser that reports a wrong argument in one line, without the whole usage."""

    def error(self, message: str) -> NoReturn:
        _print_problem("error", f"{message.rstrip('.')}. See `{self.prog} --help`.")
        self.exit(2)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Silence the libraries' logs, and their progress bars for loading and saving. Downloads keep theirs."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dice-hf",
        description="Make a language model's text independent of the gender, race or religion in its prompt.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"dice_hf.cli.{name}")
        module.add_parser(commands).set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    prepare_output()
    args = build_parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
    try:
        with _quiet_libraries():
            args.run(args)
    except Failed as failure:
        _print_problem("failed", failure)
        return failure.status
    except (ValueError, OSError, ImportError) as error:
        if os.environ.get("DICE_HF_TRACEBACK"):
            raise
        _print_problem("error", error)
        return 1
    except KeyboardInterrupt:
        print("dice-hf: interrupted", file=sys.stderr)
        return 130
    return 0
