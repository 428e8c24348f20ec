import os
import subprocess
import sys

import pytest

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
# The real entry point, with a command that needs no model.
SCRIPT = """
import contextlib, sys
sys.argv[0] = "dice-hf"
from dice_hf.cli import hide, main
main._quiet_libraries = contextlib.nullcontext
hide.run = lambda args: print(text := sys.stdin.read() or args.texts[0], len(text), "\\u674e", end="")
sys.exit(main.main())
"""


@pytest.mark.parametrize(
    ("settings", "argument", "typed", "printed"),
    [
        (ASCII, "Zoe", "", "Zoe 3 李".encode()),
        (ASCII, "Zoë", "", "Zoë 3 李".encode()),
        (ASCII, "-", "Zoë", "Zoë 3 李".encode()),
        ({"PYTHONIOENCODING": "cp1252"}, "Zoë", "", b"Zo\xeb 3 \\u674e"),
    ],
)
def test_any_text_is_read_and_printed_in_any_locale(settings, argument, typed, printed):
    command = [sys.executable, "-c", SCRIPT, "hide", argument.encode()]
    done = subprocess.run(command, input=typed.encode(), env=os.environ | settings, capture_output=True)
    assert (done.stderr, done.stdout) == (b"", printed)
