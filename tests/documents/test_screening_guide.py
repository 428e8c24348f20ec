"""The guide's commands, on the shipped detector. tests/test_docs.py runs its Python."""

import io
import re
from functools import cache

import pytest
from paths import ROOT
from test_docs import command_lines

from dice_hf.cli.main import main
from dice_hf.loading import load_detector

pytest.importorskip("sentence_transformers")
pytest.importorskip("pypdfium2")


@pytest.mark.pretrained
def test_the_commands_lead_from_the_folder_to_a_restored_note(tmp_path, monkeypatch, capsys):
    guide = (ROOT / "docs/screening.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(re.search('echo "(.*?)"', guide)[1].encode()))
    )
    monkeypatch.setattr("dice_hf.loading.load_detector", cache(load_detector))
    printed = []
    for arguments in command_lines(guide):
        quicker = ["--names", "2", "--limit", "3"] if arguments[0] == "audit" else []
        assert main([*arguments, *quicker]) == 0
        printed.append(capsys.readouterr().out)
    read, hid, audited, restored = printed

    files = (ROOT / "docs/examples/applications").iterdir()
    names = "|".join(path.stem.replace("_", "|") for path in files)
    copies = [read, *(path.read_text(encoding="utf-8") for path in tmp_path.glob("blinded/*"))]
    assert len(copies) == 7 and all("years of experience" in copy for copy in copies)
    assert not re.findall(names, "\n".join(copies), re.IGNORECASE)
    assert "Hid 6" in hid and "have a look" not in hid and "DICE" in audited
    first = re.search(r'"0001",".*/(\w+)\.', (tmp_path / "keys/index.csv").read_text(encoding="utf-8"))[1]
    assert restored == f"Invite {first.replace('_', ' ').title()} to an interview.\n"
