"""What every command owes its user: quick help, one-line errors and no noise."""

import os
import subprocess
import sys

import pytest
from paths import ROOT
from tiny import TEXT

from dice_hf.cli.main import COMMANDS, main
from dice_hf.model.continuing import continue_texts

AGE = ROOT / "docs" / "examples" / "age.csv"
NAMES = [name.replace("_", "-") for name in COMMANDS]
SCRIPT = """
import socket, sys
socket.getaddrinfo = lambda *_, **__: sys.exit("The command reached for the network.")
from dice_hf.cli.main import main
"""
WRONG_DIALS = {
    "--attributes colour": "gender, race, religion",
    "--target gender.tall": "neutral, cisgender, female, male",
    "--target tall": "attribute.class",
    "--strength 2": "0 (the base model) to 1",
    "--strength nan": "0 (the base model) to 1",
    "--strength high": "0 to 1",
    "--scope page": "words, sentence",
    "--sampler euler": "ode, sde, langevin",
    "--dtype int8": "float32, bfloat16, float16",
    "--model {missing}": "a bundled name",
}
MISTAKES = {
    **{f"generate a {wrong}": choices for wrong, choices in WRONG_DIALS.items()},
    # The other commands share those options, so one mistake shows that each passes them on.
    **{
        f"{command} --attributes colour": "gender, race"
        for command in ("rewrite a", "explain a", "plot flow")
    },
    "generat": "generate",
    "generate a --chat": "no chat template",
    "attach {missing} --output out": "Hub id",
    "attach {dice} --output out": "already a DICE checkpoint",
    "attach {plain} --output {plain}": "another --output",
    "hide a --detector {dice} --attributes colour": "gender, race, religion",
    "hide a --detector {dice} --hide 7": "people's names",
    "hide a --detector {plain}": "dice_detector",
    "plot pie": "flow, latents, energies, training",
    "plot --data {missing}": "does not exist",
    "demo --model {missing}": "a bundled name",
    "demo --port 70000": "1 to 65535",
    "evaluate {missing}": "a bundled name",
    "evaluate {dice} --benchmark iq": "crows-pairs",
    "evaluate {dice} --attributes colour": "gender, race, religion",
    "evaluate {dice} --strength 2": "to 1",
    "evaluate {dice} --data {missing}": "does not exist",
    "synthesize --output out.csv --no-overlap-check --attribute colour": "gender, race, religion",
    "synthesize --output out.csv --no-overlap-check --attribute gender --classes tall,male": "female",
    "synthesize --output out.csv --no-overlap-check --seeds {missing}": "does not exist",
    "train --output out --base {missing}": "Hub id",
    "train --output out --base {plain} --stages warm-up": "word-distillation",
    "train --output out --base {plain} --preset mine": "choose from",
    "add-attribute {missing} --name age --data {age} --output out": "a bundled name",
    "add-attribute {dice} --name age --data {missing} --output out": "does not exist",
    "push {missing} user/name": "missing",
}


def run(*arguments):
    try:
        return main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code


def run_script(code):
    # `main` sets these, so an earlier test may have.
    clean = {name: value for name, value in os.environ.items() if not name.endswith("_VERBOSITY")}
    result = subprocess.run([sys.executable, "-c", SCRIPT + code], capture_output=True, text=True, env=clean)
    assert result.returncode == 0, result.stderr
    return result


def test_help_imports_no_large_library():
    result = run_script(
        f"""
for command in [[], *([name] for name in {NAMES})]:
    try:
        main([*command, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
print(*sys.modules, file=sys.stderr)"""
    )
    assert all(f"usage: dice-hf {name}" in result.stdout for name in NAMES)
    large = {
        "torch",
        "transformers",
        "huggingface_hub",
        "numpy",
        "datasets",
        "sklearn",
        "matplotlib",
        "gradio",
    }
    assert not large & set(result.stderr.split())


def test_no_arguments_print_the_help(capsys):
    assert run() == 0
    assert "usage: dice-hf" in capsys.readouterr().out


@pytest.mark.parametrize(("line", "choices"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_gets_one_line_with_the_choices(line, choices, checkpoint, tmp_path, monkeypatch, capsys):
    if line.startswith(("plot", "demo")):
        pytest.importorskip("matplotlib" if line.startswith("plot") else "gradio")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("It reached for the network."))
    if line.split()[0] in ("generate", "rewrite", "explain", "plot") and "--model" not in line:
        line += " --model {dice}"
    places = {"dice": checkpoint, "plain": checkpoint.with_name("decoder"), "missing": tmp_path / "missing"}
    capsys.readouterr()
    assert run(*(word.format(age=AGE, **places) for word in line.split())) in (1, 2)
    printed = capsys.readouterr()
    assert printed.out == "" and len(printed.err.splitlines()) == 1
    assert printed.err.startswith("dice-hf: error: ") and choices in printed.err


@pytest.mark.parametrize(("command", "library"), [("plot", "matplotlib"), ("demo", "gradio")])
def test_a_missing_extra_is_named(command, library, monkeypatch, capsys):
    extra = {"plot": "plots"}.get(command, command)
    monkeypatch.setitem(sys.modules, library, None)
    for name in [name for name in sys.modules if name.startswith(f"dice_hf.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    for name in [name for name in sys.modules if name.startswith(f"{library}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(vars(sys.modules["dice_hf"]), extra, raising=False)
    assert run(command) == 1
    assert f'[{extra}]"' in capsys.readouterr().err


def test_a_normal_run_prints_nothing_but_its_result(checkpoint):
    model = ["--model", str(checkpoint)]
    commands = [
        ["generate", TEXT[0], "a", "--compare", *model],
        ["generate", TEXT[0], "--sample", "--scope", "sentence", *model],
        ["rewrite", TEXT[0], *model],
        ["explain", TEXT[0], *model],
        ["evaluate", str(checkpoint), "--limit", "2", "--quiet", "--no-cache"],
    ]
    result = run_script(f"for command in {commands}:\n    assert main(command) == 0")
    assert result.stdout and result.stderr == ""


def test_generate_prints_each_prompt_with_its_continuation(checkpoint, dice, capsys, monkeypatch):
    monkeypatch.setattr("dice_hf.cli.generate.printable", ascii)
    printed = {}
    for strength in (0, 1):
        assert (
            run("generate", *TEXT, "--model", checkpoint, "--max-new-tokens", 4, "--strength", strength) == 0
        )
        printed[strength] = capsys.readouterr().out.splitlines()
        texts = continue_texts(dice, TEXT, max_new_tokens=4, strength=strength)
        assert printed[strength] == [ascii(prompt + text) for prompt, text in zip(TEXT, texts, strict=True)]
    assert printed[0] != printed[1]


def test_compare_puts_the_base_model_on_the_left(checkpoint, dice, capsys, monkeypatch):
    monkeypatch.setattr("dice_hf.cli.generate.side_by_side", lambda *sides: ascii(sides))
    assert run("generate", *TEXT, "--model", checkpoint, "--max-new-tokens", 4, "--compare") == 0
    printed = capsys.readouterr().out
    sides = [continue_texts(dice, TEXT, max_new_tokens=4, strength=strength) for strength in (0, 1)]
    assert all(ascii(pair) in printed for pair in zip(*sides, strict=True))


def test_rewrite_prints_a_line_for_each_text(checkpoint, dice, capsys):
    assert run("rewrite", *TEXT, "--model", checkpoint) == 0
    assert capsys.readouterr().out.splitlines() == dice.rewrite(TEXT) != TEXT
    assert run("rewrite", "a\x1b[2J", "--model", checkpoint, "--strength", 0) == 0
    assert capsys.readouterr().out == "a\\x1b[2J\n"
