import os
import subprocess
import sys

import pytest

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
# The real entry point, with a command that needs no model.
SCRIPT = """
import contextlib, sys
from dice_hf.cli import hide, main
main._quiet_libraries = contextlib.nullcontext
hide.run = lambda args: print(args.texts[0], "\\u674e", end="")
sys.exit(main.main())
"""


@pytest.mark.parametrize(
    ("settings", "argument", "printed"),
    [
        ({"LC_ALL": "C"}, "Zoë", "Zoë 李".encode()),
        (ASCII, "Zoe", b"Zoe \\u674e"),
        ({"PYTHONIOENCODING": "cp1252"}, "Zoë", b"Zo\xeb \\u674e"),
    ],
)
def test_what_the_terminal_cannot_show_is_spelled_out(settings, argument, printed):
    command = [sys.executable, "-c", SCRIPT, "hide", argument.encode()]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert (done.stderr, done.stdout) == (b"", printed)
