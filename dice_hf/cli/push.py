import argparse
from typing import Any


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "push", help="upload a checkpoint, a detector or a head to the Hugging Face Hub"
    )
    parser.add_argument("source", metavar="MODEL", help="a folder, or a bundled checkpoint's name")
    parser.add_argument("repo_id", metavar="USER/NAME", help="the repository, which is created if need be")
    parser.add_argument("--private", action="store_true", default=None, help="create it as a private one")
    parser.add_argument("--revision", metavar="BRANCH", help="default: main")
    parser.add_argument("--subfolder", default="", help="where in the repository (default: its root)")
    parser.add_argument("--message", help="the commit's")
    parser.add_argument("--create-pr", action="store_true", help="open a pull request instead of committing")
    for part in ("decoder", "encoder", "sentence-encoder"):
        parser.add_argument(
            f"--base-{part}", metavar="ID", help=f"the Hub id to name, if the base {part} was a local folder"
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
