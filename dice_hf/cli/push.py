"""`dice-hf push`: uploads a checkpoint, a detector or a head to the Hugging Face Hub."""

import argparse
from typing import Any


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "push", help="upload a checkpoint, a detector or a head to the Hugging Face Hub"
    )
    parser.add_argument(
        "source", metavar="MODEL", help="what to upload: a folder, or the name of a bundled checkpoint"
    )
    parser.add_argument(
        "repo_id", metavar="USER/NAME", help="the repository, which is created if it does not exist"
    )
    parser.add_argument("--private", action="store_true", default=None, help="make a new repository private")
    parser.add_argument("--revision", metavar="BRANCH", help="the branch to commit to (default: main)")
    parser.add_argument(
        "--subfolder", default="", help="the folder in the repository to upload to (default: its root)"
    )
    parser.add_argument("--message", help="the commit message")
    parser.add_argument("--create-pr", action="store_true", help="open a pull request instead of committing")
    for part in ("decoder", "encoder", "sentence-encoder"):
        parser.add_argument(
            f"--base-{part}",
            metavar="ID",
            help=f"the Hub id of the base {part}, if it was loaded from a folder",
        )
    parser.epilog = "Log in first with `hf auth login`, or set HF_TOKEN."
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf.loading import load_shareable

    names = "base_decoder", "base_encoder", "base_sentence_encoder"
    bases = {name: value for name in names if (value := getattr(args, name))}
    commit = load_shareable(args.source, **bases).push_to_hub(
        args.repo_id,
        private=args.private,
        revision=args.revision,
        subfolder=args.subfolder,
        commit_message=args.message,
        create_pr=args.create_pr,
    )
    print(commit.commit_url)
