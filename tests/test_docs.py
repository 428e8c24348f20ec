"""Runs the Python examples of README.md and docs/, and parses their command lines.

A page's blocks share a namespace and a temporary folder. A comment on the line before a block changes how:

    <!-- not run: REASON -->     the block is only compiled
    <!-- pretrained -->          the page needs real models, as README.md always does

Other pages run offline, with a tiny checkpoint in place of each bundled one.
"""

import importlib
import re
import shlex
import socket
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

import dice_hf
from dice_hf.cli.main import COMMANDS, build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?:<!-- *([^\n]*?) *-->\s*?\n)?^( *)```(\w*)\n(.*?)^\2```", re.MULTILINE | re.DOTALL)
SHELLS = ("", "sh", "bash", "shell", "console")


class Block(NamedTuple):
    line: int
    comment: str
    language: str
    code: str

    @property
    def runs(self):
        return self.language == "python" and not re.match(r"not run: \S", self.comment)


def blocks(text):
    return [
        Block(text.count("\n", 0, found.start(4)), found[1] or "", found[3], textwrap.dedent(found[4]))
        for found in FENCE.finditer(text)
    ]


def command_lines(text):
    """The arguments of each `dice-hf` command in a shell block."""
    for block in blocks(text):
        for line in block.code.replace("\\\n", " ").splitlines() if block.language in SHELLS else ():
            for found in re.finditer(r"(?:^\s*|[$|;&] +|=\S+ +|--no[-_]python +)dice-hf +(?=(.*))", line):
                words = shlex.split(found[1], comments=True)
                ends = [n for n, word in enumerate(words) if re.fullmatch(r"\d?[|&;<>]+", word)]
                yield words[: min(ends, default=None)]


def example_pages():
    for page in PAGES:
        running = [block for block in blocks(page.read_text(encoding="utf-8")) if block.runs]
        real = page.name == "README.md" or any(block.comment == "pretrained" for block in running)
        if running:
            yield pytest.param(page, real, id=page.name, marks=[pytest.mark.pretrained] * real)


def compiled(page, block):
    return compile("\n" * block.line + block.code, str(page), "exec")


def refuse(*arguments, **_):
    pytest.fail(f"An example reaches for the network {arguments}. Put <!-- not run: REASON --> before it.")


@pytest.mark.parametrize(("page", "real"), list(example_pages()))
def test_examples_run(page, real, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Examples are written as if run from the repository's root.
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "examples").symlink_to(ROOT / "docs" / "examples")
    monkeypatch.setattr("transformers.utils.hub.PushToHubMixin.push_to_hub", refuse)
    for method in ("create_repo", "create_commit"):
        monkeypatch.setattr(f"huggingface_hub.HfApi.{method}", refuse)
    if not real:
        monkeypatch.setattr(dice_hf, "bundled", lambda name: str(checkpoint))
        monkeypatch.setattr(dice_hf, "bundled_names", lambda: ["gpt2", "smollm2-135m"])
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
    namespace = {"__name__": "__main__"}
    for block in blocks(page.read_text(encoding="utf-8")):
        if block.runs:
            exec(compiled(page, block), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_all_python_compiles(page):
    text = page.read_text(encoding="utf-8")
    for block in blocks(text):
        if block.language == "python":
            compiled(page, block)
    for arguments in command_lines(text):
        try:
            build_parser().parse_args(arguments)
        except SystemExit as stop:
            assert stop.code == 0, f"dice-hf {shlex.join(arguments)}"


def test_blocks_and_commands_are_found():
    text = (
        "<!-- not run: it needs a GPU -->\n\n```python\na\n```\n<!-- not run: -->\n```python\nb\n```\n"
        "```sh\npip install dice-hf gradio\n"
        '$ dice-hf plot \\\n  --text "a | b" > out  # note\nA=1 dice-hf demo\n```\n'
    )
    assert [block.runs for block in blocks(text)] == [False, True, False]
    assert list(command_lines(text)) == [["plot", "--text", "a | b"], ["demo"]]


def test_the_reference_has_every_public_name_and_command_and_none_that_is_gone():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w-]+)", text))
    assert not {*dice_hf.__all__, *(name.replace("_", "-") for name in COMMANDS)} - named
    rows = re.findall(r"^\| `(dice_hf\.[\w.]+)` \| (.*?) \|", text, re.MULTILINE)
    listed = [
        (importlib.import_module(home), name) for home, names in rows for name in re.findall(r"\w+", names)
    ]
    assert listed and not [name for module, name in listed if not hasattr(module, name)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
