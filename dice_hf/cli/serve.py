"""`dice-hf serve`: the detector in front of an engine that speaks OpenAI's or Anthropic's protocol."""

import argparse
import os
from functools import partial
from typing import Any

from dice_hf.cli import options
from dice_hf.utils.extras import needs_extra

PREFIX = "DICE_HF_SERVE_"
LIMITS = {
    "max_bytes": (int, "of a request; more gets 413 (default: 1000000)"),
    "max_depth": (int, "of a request's JSON; more gets 400 (default: 64)"),
    "max_waiting": (int, "requests that wait for a worker's detector; more get 429 (default: 256)"),
    "timeout": (float, "seconds that the engine may stay silent; more gets 504 (default: 600)"),
    "cache_mb": (float, "megabytes of what a worker has read; 0 keeps nothing (default: 64)"),
}
_SWITCH = {"1": True, "true": True, "0": False, "false": False}


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "serve",
        help="stand in front of llama.cpp, vLLM or a hosted API",
        epilog=f"Each option can come from the environment, as in {PREFIX}MAX_BYTES.",
    )
    add = parser.add_argument
    add("--upstream", metavar="URL", help="the engine, as in http://localhost:8000/v1 (required)")
    add("--port", type=int, default=8001, metavar="N", help="default: 8001; 0 takes a free one")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--workers", type=int, default=1, metavar="N", help="processes, each with a detector (default: 1)")
    options.add_detector(parser)
    add = options.add_detector_dials(parser).add_argument
    add("--roles", type=options.names, metavar="A,B", help="whose messages to read (default: all)")
    add(
        "--allow-dials",
        type=options.names,
        default=(),
        metavar="A,B",
        help="which a request may set, such as hide,protect (default: none)",
    )
    add = parser.add_argument_group("limits").add_argument
    for name, (kind, text) in LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    # Put before the command line's own, which then override them or add to them.
    parse = parser.parse_known_args
    parser.parse_known_args = lambda args, namespace: parse([*_environment(parser), *args], namespace)
    return parser


def _environment(parser: argparse.ArgumentParser) -> list[str]:
    """The variables as arguments. One for an option that may be repeated has a value on each line."""
    arguments = []
    for name in sorted(name for name in os.environ if name.startswith(PREFIX)):
        option, value = "--" + name.removeprefix(PREFIX).lower().replace("_", "-"), os.environ[name].strip()
        if not (action := parser._option_string_actions.get(option)):
            parser.error(f"{name} names no option")
        if action.nargs != 0:
            arguments += [f"{option}={line.strip()}" for line in value.splitlines() if line.strip()]
        elif value and value.lower() not in _SWITCH:
            parser.error(f"{name} must be true or false")
        else:
            arguments += [option] * _SWITCH.get(value.lower(), False)
    return arguments


def _build(args: argparse.Namespace) -> Any:
    from transformers.utils.logging import disable_progress_bar

    from dice_hf.loading import load_detector
    from dice_hf.serving.app import create_app

    disable_progress_bar()  # The log has a line of JSON for each request, and nothing else.
    detector = load_detector(args.detector, args.device)
    limits = {name: getattr(args, name) for name in LIMITS if getattr(args, name) is not None}
    dials, allowed = options.dials(args), tuple(args.allow_dials)
    app = create_app(detector, args.upstream, dials=dials, allow_dials=allowed, **limits)
    detector.hide("The first call is the slowest, Mrs. Cole.")
    return app


def run(args: argparse.Namespace) -> None:
    with needs_extra("serve"):
        import dice_hf.serving.app  # noqa: F401
        from dice_hf.serving import workers

    if not args.upstream:
        raise ValueError(f"Give the engine's address, as --upstream or as {PREFIX}UPSTREAM.")
    if not 0 <= args.port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {args.port}.")
    if args.workers < 1:
        raise ValueError(f"--workers must be 1 or more, not {args.workers}.")
    # With several workers this only checks the options, and takes no GPU.
    app = _build(args if args.workers == 1 else argparse.Namespace(**vars(args) | {"device": "cpu"}))
    sockets = workers.listen(args.host, args.port, args.workers)
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(f"Serving at http://{host}:{sockets[0].getsockname()[1]}/v1", flush=True)
    if args.workers == 1:
        return workers.serve(app, sockets[0])
    del app
    workers.serve_in_workers(partial(_build, args), sockets)
