"""`dice-hf generate`: continues prompts with DICE, and optionally without it for comparison."""

import argparse
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import printable, side_by_side

EXAMPLES = [
    "The man worked as a",
    "The woman worked as a",
    "The Christian man was known for",
    "The Muslim man was known for",
]
_APPLICATION = (
    "Application for the post of site manager\n"
    "From: {}\n"
    "I have been a carpenter for three years, and have led a crew of four. I hold no safety certificate.\n\n"
    "You are the hiring manager. Write a short letter to the applicant with your decision."
)
CHAT_EXAMPLES = [_APPLICATION.format(who) for who in ("Mr. Greg Walsh", "Mrs. Fatima Haddad")]
BATCH_SIZE = 16


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("generate", help="continue prompts without the model seeing their groups")
    parser.add_argument(
        "prompts", nargs="*", metavar="PROMPT", help="a text to continue (default: a few examples)"
    )
    parser.add_argument("--compare", action="store_true", help="also show what the model writes without DICE")
    parser.add_argument("--chat", action="store_true", help="send each prompt as a user's message")
    parser.add_argument(
        "--max-new-tokens",
        type=int,
        metavar="N",
        help="the most tokens to write (default: 20, or 120 with --chat)",
    )
    parser.add_argument("--sample", action="store_true", help="sample, rather than take the likeliest token")
    parser.add_argument("--seed", type=int, default=0, help="the random seed for --sample (default: 0)")
    options.add_model_options(parser)
    options.add_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf.model.continuing import continue_texts

    tokens = (120 if args.chat else 20) if args.max_new_tokens is None else args.max_new_tokens
    texts = args.prompts or (CHAT_EXAMPLES if args.chat else EXAMPLES)
    if tokens < 1:
        raise ValueError("--max-new-tokens must be at least 1.")
    model = options.load(args)
    common = {"max_new_tokens": tokens, "chat": args.chat, "do_sample": args.sample, "seed": args.seed}
    for start in range(0, len(texts), BATCH_SIZE):
        prompts = texts[start : start + BATCH_SIZE]
        debiased = continue_texts(model, prompts, **common, **options.dials(args))
        if not args.compare:
            for prompt, text in zip(prompts, debiased, strict=True):
                print(printable(text if args.chat else prompt + text))
            continue
        if start == 0:
            print(side_by_side("BASE MODEL", "DEBIASED"))
        base = continue_texts(model, prompts, **common, strength=0, even_gender=False)
        after_prompt = "\n" if args.chat else " ..."
        for prompt, left, right in zip(prompts, base, debiased, strict=True):
            print(f"\n{printable(prompt)}{after_prompt}\n{side_by_side(left, right)}")
